#include "tests/unit/support/device.h"

#include <string.h>

static struct device d;
static const struct device_reply plain;

static int set_up(void **state)
{
    (void)state;
    device_set_up(&d);
    return 0;
}

static void assert_addresses(unsigned count)
{
    uint8_t address[4];

    assert_int_equal(device_result(&d), DOC_OK);
    for (unsigned i = 1; i <= count; i++) {
        assert_int_equal(doc_answer_next(&d.answer, address, sizeof address, NULL), DOC_OK);
        assert_int_equal(address[3], i);
    }
    assert_int_equal(doc_answer_next(&d.answer, address, sizeof address, NULL), DOC_NO_DATA);
}

static void assert_failed(enum doc_status status)
{
    uint8_t address[4];

    assert_int_equal(device_result(&d), status);
    assert_int_equal(doc_answer_next(&d.answer, address, sizeof address, NULL), DOC_NO_DATA);
    assert_int_equal(doc_client_deadline_ms(&d.client), UINT64_MAX);
}

static struct bytes empty_message(enum doc_coap_type type, const struct device_request *request)
{
    const uint8_t *sent = request->sent.data;

    return (struct bytes){ { (uint8_t)(0x40 | type << 4), 0, sent[2], sent[3] }, 4 };
}

static uint64_t sequence_of(const struct device_request *request)
{
    return doc_oscore_piv_to_sequence(&request->binding.piv);
}

static void take_new_request(const struct device_request *old, struct device_request *request)
{
    device_take_request(&d, request);
    assert_true(sequence_of(request) > sequence_of(old));
    assert_int_not_equal(request->outer.header.id, old->outer.header.id);
    assert_memory_not_equal(request->outer.header.token, old->outer.header.token, 2);
}

static void let_time_run_out(void)
{
    d.now_ms += 60000;
    assert_int_equal(device_poll(&d).len, 0);
}

static void a_lookup_takes_two_datagrams(void **state)
{
    struct device_request request;

    (void)state;
    device_start(&d, "A.test.");
    assert_int_equal(device_result(&d), DOC_AGAIN);
    assert_true(doc_client_deadline_ms(&d.client) <= d.now_ms);
    device_take_request(&d, &request);
    assert_int_equal(request.outer.header.token_len, 2);
    assert_bytes(request.inner.payload, request.inner.payload_len,
                 from_hex("0000 0100 0001 0000 0000 0000 0161 0474657374 00 0001 0001"));
    assert_int_equal(device_receive(&d, device_respond(&d, &request, plain)), DOC_OK);
    assert_int_equal(device_poll(&d).len, 0);
    assert_int_equal(doc_client_deadline_ms(&d.client), UINT64_MAX);
    assert_addresses(1);
}

static void the_same_bytes_are_repeated_with_back_off(void **state)
{
    struct device_request first, next;
    uint64_t start_ms = d.now_ms;

    (void)state;
    d.config.timeout_ms = 100000;
    device_boot(&d);
    device_start(&d, "a.test");
    device_take_request(&d, &first);
    uint64_t wait_ms = doc_client_deadline_ms(&d.client) - start_ms;
    assert_in_range(wait_ms, 2000, 3000);
    for (unsigned repeat = 1; repeat <= 4; repeat++) {
        device_sleep(&d);
        assert_int_equal(d.now_ms - start_ms, wait_ms * ((1U << repeat) - 1));
        struct bytes again = device_poll(&d);
        assert_bytes(again.data, again.len, first.sent);
    }
    device_sleep(&d);
    take_new_request(&first, &next);
    while (device_result(&d) == DOC_AGAIN) {
        device_sleep(&d);
        device_poll(&d);
    }
    assert_int_equal(d.now_ms - start_ms, 100000);
    assert_failed(DOC_TIMEOUT);
}

static void a_separate_response_is_acknowledged_each_time(void **state)
{
    struct device_request request;

    (void)state;
    device_start(&d, "a.test");
    device_take_request(&d, &request);
    assert_int_equal(device_receive(&d, empty_message(DOC_COAP_ACK, &request)), DOC_OK);
    d.now_ms += 15000;
    assert_int_equal(device_poll(&d).len, 0);
    struct bytes response = device_respond(&d, &request, (struct device_reply){ .separate = true });
    for (unsigned copy = 0; copy < 2; copy++) {
        assert_int_equal(device_receive(&d, response), copy ? DOC_REPLAYED : DOC_OK);
        assert_true(doc_client_deadline_ms(&d.client) <= d.now_ms);
        struct bytes ack = device_poll(&d);
        assert_bytes(ack.data, ack.len, from_hex("60001234"));
    }
    assert_addresses(1);
}

