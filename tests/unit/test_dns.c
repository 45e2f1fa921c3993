#include "tests/unit/support/support.h"

#include <string.h>

#include "src/dns/builder.h"
#include "src/dns/rdata.h"
#include "src/dns/ttl.h"

#define HEADER(answers, additional) "0000 8180 0001 000" #answers " 0000 000" #additional
#define QUESTION "0161 0474657374 00 0001 0001" /* a.test A */

static void names_survive_text(void **state)
{
    static const struct {
        const char *text, *wire, *again;
    } cases[] = {
        { "a.test", "0161 0474657374 00", "a.test" },
        { "A.test.", "0141 0474657374 00", "A.test" },
        { ".", "00", "." },
        { "a\\.b\\000\\ \\255", "06 612e620020ff 00", "a\\.b\\000\\032\\255" },
        { "\\065;", "02 413b 00", "A\\;" },
    };
    uint8_t name[DOC_DNS_NAME_MAX];
    char text[DOC_DNS_NAME_TEXT_MAX];

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        assert_bytes(name, doc_dns_name_from_text(name, cases[i].text), from_hex(cases[i].wire));
        doc_dns_name_to_text(text, name);
        assert_string_equal(text, cases[i].again);
    }
}

static void bad_text_is_no_name(void **state)
{
    static const char *const cases[] = { "", "..", ".a", "a..b", "a\\", "a\\25", "a\\256" };
    uint8_t name[DOC_DNS_NAME_MAX];
    char text[300] = "";

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_int_equal(doc_dns_name_from_text(name, cases[i]), 0);
    memset(text, 'a', 64);
    assert_int_equal(doc_dns_name_from_text(name, text), 0);
    memset(text, 'a', 253);
    text[63] = text[127] = text[191] = '.';
    assert_int_equal(doc_dns_name_from_text(name, text), 255);
    text[253] = 'a';
    assert_int_equal(doc_dns_name_from_text(name, text), 0);
}

static void zones_end_at_label_borders(void **state)
{
    (void)state;
    assert_true(doc_dns_name_is_under((const uint8_t *)"\1x\4TEST", (const uint8_t *)"\4test"));
    assert_true(doc_dns_name_is_under((const uint8_t *)"\4test", (const uint8_t *)"\4test"));
    assert_true(doc_dns_name_is_under((const uint8_t *)"\4test", (const uint8_t *)""));
    assert_false(doc_dns_name_is_under((const uint8_t *)"\6x\4test", (const uint8_t *)"\4test"));
    assert_false(doc_dns_name_is_under((const uint8_t *)"", (const uint8_t *)"\4test"));
}

static void addresses_have_one_reverse_name(void **state)
{
    static const char *const bad[] = { "2.0.192.in-addr.arpa",
                                       "01.2.0.192.in-addr.arpa",
                                       "256.2.0.192.in-addr.arpa",
                                       "0.1.2.0.192.in-addr.arpa",
                                       "1.ip6.arpa",
                                       "a.test" };
    uint8_t name[DOC_DNS_NAME_MAX];
    uint8_t address[16];
    uint8_t again[16];
    uint64_t seed = 1;

    (void)state;
    doc_dns_name_from_text(name, "10.2.0.192.IN-ADDR.arpa");
    assert_bytes(again, doc_dns_name_to_address(again, name), from_hex("c000020a"));
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        doc_dns_name_from_text(name, bad[i]);
        assert_int_equal(doc_dns_name_to_address(again, name), 0);
    }
    for (size_t i = 0; i < 500; i++) {
        size_t len = i % 2 ? 4 : 16;

        for (size_t j = 0; j < len; j++)
            address[j] = (uint8_t)next_random(&seed);
        doc_dns_name_from_address(name, address, len);
        assert_int_equal(doc_dns_name_to_address(again, name), len);
        assert_memory_equal(again, address, len);
    }
}

