/* What is left of a response that did not fit its buffer. */
#include "tests/unit/support/support.h"

#include "src/client/cut.h"
#include "src/dns/message.h"

static void cbor_keeps_its_whole_answers(void **state)
{
    static const struct {
        const char *name, *start;
        enum doc_cut want;
        const char *mended;
    } cases[] = {
        { "nothing", "", DOC_CUT_BEFORE_ANSWERS, NULL },
        { "no array", "01", DOC_CUT_BEFORE_ANSWERS, NULL },
        { "in the head", "98", DOC_CUT_BEFORE_ANSWERS, NULL },
        { "after the head", "82", DOC_CUT_BEFORE_ANSWERS, NULL },
        { "in the flags", "821981", DOC_CUT_BEFORE_ANSWERS, NULL },
        { "flags alone", "8100", DOC_CUT_BEFORE_ANSWERS, NULL },
        { "in the question", "82826161", DOC_CUT_BEFORE_ANSWERS, NULL },
        { "no answers", "8300808182", DOC_CUT_AFTER_ANSWERS, "820080" },
        { "after a question", "83816161818201410181", DOC_CUT_AFTER_ANSWERS, "828161618182014101" },
        { "in a record", "818282014101820142", DOC_CUT_IN_ANSWERS, "818182014101" },
        { "a long head", "8198188201410182", DOC_CUT_IN_ANSWERS, "81980182014101" },
        { "in a set", "81818301f583410141", DOC_CUT_IN_ANSWERS, "81818301f5814101" },
        { "in a set's first", "81818301f58341", DOC_CUT_IN_ANSWERS, "8180" },
        { "before a set", "81818301f5", DOC_CUT_IN_ANSWERS, "8180" },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes body = from_hex(cases[i].start);
        struct doc_exchange x = { .body = body.data,
                                  .body_len = body.len,
                                  .body_format = DOC_FORMAT_DNS_CBOR };

        if (doc_cut_mend(&x) != cases[i].want)
            fail_msg("%s", cases[i].name);
        if (cases[i].mended) {
            struct bytes mended = from_hex(cases[i].mended);

            assert_int_equal(x.body_len, mended.len);
            assert_memory_equal(body.data, mended.data, mended.len);
        }
    }
}

static void half_a_header_or_another_format_leaves_nothing(void **state)
{
    uint8_t body[DOC_DNS_HEADER_LEN] = { 0 };
    struct doc_exchange x = { .body = body, .body_len = 5, .body_format = DOC_FORMAT_DNS };

    (void)state;
    assert_int_equal(doc_cut_mend(&x), DOC_CUT_BEFORE_ANSWERS);
    x.body_len = sizeof body;
    x.body_format = DOC_FORMAT_LINK;
    assert_int_equal(doc_cut_mend(&x), DOC_CUT_BEFORE_ANSWERS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cbor_keeps_its_whole_answers),
        cmocka_unit_test(half_a_header_or_another_format_leaves_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