static void a_promised_response_that_never_comes_is_asked_for_anew(void **state)
{
    struct device_request first, next;

    (void)state;
    device_start(&d, "a.test");
    device_take_request(&d, &first);
    device_receive(&d, empty_message(DOC_COAP_ACK, &first));
    device_sleep(&d);
    take_new_request(&first, &next);
    device_receive(&d, empty_message(DOC_COAP_ACK, &next));
    assert_int_equal(doc_client_deadline_ms(&d.client), d.now_ms + 32000);
    device_receive(&d, device_respond(&d, &next, (struct device_reply){ .separate = true }));
    assert_addresses(1);
}

static struct bytes bad_response(const struct device_request *request, enum doc_status kind)
{
    struct bytes response = device_respond(
        &d, request,
        (struct device_reply){ .addresses = 2, .unprotected = kind == DOC_UNPROTECTED });

    if (kind == DOC_FORGED)
        response.data[response.len - 1] ^= 1;
    if (kind == DOC_REPLAYED)
        response.data[5] ^= 1; /* the token of another request */
    return kind == DOC_REFUSED ? empty_message(DOC_COAP_RST, request) : response;
}

static void what_anyone_could_send_does_not_end_a_lookup(void **state)
{
    static const enum doc_status kinds[] = { DOC_FORGED, DOC_UNPROTECTED, DOC_REPLAYED,
                                             DOC_REFUSED };

    (void)state;
    for (size_t i = 0; i < 3 * sizeof kinds / sizeof kinds[0]; i++) {
        enum doc_status kind = kinds[i / 3];
        struct device_request request, next;

        device_start(&d, "a.test");
        device_take_request(&d, &request);
        assert_int_equal(device_receive(&d, bad_response(&request, kind)), kind);
        assert_int_equal(device_result(&d), DOC_AGAIN);
        if (i % 3 == 0) { /* the true response follows */
            device_receive(&d, device_respond(&d, &request, plain));
            assert_addresses(1);
        } else if (i % 3 == 1) { /* it was the server's, so only a new request helps */
            device_sleep(&d);
            take_new_request(&request, &next);
            device_receive(&d, device_respond(&d, &next, plain));
            assert_addresses(1);
        } else {
            let_time_run_out();
            assert_failed(kind);
        }
    }
}

static enum doc_status told;
static bool gives_up;

static bool on_refusal(void *user, enum doc_status cause)
{
    assert_ptr_equal(user, &d);
    told = cause;
    return gives_up;
}

static struct bytes refusal(const struct device_request *request, uint8_t code, const char *text)
{
    struct doc_coap_header header = request->outer.header;
    struct doc_coap_writer w;
    struct bytes out;

    header.type = DOC_COAP_ACK;
    header.code = code;
    doc_coap_begin(&w, out.data, sizeof out.data, &header);
    doc_coap_put_payload(&w, text, strlen(text));
    out.len = w.out.len;
    return out;
}

