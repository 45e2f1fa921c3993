/* The device client with an EDHOC key. */
#include "tests/unit/support/device.h"

#include <string.h>

#include "src/edhoc/transport.h"

static struct party {
    uint8_t secret[DOC_CURVE_LEN], ccs[DOC_CREDENTIAL_MAX];
    struct doc_credential credential;
} sensor, gateway;

static struct device d;
static struct doc_edhoc_key key;
static struct doc_edhoc_state memory;

static struct doc_bytes make_party(struct party *p, uint8_t number)
{
    struct doc_writer w = { p->ccs, sizeof p->ccs, 0, false };
    struct doc_public_key public_key;

    memset(p->secret, number, sizeof p->secret);
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, p->secret, &public_key), DOC_OK);
    doc_credential_put_for_agreement(&w, &public_key, (struct doc_span){ &number, 1 });
    assert_int_equal(doc_credential_read(&p->credential, (struct doc_span){ w.buf, w.len }),
                     DOC_OK);
    return (struct doc_bytes){ w.buf, w.len };
}

static int set_up(void **state)
{
    (void)state;
    key = (struct doc_edhoc_key){ { sensor.secret, DOC_CURVE_LEN },
                                  make_party(&sensor, 1),
                                  make_party(&gateway, 2) };
    device_set_up(&d);
    d.config.key = NULL;
    d.config.edhoc_key = &key;
    d.config.edhoc_state = &memory;
    device_boot(&d);
    return 0;
}

static const struct doc_credential *find_sensor(void *user, struct doc_span kid)
{
    (void)user;
    (void)kid;
    return &sensor.credential;
}

static struct doc_coap_message parse(struct bytes *datagram)
{
    struct doc_coap_message m;

    assert_int_equal(doc_coap_parse(&m, datagram->data, datagram->len), DOC_OK);
    return m;
}

static struct bytes reply_to(struct doc_coap_header header, uint8_t code, const struct bytes *echo,
                             const struct doc_writer *payload)
{
    struct doc_coap_writer w;
    struct bytes out;

    header.type = DOC_COAP_ACK;
    header.code = code;
    doc_coap_begin(&w, out.data, sizeof out.data, &header);
    if (echo)
        doc_coap_put_option(&w, DOC_COAP_ECHO, echo->data, echo->len);
    if (payload)
        doc_coap_put_payload(&w, payload->buf, payload->len);
    out.len = w.out.len;
    return out;
}

static struct bytes answer_message_1(struct doc_edhoc *e, struct bytes datagram)
{
    static const uint8_t random[DOC_CURVE_LEN] = { 3 };
    struct doc_edhoc_identity own = { &gateway.credential, gateway.secret };
    uint8_t message_2[DOC_EDHOC_MESSAGE_MAX];
    struct doc_writer w = { message_2, sizeof message_2, 0, false };
    struct doc_coap_message m = parse(&datagram);
    struct doc_edhoc_request request;

    assert_int_equal(doc_edhoc_read_request(&m, &request), DOC_OK);
    assert_int_equal(doc_edhoc_read_1(e, request.message), DOC_EDHOC_OK);
    assert_int_equal(doc_edhoc_write_2(e, random, &(struct doc_oscore_field){ 1, { 9 } }, &own, &w),
                     DOC_EDHOC_OK);
    return reply_to(m.header, DOC_COAP_CHANGED, NULL, &w);
}

/* The first request of a context carries message_3; pass NULL for the others. */
static void serve_request(struct doc_edhoc *e)
{
    struct device_request request = { .opened = device_poll(&d) };
    struct doc_oscore_option option;
    struct doc_span message_3;

    request.outer = parse(&request.opened);
    assert_int_equal(doc_edhoc_split(&request.outer, &message_3), e ? DOC_OK : DOC_AGAIN);
    if (e) {
        assert_int_equal(doc_edhoc_read_3(e, find_sensor, NULL, message_3), DOC_EDHOC_OK);
        assert_int_equal(doc_edhoc_export(e, &d.server), DOC_EDHOC_OK);
    }
    assert_int_equal(doc_oscore_read_option(&request.outer, &option), DOC_OK);
    request.binding = (struct doc_oscore_binding){ option.kid, option.piv };
    assert_int_equal(
        doc_oscore_open(&d.server, &request.binding, NULL, &request.outer, &request.inner), DOC_OK);
    assert_int_equal(device_receive(&d, device_respond(&d, &request, (struct device_reply){ 0 })),
                     DOC_OK);
}

