#include "tests/unit/support/support.h"

#include <string.h>

#include "src/dns/builder.h"
#include "src/dns/ttl.h"
#include "src/exchange/exchange.h"

#define SIXTEEN "000102030405060708090a0b0c0d0e0f"
#define FORMAT "c20229" /* Content-Format 553 as the first option */

struct client {
    struct doc_endpoint endpoint;
    struct doc_exchange x;
    struct doc_attempt attempt;
    struct bytes request;
    uint8_t body[64];
};

static void begin(struct client *c, const char *request)
{
    memset(c, 0, sizeof *c);
    c->endpoint.method = DOC_COAP_FETCH;
    c->request = from_hex(request);
    c->x = (struct doc_exchange){ .endpoint = &c->endpoint,
                                  .request = c->request.data,
                                  .request_len = c->request.len,
                                  .request_format = DOC_FORMAT_DNS,
                                  .request_tag = 7,
                                  .body = c->body,
                                  .body_cap = sizeof c->body };
}

/* The hex of a message here is its code, options and payload. */
static void expect_request(struct client *c, const char *hex)
{
    struct doc_coap_header header = { .type = DOC_COAP_NON };
    uint8_t out[200];
    size_t len;

    assert_int_equal(doc_exchange_write(&c->x, &header, 0, out, sizeof out, &len, &c->attempt),
                     DOC_OK);
    out[3] = out[1];
    assert_bytes(out + 3, len - 3, from_hex(hex));
}

static enum doc_status respond(struct client *c, const char *hex)
{
    struct bytes wire = from_hex(hex);
    struct doc_coap_message m = { .header.code = wire.data[0] };

    assert_int_equal(doc_coap_parse_body(&m, wire.data + 1, wire.len - 1), DOC_OK);
    return doc_exchange_read(&c->x, &c->attempt, &m);
}

static void query_and_responses_match_the_rfc(void **state)
{
    json_object *file = shared_json("vectors/doc-rfc9953.json");
    json_object *vector = json_object_object_get(file, "query");
    json_object *responses = json_object_object_get(file, "responses");
    json_object *noerror = json_find_id(responses, "noerror");
    struct bytes answer = json_hex(noerror, "wire");
    struct bytes other = json_hex(json_find_id(responses, "nxdomain"), "wire");
    struct bytes update = json_hex(json_find_id(responses, "notimp-update"), "wire");
    struct doc_dns_question question = { .type = DOC_DNS_AAAA, .rclass = DOC_DNS_CLASS_IN };
    struct doc_dns_builder b;
    uint8_t query[64];

    (void)state;
    doc_dns_name_from_text(question.name, json_text(vector, "qname"));
    doc_dns_build_begin(&b, query, sizeof query, 0, DOC_DNS_RD);
    doc_dns_build_question(&b, &question);
    size_t len = b.writer.len;
    uint32_t max_age = (uint32_t)json_object_get_int(json_object_object_get(noerror, "max_age"));

    assert_bytes(query, len, json_hex(vector, "wire"));
    assert_int_equal(doc_exchange_accept_answer(answer.data, answer.len, query, len, max_age),
                     DOC_OK);
    assert_int_equal(doc_dns_ttl_min(answer.data, answer.len),
                     json_object_get_int(json_object_object_get(noerror, "ttl_at_client")));
    assert_int_equal(doc_exchange_accept_answer(other.data, other.len, query, len, 0),
                     DOC_MISMATCH);
    assert_int_equal(doc_exchange_accept_answer(update.data, update.len, query, len, 0),
                     DOC_MISMATCH);
    assert_int_equal(doc_exchange_accept_answer(query, len, query, len, 0), DOC_MISMATCH);
    assert_int_equal(doc_exchange_accept_answer(answer.data, answer.len - 1, query, len, 0),
                     DOC_MALFORMED);
    json_object_put(file);
}

static void missing_options_have_their_defaults(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    expect_request(&c, "05" FORMAT "ff aa");
    assert_int_equal(respond(&c, "45 ff bb"), DOC_OK);
    assert_int_equal(c.x.max_age, 60);
    assert_int_equal(c.x.body_format, DOC_FORMAT_DNS);
    assert_int_equal(respond(&c, "45 ff cc"), DOC_REPLAYED);
    assert_bytes(c.body, c.x.body_len, from_hex("bb"));
}

static void bad_responses_end_the_exchange(void **state)
{
    static const struct {
        const char *name, *response;
        enum doc_status want;
    } cases[] = {
        { "4.15", "8f", DOC_REFUSED },
        { "2.31 out of place", "5f", DOC_REFUSED },
        { "2.03 for nothing", "43 41aa", DOC_MISMATCH },
        { "unknown critical option", "45 10 ff bb", DOC_MALFORMED },
        { "second block first", "45 d10a10 ff bb", DOC_MALFORMED },
        { "short block with more", "45 d10a08 ff bb", DOC_MALFORMED },
        { "block size 2048", "45 d10a07 ff bb", DOC_MALFORMED },
        { "too large", "45 ff 00" SIXTEEN SIXTEEN SIXTEEN SIXTEEN, DOC_NO_SPACE },
    };
    struct client c;

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        begin(&c, "aa");
        expect_request(&c, "05" FORMAT "ff aa");
        if (respond(&c, cases[i].response) != cases[i].want)
            fail_msg("%s", cases[i].name);
    }
}