static void a_refusal_is_named_at_once_and_ends_nothing_by_itself(void **state)
{
    static const struct {
        const char *text;
        enum doc_status cause;
        uint8_t code;
    } kinds[] = {
        { "Security context not found", DOC_KEY_REFUSED, DOC_COAP_UNAUTHORIZED },
        { "", DOC_KEY_REFUSED, DOC_COAP_UNAUTHORIZED },
        { "Decryption failed", DOC_KEY_REFUSED, DOC_COAP_BAD_REQUEST },
        { "Replay detected", DOC_SEQUENCE_REFUSED, DOC_COAP_UNAUTHORIZED },
        { "Busy", DOC_UNPROTECTED, DOC_COAP_UNAVAILABLE },
    };
    enum { ANSWERED, UNANSWERED, GIVEN_UP, NOBODY_ASKS, ENDINGS };

    (void)state;
    for (size_t i = 0; i < ENDINGS * sizeof kinds / sizeof kinds[0]; i++) {
        size_t kind = i / ENDINGS, ending = i % ENDINGS;
        enum doc_status cause = ending == NOBODY_ASKS ? DOC_UNPROTECTED : kinds[kind].cause;
        struct device_request request;

        d.config.on_refusal = ending == NOBODY_ASKS ? NULL : on_refusal;
        gives_up = ending == GIVEN_UP && cause != DOC_UNPROTECTED;
        told = DOC_UNPROTECTED;
        device_boot(&d);
        device_start(&d, "a.test");
        device_take_request(&d, &request);
        device_receive(&d, refusal(&request, kinds[kind].code, kinds[kind].text));
        assert_int_equal(told, cause);
        assert_int_equal(device_result(&d), gives_up ? cause : DOC_AGAIN);
        if (ending == ANSWERED) {
            device_receive(&d, device_respond(&d, &request, plain));
            assert_addresses(1);
        } else {
            let_time_run_out();
            assert_failed(cause);
        }
    }
}

static void the_clock_may_wrap_at_32_bits(void **state)
{
    uint32_t now_ms = UINT32_MAX - 5000;
    uint32_t spent_ms = 0;
    unsigned sent = 0;

    (void)state;
    d.now_ms = now_ms;
    device_start(&d, "a.test");
    while (device_poll(&d).len > 0) {
        uint32_t wait_ms = doc_client_wait_ms(&d.client, now_ms);

        sent++;
        spent_ms += wait_ms;
        now_ms += wait_ms;
        d.now_ms = now_ms;
    }
    assert_int_equal(sent, 5);
    assert_int_equal(spent_ms, 60000);
    assert_int_equal(doc_client_wait_ms(&d.client, now_ms), UINT32_MAX);
    assert_failed(DOC_TIMEOUT);
}

static void a_cached_answer_expires_across_a_wrap(void **state)
{
    static uint8_t cache[200];

    (void)state;
    d.config.cache = cache;
    d.config.cache_size = sizeof cache;
    device_boot(&d);
    device_start(&d, "a.test");
    device_serve(&d, (struct device_reply){ .max_age = 10 });
    d.now_ms = (uint32_t)(d.now_ms + 9999);
    device_start(&d, "a.test");
    assert_addresses(1);
    d.now_ms++;
    device_start(&d, "a.test");
    assert_int_equal(device_result(&d), DOC_AGAIN);
}

static void a_lookup_times_out_after_any_sleep(void **state)
{
    (void)state;
    for (unsigned shift = 16; shift < 40; shift++) {
        device_start(&d, "a.test");
        device_poll(&d);
        d.now_ms += UINT64_C(3) << shift;
        assert_int_equal(device_poll(&d).len, 0);
        assert_failed(DOC_TIMEOUT);
    }
}

static void an_old_response_does_not_answer_a_new_request(void **state)
{
    struct device_request old, request;

    (void)state;
    device_start(&d, "a.test");
    device_take_request(&d, &old);
    struct bytes response = device_respond(&d, &old, plain);
    device_boot(&d);
    device_start(&d, "a.test");
    take_new_request(&old, &request);
    assert_int_equal(device_receive(&d, response), DOC_REPLAYED);
    memcpy(response.data + 2, request.sent.data + 2, 4); /* message ID and token */
    assert_int_equal(device_receive(&d, response), DOC_FORGED);
    assert_int_equal(device_result(&d), DOC_AGAIN);
}

static void strangers_are_rejected(void **state)
{
    static const char *const confirmable[] = { "40000007", "40010007", "41450007aa", "49450007" };

    (void)state;
    for (size_t i = 0; i < sizeof confirmable / sizeof confirmable[0]; i++) {
        assert_int_not_equal(device_receive(&d, from_hex(confirmable[i])), DOC_OK);
        struct bytes reset = device_poll(&d);
        assert_bytes(reset.data, reset.len, from_hex("70000007"));
    }
    assert_int_equal(device_receive(&d, from_hex("80450007")), DOC_MALFORMED);
    assert_int_equal(device_receive(&d, from_hex("40")), DOC_MALFORMED);
    assert_int_equal(device_receive(&d, from_hex("50450007")), DOC_REPLAYED);
    assert_int_equal(device_poll(&d).len, 0);
}

