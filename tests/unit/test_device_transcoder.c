/* The device's direct dns+cbor reader and writer, against the daemon's transcoder. */
#include <doc/doc.h>

#include "daemon/format/dns_cbor.h"
#include "src/coap/message.h"
#include "tests/unit/support/support.h"

static void check_query(const struct doc_dns_question *question, struct doc_payload *query,
                        uint8_t *buf, size_t cap)
{
    char name[DOC_DNS_NAME_TEXT_MAX];
    struct doc_payload classic;
    struct bytes want;
    struct doc_writer w = { want.data, sizeof want.data, 0, false };

    doc_dns_name_to_text(name, question->name);
    assert_int_equal(doc_query_write(&classic, name, question->type, false, buf, cap), DOC_OK);
    assert_true(dns_cbor_encode_query(classic.data, classic.len, &w));
    want.len = w.len;
    assert_int_equal(doc_query_write(query, name, question->type, true, buf, cap), DOC_OK);
    assert_bytes(query->data, query->len, want);
}

/* Returns how many records the two have. */
static unsigned check_equal(const struct doc_payload *query, const struct doc_payload *classic,
                            const struct doc_payload *cbor)
{
    struct doc_answer a, b;
    struct doc_record want, got;
    struct bytes want_data, got_data;
    unsigned count = 0;

    assert_int_equal(doc_answer_parse(&a, query, classic, 7), doc_answer_parse(&b, query, cbor, 7));
    for (; doc_answer_next(&a, want_data.data, sizeof want_data.data, &want) == DOC_OK; count++) {
        assert_int_equal(doc_answer_next(&b, got_data.data, sizeof got_data.data, &got), DOC_OK);
        assert_int_equal(got.type, want.type);
        assert_int_equal(got.ttl, want.ttl);
        want_data.len = want.len;
        assert_bytes(got_data.data, got.len, want_data);
    }
    assert_int_equal(doc_answer_next(&b, got_data.data, sizeof got_data.data, &got), DOC_NO_DATA);
    return count;
}

static unsigned check_response(const struct bytes *response, bool include_question)
{
    struct doc_dns_question question;
    struct doc_payload query;
    uint8_t query_buf[300];
    uint8_t cbor[sizeof response->data];
    struct doc_writer w = { cbor, sizeof cbor, 0, false };

    if (!doc_dns_get_question(response->data, response->len, &question) ||
        question.rclass != DOC_DNS_CLASS_IN)
        return 0;
    check_query(&question, &query, query_buf, sizeof query_buf);
    if (!dns_cbor_encode_response(response->data, response->len, &question, include_question, &w))
        return 0;
    return check_equal(&query,
                       &(struct doc_payload){ response->data, response->len, DOC_FORMAT_DNS },
                       &(struct doc_payload){ cbor, w.len, DOC_FORMAT_DNS_CBOR });
}

static void real_answers_read_the_same_in_both_formats(void **state)
{
    json_object *file = shared_json("data/real-answers.json");
    json_object *exchanges = json_object_object_get(file, "exchanges");
    size_t count = json_object_array_length(exchanges);
    size_t compared = 0;

    (void)state;
    for (size_t i = 0; i < count; i++) {
        struct bytes response = json_hex(json_object_array_get_idx(exchanges, i), "response");

        compared += check_response(&response, false) + check_response(&response, true) > 0;
    }
    print_message("%zu of %zu answers had records to compare\n", compared, count);
    assert_true(compared > count * 3 / 4);
    json_object_put(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_answers_read_the_same_in_both_formats),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