static void changed_etag_restarts_with_a_request_tag(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    expect_request(&c, "05" FORMAT "ff aa");
    assert_int_equal(respond(&c, "45 4101 d10608 ff" SIXTEEN), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "b110 ff aa");
    assert_int_equal(respond(&c, "45 4102 d10610 ff bb"), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "b0 e1000007 ff aa");
    assert_int_equal(respond(&c, "45 4102 a109 9108 ff" SIXTEEN), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "b110 e1000007 ff aa");
    assert_int_equal(respond(&c, "45 4102 a10a 9110 ff bb"), DOC_OK);
    assert_bytes(c.body, c.x.body_len, from_hex(SIXTEEN "bb"));
    assert_int_equal(c.x.max_age, 9);
}

static void upload_follows_the_servers_block_size(void **state)
{
    struct client c;

    (void)state;
    begin(&c, SIXTEEN SIXTEEN SIXTEEN "aa");
    c.endpoint.block_size = 32;
    expect_request(&c, "05" FORMAT "d10209 d1fc07 ff" SIXTEEN SIXTEEN);
    assert_int_equal(respond(&c, "5f d10e08"), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "d10228 d1fc07 ff" SIXTEEN);
    assert_int_equal(respond(&c, "5f d10e28"), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "b101 4130 d1fc07 ff aa");
    assert_int_equal(respond(&c, "45 d10a08 ff" SIXTEEN), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "b110 e1000007");
}

static void echo_is_repeated_until_it_gets_through(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    expect_request(&c, "05" FORMAT "ff aa");
    assert_int_equal(respond(&c, "81 d1ef99"), DOC_AGAIN);
    assert_int_equal(respond(&c, "81 d1ef99"), DOC_REPLAYED);
    expect_request(&c, "05" FORMAT "d1e399 ff aa");
    assert_int_equal(respond(&c, "45 ff bb"), DOC_OK);
    assert_int_equal(c.endpoint.echo_len, 0);
}

static void old_notifications_are_ignored(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    c.x.observe = true;
    expect_request(&c, "05 60 620229 ff aa");
    assert_int_equal(respond(&c, "45 63ffffff ff 01"), DOC_OK);
    assert_true(c.x.observing);
    assert_int_equal(respond(&c, "45 6102 ff 03"), DOC_OK);
    assert_int_equal(respond(&c, "45 6101 ff 02"), DOC_REPLAYED);
    assert_int_equal(respond(&c, "45 6102 ff 03"), DOC_REPLAYED);
    assert_bytes(c.body, c.x.body_len, from_hex("03"));
}

static void nothing_unprotected_ends_a_protected_exchange(void **state)
{
    static const struct doc_oscore_context context = { .sender_id.len = 1 };
    struct client c;

    (void)state;
    begin(&c, "aa");
    c.endpoint.oscore = &context;
    assert_int_equal(respond(&c, "45 ff bb"), DOC_UNPROTECTED);
    assert_int_equal(respond(&c, "8f"), DOC_UNPROTECTED);
    assert_int_equal(respond(&c, "44 90 ff" SIXTEEN), DOC_FORGED);
    assert_int_equal(respond(&c, "44 9180 ff" SIXTEEN), DOC_FORGED);
    for (uint8_t echoes = 0; echoes < 20; echoes++) {
        c.attempt.echoes = c.x.echoes;
        assert_int_equal(respond(&c, "81 d1ef99"), echoes < 2 ? DOC_AGAIN : DOC_UNPROTECTED);
    }
    assert_int_equal(c.x.body_len, 0);
}

static void a_name_that_points_into_a_ttl_is_checked_with_max_age_added(void **state)
{
    struct bytes query = from_hex("0000 0100 0001 0000 0000 0000 016100 0005 0001");
    struct bytes answer = from_hex("0000 8180 0001 0001 0000 0000 016100 0005 0001"
                                   "c00c 0005 0001 00000000 0002 c01c");

    (void)state;
    assert_int_equal(doc_exchange_accept_answer(answer.data, answer.len, query.data, query.len, 0),
                     DOC_OK);
    assert_int_equal(doc_exchange_accept_answer(answer.data, answer.len, query.data, query.len, 60),
                     DOC_MALFORMED);
}

static void too_large_starts_again_in_smaller_blocks(void **state)
{
    struct client c;

    (void)state;
    begin(&c, SIXTEEN "aa");
    expect_request(&c, "05" FORMAT "ff" SIXTEEN "aa");
    assert_int_equal(respond(&c, "8d d00e"), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "d10208 d1fc07 ff" SIXTEEN);
    assert_int_equal(respond(&c, "5f"), DOC_MALFORMED);
}