static void lookups_share_one_handshake(void **state)
{
    struct doc_lookup second;
    uint8_t buffer[512];
    struct doc_edhoc e;

    (void)state;
    device_start(&d, "a.org");
    assert_int_equal(
        doc_lookup_start(&d.client, &second, d.now_ms, "b.org", DOC_TYPE_A, buffer, sizeof buffer),
        DOC_OK);
    struct bytes message_1 = device_poll(&d);

    assert_int_equal(device_poll(&d).len, 0);
    assert_int_equal(device_receive(&d, answer_message_1(&e, message_1)), DOC_OK);
    serve_request(&e);
    serve_request(NULL);
    assert_int_equal(device_result(&d), DOC_OK);
    assert_int_equal(doc_lookup_result(&second, &d.answer), DOC_OK);
}

static void a_changed_message_2_is_ignored(void **state)
{
    struct doc_edhoc e;

    (void)state;
    device_start(&d, "a.org");
    struct bytes message_2 = answer_message_1(&e, device_poll(&d));

    message_2.data[message_2.len - 1] ^= 1;
    assert_int_equal(device_receive(&d, message_2), DOC_FORGED);
    assert_int_equal(device_receive(&d, message_2), DOC_REPLAYED);
    assert_int_equal(device_result(&d), DOC_AGAIN);
}

static void message_1_is_repeated_with_an_echo_only_twice(void **state)
{
    struct bytes echo = from_hex("99");

    (void)state;
    d.config.origin_host = "gateway";
    d.config.origin_port = 1234;
    device_boot(&d);
    device_start(&d, "a.org");
    for (int echoes = 0; echoes <= 2; echoes++) {
        struct bytes datagram = device_poll(&d);
        struct doc_coap_message m = parse(&datagram);
        struct doc_coap_option option;

        assert_true(doc_coap_find(&m, DOC_COAP_URI_PORT, &option));
        assert_int_equal(doc_coap_find(&m, DOC_COAP_ECHO, &option), echoes > 0);
        assert_int_equal(device_receive(&d, reply_to(m.header, DOC_COAP_UNAUTHORIZED, &echo, NULL)),
                         echoes < 2 ? DOC_OK : DOC_UNPROTECTED);
    }
}

static void an_unfit_key_is_refused(void **state)
{
    const struct doc_edhoc_key good = key;
    const struct doc_edhoc_key unfit[] = {
        { { sensor.secret, DOC_CURVE_LEN - 1 }, good.credential, good.gateway_credential },
        { { gateway.secret, DOC_CURVE_LEN }, good.credential, good.gateway_credential },
        { good.private_key, { NULL, 0 }, good.gateway_credential },
        { good.private_key, good.credential, { gateway.ccs, 10 } },
    };

    (void)state;
    for (size_t i = 0; i < sizeof unfit / sizeof unfit[0]; i++) {
        key = unfit[i];
        assert_int_equal(doc_client_init(&d.client, &d.config), DOC_INVALID);
    }
    key = good;
    d.config.edhoc_state = NULL;
    assert_int_equal(doc_client_init(&d.client, &d.config), DOC_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(lookups_share_one_handshake, set_up),
        cmocka_unit_test_setup(a_changed_message_2_is_ignored, set_up),
        cmocka_unit_test_setup(message_1_is_repeated_with_an_echo_only_twice, set_up),
        cmocka_unit_test_setup(an_unfit_key_is_refused, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