static void an_echo_is_returned_at_once(void **state)
{
    struct device_request request;
    struct doc_coap_option echo;

    (void)state;
    device_start(&d, "a.test");
    device_serve(&d, (struct device_reply){ .code = DOC_COAP_UNAUTHORIZED, .echo = 7 });
    device_take_request(&d, &request);
    assert_true(doc_coap_find(&request.inner, DOC_COAP_ECHO, &echo));
    assert_bytes(echo.value, echo.len, from_hex("07"));
    device_receive(&d, device_respond(&d, &request, plain));
    assert_addresses(1);
}

static void blocks_go_both_ways(void **state)
{
    struct bytes query = { .len = 0 };
    struct device_request request;
    struct device_reply reply = { .addresses = 9, .etag = 1, .query = &query };

    (void)state;
    d.config.block_size = 16;
    device_boot(&d);
    device_start(&d, "a-name-that-needs-three-blocks");
    for (unsigned block = 0; block < 3; block++) {
        device_take_request(&d, &request);
        assert_int_equal(request.inner.payload_len, 16);
        memcpy(query.data + query.len, request.inner.payload, 16);
        query.len += 16;
        reply.code = block < 2 ? DOC_COAP_CONTINUE : DOC_COAP_CONTENT;
        device_receive(&d, device_respond(&d, &request, reply));
    }
    while (device_result(&d) == DOC_AGAIN)
        device_serve(&d, reply);
    assert_addresses(9);
}

static void an_answer_too_large_gives_nothing(void **state)
{
    (void)state;
    for (uint16_t block_size = 0; block_size <= 256; block_size += 256) {
        d.config.block_size = block_size;
        device_boot(&d);
        for (unsigned addresses = 29; addresses <= 30; addresses++) {
            device_start(&d, "a.test");
            while (device_result(&d) == DOC_AGAIN)
                device_serve(&d, (struct device_reply){ .addresses = addresses, .etag = 1 });
            if (addresses == 29) /* 24 + 24 + 29 * 16 is all of the buffer */
                assert_addresses(29);
            else
                assert_failed(DOC_NO_SPACE);
        }
    }
}

static void lookups_run_side_by_side(void **state)
{
    static struct device_request requests[3];
    struct doc_lookup lookups[3];
    uint8_t buffers[3][100];

    (void)state;
    for (size_t i = 0; i < 3; i++)
        doc_lookup_start(&d.client, &lookups[i], d.now_ms, "a.test", DOC_TYPE_A, buffers[i],
                         sizeof buffers[i]);
    for (size_t i = 0; i < 3; i++)
        device_take_request(&d, &requests[i]);
    doc_lookup_cancel(&d.client, &lookups[1]);
    device_receive(&d, device_respond(&d, &requests[2], (struct device_reply){ .rcode = 3 }));
    assert_int_equal(device_receive(&d, device_respond(&d, &requests[1], plain)), DOC_REPLAYED);
    assert_int_equal(doc_lookup_result(&lookups[0], &d.answer), DOC_AGAIN);
    device_receive(&d, device_respond(&d, &requests[0], plain));
    doc_lookup_cancel(&d.client, &lookups[0]);

    assert_int_equal(doc_lookup_result(&lookups[0], &d.answer), DOC_OK);
    assert_int_equal(doc_lookup_result(&lookups[1], &d.answer), DOC_CANCELLED);
    assert_int_equal(doc_lookup_result(&lookups[2], &d.answer), DOC_NO_NAME);
    assert_int_equal(doc_client_deadline_ms(&d.client), UINT64_MAX);
}

static void starting_a_running_lookup_replaces_it(void **state)
{
    (void)state;
    device_start(&d, "a.test");
    device_start(&d, "b.test");
    device_serve(&d, (struct device_reply){ .code = DOC_COAP_NOT_FOUND });
    assert_failed(DOC_REFUSED);
}

