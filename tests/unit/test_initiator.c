/* When a client shakes hands, and under which context it asks. The responder is the core's. */
#include <string.h>

#include "src/edhoc/initiator.h"
#include "tests/unit/support/support.h"

struct party {
    uint8_t secret[DOC_CURVE_LEN], ccs[DOC_CREDENTIAL_MAX];
    struct doc_credential credential;
};

struct sent {
    enum doc_status status;
    uint8_t bytes[200];
    struct doc_coap_message message;
    struct doc_attempt attempt;
};

static struct party device, gateway;
static struct doc_initiator initiator;
static struct doc_endpoint endpoint;
static struct doc_exchange exchanges[2];
static struct doc_edhoc responder;
static struct doc_oscore_context served;
static uint64_t now_ms, seed = 1;

static bool draw(void *user, uint8_t *out, size_t len)
{
    (void)user;
    while (len-- > 0)
        *out++ = (uint8_t)next_random(&seed);
    return true;
}

static void make_party(struct party *party, uint8_t kid)
{
    struct doc_writer w = { party->ccs, sizeof party->ccs, 0, false };
    struct doc_public_key key;

    draw(NULL, party->secret, sizeof party->secret);
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, party->secret, &key), DOC_OK);
    doc_credential_put_for_agreement(&w, &key, (struct doc_span){ &kid, 1 });
    assert_int_equal(doc_credential_read(&party->credential, (struct doc_span){ w.buf, w.len }),
                     DOC_OK);
}

static int set_up(void **state)
{
    static uint8_t body[16];

    (void)state;
    make_party(&device, 1);
    make_party(&gateway, 2);
    initiator = (struct doc_initiator){ .own = { &device.credential, device.secret },
                                        .responder = &gateway.credential,
                                        .random = draw };
    endpoint = (struct doc_endpoint){ .method = DOC_COAP_FETCH };
    exchanges[0] = exchanges[1] = (struct doc_exchange){
        .endpoint = &endpoint, .request = body, .request_len = 4, .body = body, .body_cap = 16
    };
    now_ms = 0;
    return 0;
}

static struct sent *send_within(size_t lookup, size_t cap)
{
    static struct sent sent;
    struct doc_writer out = { sent.bytes, cap, 0, false };

    sent.status = doc_initiator_write(&initiator, &exchanges[lookup],
                                      &(struct doc_coap_header){ 0 }, now_ms, &out, &sent.attempt);
    if (sent.status == DOC_OK)
        assert_int_equal(doc_coap_parse(&sent.message, sent.bytes, out.len), DOC_OK);
    return &sent;
}

static struct sent *send_try(size_t lookup)
{
    return send_within(lookup, sizeof((struct sent *)0)->bytes);
}

static enum doc_status respond(const struct sent *sent, struct doc_coap_message response)
{
    return doc_initiator_read(&initiator, &exchanges[0], &sent->attempt, &response, now_ms);
}

static enum doc_status refuse(const struct sent *sent)
{
    return respond(sent, (struct doc_coap_message){ .header.code = DOC_COAP_UNAUTHORIZED });
}

static void shake_hands(const struct sent *sent)
{
    const struct doc_edhoc_identity own = { &gateway.credential, gateway.secret };
    const struct doc_oscore_field id = { 1, { 9 } };
    uint8_t random[DOC_CURVE_LEN], message[DOC_EDHOC_MESSAGE_MAX];
    struct doc_writer w = { message, sizeof message, 0, false };
    struct doc_edhoc_request request;

    assert_int_equal(sent->attempt.edhoc_message, 1);
    draw(NULL, random, sizeof random);
    assert_int_equal(doc_edhoc_read_request(&sent->message, &request), DOC_OK);
    assert_int_equal(doc_edhoc_read_1(&responder, request.message), DOC_EDHOC_OK);
    assert_int_equal(doc_edhoc_write_2(&responder, random, &id, &own, &w), DOC_EDHOC_OK);
    struct doc_coap_message m = { .header.code = DOC_COAP_CHANGED, .payload = message, w.len };

    assert_int_equal(respond(sent, m), DOC_AGAIN);
    assert_true(initiator.has_new_context);
    assert_int_equal(respond(sent, m), DOC_REPLAYED);
}

static const struct doc_credential *find_device(void *user, struct doc_span kid)
{
    (void)user;
    (void)kid;
    return &device.credential;
}