static void malformed_messages_are_refused(void **state)
{
    static const struct {
        const char *name, *wire;
    } cases[] = {
        { "short header", "0000 8180 0001" },
        { "missing record", HEADER(1, 0) QUESTION },
        { "bytes left over", HEADER(0, 0) QUESTION "00" },
        { "pointer to itself", HEADER(0, 0) "c00c 0001 0001" },
        { "pointer loop", HEADER(0, 0) "0161 c00c 0001 0001" },
        { "pointer forwards", HEADER(0, 0) "c00e 0001 0001" },
        { "pointer into the header", HEADER(0, 0) "c000 0001 0001" },
        { "reserved label type", HEADER(0, 0) "4161 00 0001 0001" },
        { "short address", HEADER(1, 0) QUESTION "c00c 0001 0001 00000001 0003 010203" },
        { "name leaves its data", HEADER(1, 0) QUESTION "c00c 0005 0001 00000001 0002 0161" },
        { "data after a name", HEADER(1, 0) QUESTION "c00c 0005 0001 00000001 0003 c00c00" },
        { "OPT as an answer", HEADER(1, 0) QUESTION "00 0029 0200 00000000 0000" },
        { "OPT with a name", HEADER(0, 1) QUESTION "c00c 0029 0200 00000000 0000" },
        { "OPT with half an option", HEADER(0, 1) QUESTION "00 0029 0200 00000000 0004 000a0008" },
        { "two OPTs", HEADER(0, 2) QUESTION "000029020000000000 0000 000029020000000000 0000" },
    };
    struct bytes good = from_hex(HEADER(0, 1) QUESTION "00 0029 0200 00000000 0000");

    (void)state;
    assert_int_equal(doc_dns_validate(good.data, good.len), DOC_OK);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes m = from_hex(cases[i].wire);

        if (doc_dns_validate(m.data, m.len) != DOC_MALFORMED)
            fail_msg("%s was accepted", cases[i].name);
    }
}

static void ttls_saturate_and_spare_opt(void **state)
{
#define WITH_TTLS(a, b)                                                                            \
    from_hex(HEADER(2, 1) QUESTION "c00c 0001 0001" a "0004 01020304 c00c 0001 0001" b             \
                                   "0004 01020305 00 0029 0200 00008000 0000")
    struct bytes m = WITH_TTLS("80000001", "7ffffff0");

    (void)state;
    assert_int_equal(doc_dns_ttl_min(m.data, m.len), 0);
    doc_dns_ttl_add(m.data, m.len, 0x20);
    assert_bytes(m.data, m.len, WITH_TTLS("00000020", "7fffffff"));
    assert_int_equal(doc_dns_ttl_min(m.data, m.len), 0x20);
    doc_dns_ttl_subtract(m.data, m.len, 0x21);
    assert_bytes(m.data, m.len, WITH_TTLS("00000000", "7fffffde"));
    doc_dns_ttl_clamp(m.data, m.len, 5, 9);
    assert_bytes(m.data, m.len, WITH_TTLS("00000005", "00000009"));
}

static size_t rebuild(const struct bytes *m, uint8_t *out, size_t cap)
{
    struct doc_dns_builder b;
    struct doc_dns_parser p;
    struct doc_dns_question question;
    struct doc_dns_record record;

    assert_true(doc_dns_parse_begin(&p, m->data, m->len));
    assert_true(doc_dns_get_question(m->data, m->len, &question));
    doc_dns_build_begin(&b, out, cap, p.id, p.flags);
    doc_dns_build_question(&b, &question);
    while (doc_dns_parse_next(&p, &record))
        doc_dns_build_copy(&b, m->data, &record);
    return b.writer.len;
}

/* Every record with its names in full, so that compression makes no difference. */
static size_t flatten(const uint8_t *msg, size_t len, uint8_t *out, size_t cap)
{
    struct doc_writer w = { .buf = out, .cap = cap };
    struct doc_dns_parser p;
    struct doc_dns_record record;
    uint8_t name[DOC_DNS_NAME_MAX];

    doc_dns_parse_begin(&p, msg, len);
    while (doc_dns_parse_next(&p, &record)) {
        doc_writer_u8(&w, (uint8_t)record.section);
        doc_writer_bytes(&w, name, doc_dns_get_name(msg, len, record.name_pos, name));
        doc_writer_bytes(&w, msg + record.rdata_pos - 10, 8);
        assert_int_equal(doc_dns_rdata_expand(msg, &record, &w), DOC_OK);
    }
    return w.len;
}