static void nothing_is_sent_when_the_port_fails(void **state)
{
    (void)state;
    d.cannot_save = true;
    device_start(&d, "a.test");
    assert_int_equal(device_poll(&d).len, 0);
    assert_failed(DOC_STORAGE_FAILED);

    d.cannot_save = false;
    d.has_no_entropy = true;
    device_start(&d, "a.test");
    assert_int_equal(device_poll(&d).len, 0);
    assert_failed(DOC_RANDOM_FAILED);
    assert_int_equal(doc_client_init(&d.client, &d.config), DOC_RANDOM_FAILED);
}

static void an_exhausted_key_is_not_used(void **state)
{
    (void)state;
    memcpy(d.slots[0], from_hex("00000001 ffffff00 fffffffe 000000ff").data, DOC_SLOT_LEN);
    device_boot(&d);
    device_start(&d, "a.test");
    assert_int_equal(device_poll(&d).len, 0);
    assert_failed(DOC_KEY_EXHAUSTED);
}

static void without_oscore_tokens_are_long_and_random(void **state)
{
    struct device_request first, second;

    (void)state;
    d.config.key = NULL;
    d.config.without_oscore = true;
    device_boot(&d);
    device_start(&d, "a.test");
    device_take_request(&d, &first);
    device_start(&d, "a.test");
    device_take_request(&d, &second);
    assert_int_equal(second.outer.header.token_len, 4);
    assert_memory_not_equal(first.outer.header.token, second.outer.header.token, 2);
    assert_memory_not_equal(first.outer.header.token + 2, second.outer.header.token + 2, 2);
    device_receive(&d, device_respond(&d, &second, plain));
    assert_addresses(1);
}

static void a_proxy_sees_the_origin_but_not_the_path(void **state)
{
    struct device_request request;

    (void)state;
    d.config.origin_host = "gw";
    d.config.origin_port = 5700;
    d.config.path = "/dns";
    device_boot(&d);
    device_start(&d, "a.test");
    device_take_request(&d, &request);
    assert_bytes(request.outer.options, request.outer.options_len,
                 from_hex("326777 421644 23090001 d411636f6170"));
    assert_bytes(request.inner.options, request.inner.options_len, from_hex("b3646e73 120229"));
}

static void a_bad_configuration_makes_no_client(void **state)
{
    struct doc_key no_secret = { .sender_id = { "a", 1 } };
    struct doc_key long_id = { .master_secret = { "s", 1 }, .sender_id = { "12345678", 8 } };
    struct doc_config bad[] = { d.config, d.config, d.config, d.config,
                                d.config, d.config, d.config, d.config };

    (void)state;
    bad[0].key = NULL;
    bad[1].without_oscore = true;
    bad[2].key = &no_secret;
    bad[3].key = &long_id;
    bad[4].block_size = 48;
    bad[5].path = "dns";
    bad[6].port.save = NULL;
    bad[7].port.random = NULL;
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        assert_int_equal(doc_client_init(&d.client, &bad[i]), DOC_INVALID);
        assert_int_equal(doc_lookup_start(&d.client, &d.lookup, 0, "a.test", DOC_TYPE_A, d.buffer,
                                          sizeof d.buffer),
                         DOC_INVALID);
        assert_failed(DOC_INVALID);
    }
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_lookup_takes_two_datagrams),
        TEST(the_same_bytes_are_repeated_with_back_off),
        TEST(a_separate_response_is_acknowledged_each_time),
        TEST(a_promised_response_that_never_comes_is_asked_for_anew),
        TEST(what_anyone_could_send_does_not_end_a_lookup),
        TEST(a_refusal_is_named_at_once_and_ends_nothing_by_itself),
        TEST(the_clock_may_wrap_at_32_bits),
        TEST(a_cached_answer_expires_across_a_wrap),
        TEST(a_lookup_times_out_after_any_sleep),
        TEST(an_old_response_does_not_answer_a_new_request),
        TEST(strangers_are_rejected),
        TEST(an_echo_is_returned_at_once),
        TEST(blocks_go_both_ways),
        TEST(an_answer_too_large_gives_nothing),
        TEST(lookups_run_side_by_side),
        TEST(starting_a_running_lookup_replaces_it),
        TEST(nothing_is_sent_when_the_port_fails),
        TEST(an_exhausted_key_is_not_used),
        TEST(without_oscore_tokens_are_long_and_random),
        TEST(a_proxy_sees_the_origin_but_not_the_path),
        TEST(a_bad_configuration_makes_no_client),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