/* Fails unless the request is under the context of the last message_3 that was answered. */
static void answer(struct sent *sent)
{
    struct doc_coap_message inner;
    struct doc_coap_writer w;
    struct doc_span message_3;
    uint8_t bytes[64];

    if (doc_edhoc_split(&sent->message, &message_3) == DOC_OK) {
        assert_int_equal(doc_edhoc_read_3(&responder, find_device, NULL, message_3), DOC_EDHOC_OK);
        assert_int_equal(doc_edhoc_export(&responder, &served), DOC_EDHOC_OK);
    }
    const struct doc_oscore_binding *binding = &sent->attempt.binding;

    assert_int_equal(doc_oscore_open(&served, binding, NULL, &sent->message, &inner), DOC_OK);
    doc_coap_begin(&w, bytes, sizeof bytes, &(struct doc_coap_header){ .code = DOC_COAP_CHANGED });
    doc_oscore_put_response_option(&w, NULL);
    size_t inner_pos = doc_oscore_begin_inner(&w, DOC_COAP_CONTENT);

    assert_int_equal(doc_oscore_seal(&served, binding, NULL, &w, inner_pos), DOC_OK);
    assert_int_equal(doc_coap_parse(&inner, bytes, w.out.len), DOC_OK);
    assert_int_equal(respond(sent, inner), DOC_OK);
}

static void establish(void)
{
    shake_hands(send_try(0));
    answer(send_try(0));
}

static void a_context_is_renewed_by_use(void **state)
{
    (void)state;
    establish();
    initiator.newest.sequence = DOC_INITIATOR_USES_MAX - 1;
    answer(send_try(0));
    establish();
    assert_int_equal(initiator.newest.sequence, 1);
}

static void a_context_is_wiped_by_age(void **state)
{
    static const struct doc_initiator_context nothing;

    (void)state;
    establish();
    now_ms = DOC_INITIATOR_AGE_MAX_MS - 1;
    assert_int_equal(doc_initiator_expire(&initiator, now_ms), DOC_INITIATOR_AGE_MAX_MS);
    answer(send_try(0));
    assert_int_equal(doc_initiator_expire(&initiator, ++now_ms), UINT64_MAX);
    assert_memory_equal(&initiator.newest, &nothing, sizeof nothing);
    establish();
}

static void one_lookup_carries_the_handshake(void **state)
{
    (void)state;
    struct sent first = *send_try(1);

    assert_int_equal(send_try(0)->status, DOC_AGAIN);
    assert_false(doc_initiator_leave(&initiator, &exchanges[0]));
    assert_true(doc_initiator_leave(&initiator, &exchanges[1]));
    assert_memory_equal(send_try(0)->bytes, first.bytes, sizeof first.bytes);
}

static void retries_go_with_and_without_message_3(void **state)
{
    static const uint8_t first[] = { 3, 3, 0, 3, 0 }, second[] = { 0, 3, 0, 3, 0 };

    (void)state;
    shake_hands(send_try(0));
    for (size_t i = 0; i < sizeof first; i++) {
        assert_int_equal(send_try(0)->attempt.edhoc_message, first[i]);
        assert_int_equal(send_try(1)->attempt.edhoc_message, second[i]);
    }
    answer(send_try(0));
    assert_int_equal(send_try(1)->attempt.edhoc_message, 0);
}

static void errors_leave_a_working_context_in_use(void **state)
{
    (void)state;
    establish();
    now_ms = DOC_INITIATOR_FIRST_PAUSE_MS;
    assert_int_equal(refuse(send_try(0)), DOC_AGAIN);
    assert_int_equal(refuse(send_try(0)), DOC_UNPROTECTED);
    answer(send_try(0));

    now_ms += DOC_INITIATOR_LAST_PAUSE_MS;
    assert_int_equal(refuse(send_try(0)), DOC_AGAIN);
    shake_hands(send_try(0));
    assert_int_equal(refuse(send_try(0)), DOC_UNPROTECTED);
    answer(send_try(0));
}

static void handshakes_that_lead_nowhere_slow_down(void **state)
{
    unsigned handshakes = 0;

    (void)state;
    establish();
    for (; now_ms < 40000; now_ms += 50) {
        const struct sent *sent = send_try(0);

        handshakes += sent->attempt.edhoc_message == 1;
        refuse(sent);
    }
    /* After 0.25, 0.5, 1, 2, 4 and 8 seconds, and then every 8. */
    assert_int_equal(handshakes, 9);
}

static void short_buffers_are_refused(void **state)
{
    size_t cap = 0;

    (void)state;
    while (send_within(0, cap)->status == DOC_NO_SPACE)
        cap++;
    shake_hands(send_within(0, cap));
    for (cap = 0; send_within(0, cap)->status == DOC_NO_SPACE; cap++)
        exchanges[0].unconfirmed_tries = 1;
    exchanges[0].unconfirmed_tries = 1;
    answer(send_within(0, cap));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_context_is_renewed_by_use, set_up),
        cmocka_unit_test_setup(a_context_is_wiped_by_age, set_up),
        cmocka_unit_test_setup(one_lookup_carries_the_handshake, set_up),
        cmocka_unit_test_setup(retries_go_with_and_without_message_3, set_up),
        cmocka_unit_test_setup(errors_leave_a_working_context_in_use, set_up),
        cmocka_unit_test_setup(handshakes_that_lead_nowhere_slow_down, set_up),
        cmocka_unit_test_setup(short_buffers_are_refused, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