static void a_transfer_starts_again_only_a_few_times(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    for (int restarts = 0; restarts <= 4; restarts++) {
        c.attempt.step = c.x.step;
        assert_int_equal(respond(&c, "45 4101 d10608 ff" SIXTEEN), DOC_AGAIN);
        c.attempt.step = c.x.step;
        assert_int_equal(respond(&c, "88"), restarts < 4 ? DOC_AGAIN : DOC_REFUSED);
    }
}

static void blocks_without_an_etag_need_a_request_tag(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    expect_request(&c, "05" FORMAT "ff aa");
    assert_int_equal(respond(&c, "45 d10a08 ff" SIXTEEN), DOC_AGAIN);
    expect_request(&c, "05" FORMAT "e1000b07 ff aa");
    assert_int_equal(respond(&c, "45 d10a08 ff" SIXTEEN), DOC_AGAIN);
    assert_int_equal(c.x.body_len, 16);
}

static void get_carries_the_query_in_the_uri(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "000000");
    c.endpoint.method = DOC_COAP_GET;
    expect_request(&c, "01 d802 646e733d41414141");
    c.x.request_format = DOC_FORMAT_DNS_CBOR;
    expect_request(&c, "01 d802 646e733d41414141 2135");
}

static void endless_challenges_end_the_exchange(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    for (uint8_t echoes = 0; echoes <= 8; echoes++) {
        c.attempt.echoes = echoes;
        assert_int_equal(respond(&c, "81 d1ef99"), echoes < 8 ? DOC_AGAIN : DOC_REFUSED);
    }
}

static void an_answer_must_repeat_the_one_question(void **state)
{
    static const char *const others[] = {
        "0000 8180 0000 0000 0000 0000",
        "0000 8180 0001 0000 0000 0000 016100 0002 0001",
        "0000 8180 0001 0000 0000 0000 016100 0001 0003",
        "0000 8180 0001 0000 0000 0000 016200 0001 0001",
    };
    struct bytes query = from_hex("0000 0100 0001 0000 0000 0000 016100 0001 0001");

    (void)state;
    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++) {
        struct bytes other = from_hex(others[i]);

        assert_int_equal(
            doc_exchange_accept_answer(other.data, other.len, query.data, query.len, 0),
            DOC_MISMATCH);
    }
}

static void options_of_an_impossible_size_are_ignored(void **state)
{
    struct client c;

    (void)state;
    begin(&c, "aa");
    assert_int_equal(respond(&c, "81 d0ef"), DOC_REFUSED);
    assert_int_equal(respond(&c, "81 ddef23" SIXTEEN SIXTEEN SIXTEEN), DOC_REFUSED);
    assert_int_equal(c.endpoint.echo_len, 0);
    assert_int_equal(respond(&c, "44 49 010203040506070809 83010229 ff bb"), DOC_OK);
    assert_int_equal(c.x.etag.len, 0);
    assert_int_not_equal(c.x.body_format, DOC_FORMAT_DNS);
}

static void a_request_that_cannot_be_made_has_no_length(void **state)
{
    static const struct doc_oscore_context context = { .sender_id.len = 1 };
    struct doc_coap_header header = { 0 };
    struct client c;
    uint8_t out[64];
    size_t len;

    (void)state;
    begin(&c, "aa");
    assert_int_equal(doc_exchange_write(&c.x, &header, 0, out, 8, &len, &c.attempt), DOC_NO_SPACE);
    assert_int_equal(len, 0);
    c.endpoint.oscore = &context;
    assert_int_equal(doc_exchange_write(&c.x, &header, DOC_OSCORE_SEQUENCE_MAX + 1, out, sizeof out,
                                        &len, &c.attempt),
                     DOC_KEY_EXHAUSTED);
    assert_int_equal(len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(query_and_responses_match_the_rfc),
        cmocka_unit_test(missing_options_have_their_defaults),
        cmocka_unit_test(bad_responses_end_the_exchange),
        cmocka_unit_test(changed_etag_restarts_with_a_request_tag),
        cmocka_unit_test(upload_follows_the_servers_block_size),
        cmocka_unit_test(echo_is_repeated_until_it_gets_through),
        cmocka_unit_test(old_notifications_are_ignored),
        cmocka_unit_test(nothing_unprotected_ends_a_protected_exchange),
        cmocka_unit_test(a_name_that_points_into_a_ttl_is_checked_with_max_age_added),
        cmocka_unit_test(too_large_starts_again_in_smaller_blocks),
        cmocka_unit_test(a_transfer_starts_again_only_a_few_times),
        cmocka_unit_test(blocks_without_an_etag_need_a_request_tag),
        cmocka_unit_test(get_carries_the_query_in_the_uri),
        cmocka_unit_test(endless_challenges_end_the_exchange),
        cmocka_unit_test(an_answer_must_repeat_the_one_question),
        cmocka_unit_test(options_of_an_impossible_size_are_ignored),
        cmocka_unit_test(a_request_that_cannot_be_made_has_no_length),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