static void real_answers_are_rebuilt_whole_or_cut_cleanly(void **state)
{
    static uint8_t out[8192];
    static uint8_t want[16384];
    static uint8_t got[16384];
    json_object *file = shared_json("data/real-answers.json");
    json_object *exchanges = json_object_object_get(file, "exchanges");

    (void)state;
    assert_true(json_object_array_length(exchanges) > 0);
    for (size_t i = 0; i < json_object_array_length(exchanges); i++) {
        struct bytes m = json_hex(json_object_array_get_idx(exchanges, i), "response");
        struct bytes query = json_hex(json_object_array_get_idx(exchanges, i), "query");

        assert_int_equal(doc_dns_validate(m.data, m.len), DOC_OK);
        assert_true(doc_dns_answers(m.data, m.len, query.data, query.len));
        size_t len = rebuild(&m, out, sizeof out);
        size_t want_len = flatten(m.data, m.len, want, sizeof want);

        assert_int_equal(flatten(out, len, got, sizeof got), want_len);
        assert_memory_equal(got, want, want_len);
        for (size_t cap = DOC_DNS_HEADER_LEN; cap < len; cap += 7)
            assert_int_equal(doc_dns_validate(out, rebuild(&m, out, cap)), DOC_OK);
    }
    json_object_put(file);
}

static void builder_compresses_only_the_same_spelling(void **state)
{
    struct doc_dns_question question = { "\1a\4test", DOC_DNS_A, DOC_DNS_CLASS_IN };
    struct doc_dns_new_record cname = {
        question.name, DOC_DNS_CNAME, DOC_DNS_CLASS_IN, 1, (const uint8_t *)"\1A\4test", 8
    };
    struct doc_dns_builder b;
    uint8_t out[100];

    (void)state;
    doc_dns_build_begin(&b, out, sizeof out, 0, 0x8180);
    doc_dns_build_question(&b, &question);
    doc_dns_build_record(&b, DOC_DNS_ANSWER, &cname);
    assert_bytes(out, b.writer.len,
                 from_hex(HEADER(1, 0) QUESTION "c00c 0005 0001 00000001 0004 0141 c00e"));
}

static size_t labels_read;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap */
const uint8_t *__real_doc_dns_name_next_label(const uint8_t *msg, size_t *pos);
const uint8_t *__wrap_doc_dns_name_next_label(const uint8_t *msg, size_t *pos);

const uint8_t *__wrap_doc_dns_name_next_label(const uint8_t *msg, size_t *pos)
{
    labels_read++;
    return __real_doc_dns_name_next_label(msg, pos);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void names_that_differ_only_at_the_end_take_little_work(void **state)
{
    enum { NAMES = 20, LABELS = 127 };
    struct doc_dns_builder b;
    uint8_t name[DOC_DNS_NAME_MAX] = { 0 };
    struct doc_dns_new_record ptr = { name, DOC_DNS_PTR, DOC_DNS_CLASS_IN, 1, name, sizeof name };
    static uint8_t out[DOC_DNS_MESSAGE_MAX];

    (void)state;
    memset(name, 1, sizeof name - 1);
    doc_dns_build_begin(&b, out, sizeof out, 0, 0x8180);
    labels_read = 0;
    for (int i = 0; i < NAMES; i++) {
        name[sizeof name - 2] = (uint8_t)('a' + i);
        doc_dns_build_record(&b, DOC_DNS_ANSWER, &ptr);
    }
    assert_false(b.writer.failed);
    assert_in_range(labels_read, 1, 2 * NAMES * LABELS * LABELS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_survive_text),
        cmocka_unit_test(bad_text_is_no_name),
        cmocka_unit_test(zones_end_at_label_borders),
        cmocka_unit_test(addresses_have_one_reverse_name),
        cmocka_unit_test(malformed_messages_are_refused),
        cmocka_unit_test(ttls_saturate_and_spare_opt),
        cmocka_unit_test(real_answers_are_rebuilt_whole_or_cut_cleanly),
        cmocka_unit_test(builder_compresses_only_the_same_spelling),
        cmocka_unit_test(names_that_differ_only_at_the_end_take_little_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
