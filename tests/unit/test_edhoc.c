/* EDHOC against trace 2 of RFC 9529, and all that either end must refuse. */
#include "tests/unit/support/support.h"

#include <string.h>

#include "src/edhoc/schedule.h"
#include "src/edhoc/transport.h"

#define KEY "5820 741a13d7ba048fbb615e94386aa3b61bea5b3d8f65f32620b749bee8d278efa9"

struct party {
    struct bytes ccs, secret, random;
    struct doc_credential credential;
    struct doc_edhoc_identity identity;
    struct doc_oscore_field id;
    struct doc_edhoc after[5]; /* the session, once it has written or read that message */
};

static json_object *file;
static struct party initiator;
static struct party responder;
static struct bytes message[5];

static struct bytes trace(const char *key)
{
    return json_hex(json_object_object_get(file, "trace"), key);
}

static struct doc_span span(const struct bytes *bytes)
{
    return (struct doc_span){ bytes->data, bytes->len };
}

static void load(struct party *p, const char *ccs, const char *secret, const char *random,
                 const char *id)
{
    p->ccs = trace(ccs);
    p->secret = trace(secret);
    p->random = trace(random);
    p->id = (struct doc_oscore_field){ 1, { trace(id).data[0] } };
    p->identity = (struct doc_edhoc_identity){ &p->credential, p->secret.data };
    assert_int_equal(doc_credential_read(&p->credential, span(&p->ccs)), DOC_OK);
}

static const struct doc_credential *find(void *user, struct doc_span kid)
{
    (void)kid;
    return user;
}

static enum doc_edhoc_result write_to(struct doc_edhoc *e, int number, struct doc_writer *w)
{
    static const uint8_t refused_suite = 6;

    if (number == 1)
        return doc_edhoc_write_1(e, initiator.random.data, &initiator.id,
                                 (struct doc_span){ &refused_suite, 1 }, w);
    if (number == 2)
        return doc_edhoc_write_2(e, responder.random.data, &responder.id, &responder.identity, w);
    return number == 3 ? doc_edhoc_write_3(e, &initiator.identity, w) : doc_edhoc_write_4(e, w);
}

static enum doc_edhoc_result write_message(struct doc_edhoc *e, int number, struct bytes *out)
{
    struct doc_writer w = { out->data, DOC_EDHOC_MESSAGE_MAX, 0, false };
    enum doc_edhoc_result result = write_to(e, number, &w);

    out->len = w.len;
    assert_int_equal(w.len > 0, result == DOC_EDHOC_OK);
    return result;
}

static void assert_wiped(const struct doc_edhoc *e)
{
    static const uint8_t zeros[sizeof *e];

    assert_memory_equal(e, zeros, sizeof zeros);
}

static enum doc_edhoc_result read_message(struct doc_edhoc *e, int number, const struct bytes *in)
{
    enum doc_edhoc_result result =
        number == 1   ? doc_edhoc_read_1(e, span(in))
        : number == 2 ? doc_edhoc_read_2(e, &responder.credential, span(in))
        : number == 3 ? doc_edhoc_read_3(e, find, &initiator.credential, span(in))
                      : doc_edhoc_read_4(e, span(in));

    if (result != DOC_EDHOC_OK)
        assert_wiped(e);
    return result;
}

static struct party *writer_of(int number)
{
    return number % 2 ? &initiator : &responder;
}

static struct party *reader_of(int number)
{
    return writer_of(number + 1);
}

static void shake_hands(void)
{
    for (int n = 1; n <= 4; n++) {
        initiator.after[n] = initiator.after[n - 1];
        responder.after[n] = responder.after[n - 1];
        assert_int_equal(write_message(&writer_of(n)->after[n], n, &message[n]), DOC_EDHOC_OK);
        assert_int_equal(read_message(&reader_of(n)->after[n], n, &message[n]), DOC_EDHOC_OK);
    }
}

static void run_trace(void)
{
    if (!file)
        file = shared_json("vectors/edhoc-rfc9529.json");
    load(&initiator, "CRED_I_cbor", "SK_I", "X", "C_I");
    load(&responder, "CRED_R_cbor", "SK_R", "Y", "C_R");
    shake_hands();
}

/* What the reader of a message makes of these bytes in its place. */
static enum doc_edhoc_result read_instead(int number, struct bytes bytes)
{
    struct doc_edhoc e = reader_of(number)->after[number - 1];

    return read_message(&e, number, &bytes);
}

static void assert_exports_trace(struct doc_edhoc e, const struct party *own,
                                 const struct party *peer)
{
    struct bytes secret = trace("OSCORE_Master_Secret");
    struct bytes salt = trace("OSCORE_Master_Salt");
    const struct doc_oscore_params params = { secret.data, salt.data, secret.len, salt.len,
                                              peer->id,    own->id,   NULL,       0 };
    struct doc_oscore_context want;
    struct doc_oscore_context got;

    assert_int_equal(doc_oscore_derive(&want, &params), DOC_OK);
    assert_int_equal(doc_edhoc_export(&e, &got), DOC_EDHOC_OK);
    assert_memory_equal(&got, &want, sizeof want);
    assert_wiped(&e);
    assert_int_equal(doc_edhoc_export(&e, &got), DOC_EDHOC_OUT_OF_TURN);
}

static void trace_matches(void **state)
{
    static const char *const names[] = { "", "message_1", "message_2", "message_3", "message_4" };

    (void)state;
    run_trace();
    for (int n = 1; n <= 4; n++)
        assert_bytes(message[n].data, message[n].len, trace(names[n]));
    for (int n = 3; n <= 4; n++) {
        assert_exports_trace(initiator.after[n], &initiator, &responder);
        assert_exports_trace(responder.after[n], &responder, &initiator);
    }
}

static void another_suite_is_answered_with_ours(void **state)
{
    struct bytes out;
    struct doc_writer w = { out.data, DOC_EDHOC_MESSAGE_MAX, 0, false };
    struct doc_edhoc e;

    (void)state;
    run_trace();
    json_object *attempt = json_object_object_get(file, "rejected_first_attempt");
    doc_edhoc_put_error(&w, read_instead(1, json_hex(attempt, "message_1")));
    assert_bytes(out.data, w.len, json_hex(attempt, "error"));

    w.len = 0;
    assert_int_equal(doc_edhoc_write_1(&e, json_hex(attempt, "X").data,
                                       &(struct doc_oscore_field){ 1, { 0x0e } },
                                       (struct doc_span){ NULL, 0 }, &w),
                     DOC_EDHOC_OK);
    assert_bytes(out.data, w.len, from_hex("03 02" KEY "0e"));
}

static void first_messages_are_checked(void **state)
{
    static const struct {
        const char *message;
        enum doc_edhoc_result want;
    } cases[] = {
        { "03 02" KEY "40", DOC_EDHOC_OK },
        { "03 83 37 06 02" KEY "0e", DOC_EDHOC_OK },
        { "03 02" KEY "0e 00 0040 1864 41e9", DOC_EDHOC_OK },
        { "03 02" KEY "0e 00 20 4100", DOC_EDHOC_CRITICAL_EAD },
        { "03 02" KEY "0e 4100", DOC_EDHOC_MALFORMED },
        { "00 02" KEY "0e", DOC_EDHOC_WRONG_METHOD },
        { "03 82 02 1818" KEY "0e", DOC_EDHOC_WRONG_SUITE },
        { "03 82 02 02" KEY "0e", DOC_EDHOC_WRONG_SUITE },
        { "03 02" KEY "48 0102030405060708", DOC_EDHOC_MALFORMED },
        { "03 02 4100 0e", DOC_EDHOC_MALFORMED },
        { "03 9affffffff", DOC_EDHOC_MALFORMED },
        /* RFC 9529 section 4 */
        { "84 03 02" KEY "0e", DOC_EDHOC_MALFORMED },
        { "03 02" KEY "41 0e", DOC_EDHOC_MALFORMED },
        { "03 81 02" KEY "0e", DOC_EDHOC_MALFORMED },
        { "190003 02" KEY "0e", DOC_EDHOC_MALFORMED },
        { "03 9f0602ff" KEY "0e", DOC_EDHOC_MALFORMED },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        if (read_instead(1, from_hex(cases[i].message)) != cases[i].want)
            fail_msg("%s", cases[i].message);
}

/* Nothing protects message_1 as it travels: a change may show only in message_2. */
static bool is_accepted(int number, const struct bytes *bytes)
{
    struct doc_edhoc e = reader_of(number)->after[number - 1];
    struct bytes reply;

    if (read_message(&e, number, bytes) != DOC_EDHOC_OK)
        return false;
    return number > 1 ||
           (write_message(&e, 2, &reply) == DOC_EDHOC_OK && read_instead(2, reply) == DOC_EDHOC_OK);
}

static void every_changed_bit_and_length_is_refused(void **state)
{
    (void)state;
    run_trace();
    for (int n = 1; n <= 4; n++) {
        struct bytes changed = message[n];

        assert_true(is_accepted(n, &changed));
        for (size_t bit = 0; bit < 8 * changed.len; bit++) {
            changed.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
            if (is_accepted(n, &changed))
                fail_msg("message_%d, bit %zu", n, bit);
            changed.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
        }
        changed.data[message[n].len] = 0;
        for (changed.len = 0; changed.len <= message[n].len + 1; changed.len++)
            assert_int_equal(is_accepted(n, &changed), changed.len == message[n].len);
    }
}

/* A message_2 from a responder with the right key that sends any ID_CRED_R and EAD_2. */
static struct bytes second_message_with(struct doc_oscore_field id, const char *id_cred,
                                        const char *ead_hex)
{
    struct doc_edhoc e = responder.after[1];
    struct bytes ead = from_hex(ead_hex);
    struct bytes named = from_hex(id_cred);
    struct bytes out = from_hex("5800");
    uint8_t *key = out.data + 2;
    struct doc_writer w = { key + DOC_CURVE_LEN, UINT8_MAX - DOC_CURVE_LEN, 0, false };
    uint8_t keystream[UINT8_MAX];

    doc_edhoc_make_ephemeral(&e, responder.random.data, key);
    doc_edhoc_mix_ephemerals(&e, key);
    doc_edhoc_derive(&e, DOC_EDHOC_KEYSTREAM_2, keystream,
                     2 + named.len + DOC_EDHOC_MAC_LEN + ead.len);
    doc_edhoc_mix_static(&e, DOC_EDHOC_SALT_3E2M, responder.secret.data, e.peer_ephemeral);
    doc_writer_u8(&w, id.bytes[0]);
    doc_writer_bytes(&w, named.data, named.len);
    doc_writer_u8(&w, 0x40 + DOC_EDHOC_MAC_LEN);
    doc_edhoc_mac(&e, &id, &responder.credential, span(&ead),
                  doc_writer_reserve(&w, DOC_EDHOC_MAC_LEN));
    doc_writer_bytes(&w, ead.data, ead.len);
    for (size_t i = 0; i < w.len; i++)
        w.buf[i] ^= keystream[i];
    out.data[1] = (uint8_t)(DOC_CURVE_LEN + w.len);
    out.len = 2U + out.data[1];
    return out;
}

static void plaintexts_are_checked(void **state)
{
    static const struct {
        const char *id_cred, *ead;
        enum doc_edhoc_result want;
    } cases[] = {
        { "32", "00 5820 0000000000000000000000000000000000000000000000000000000000000000",
          DOC_EDHOC_OK },
        { "32", "24", DOC_EDHOC_CRITICAL_EAD },
        { "32", "f5", DOC_EDHOC_MALFORMED },
        { "4132", "", DOC_EDHOC_MALFORMED },
        { "a1044132", "", DOC_EDHOC_NOT_BY_KID },
        { "33", "", DOC_EDHOC_UNKNOWN_KEY },
    };
    struct bytes too_long = from_hex("590121");

    (void)state;
    run_trace();
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_int_equal(
            read_instead(2, second_message_with(responder.id, cases[i].id_cred, cases[i].ead)),
            cases[i].want);
    assert_int_equal(read_instead(2, second_message_with(initiator.id, "32", "")),
                     DOC_EDHOC_EQUAL_IDS);
    too_long.len += DOC_CURVE_LEN + DOC_EDHOC_PLAINTEXT_MAX + 1;
    for (int n = 2; n <= 4; n++)
        assert_int_equal(read_instead(n, too_long), DOC_EDHOC_MALFORMED);
}

static void strangers_and_impostors_are_refused(void **state)
{
    (void)state;
    run_trace();
    struct doc_edhoc e = responder.after[2];
    assert_int_equal(doc_edhoc_read_3(&e, find, NULL, span(&message[3])), DOC_EDHOC_UNKNOWN_KEY);

    for (int n = 2; n <= 3; n++) {
        struct bytes forged;

        e = writer_of(n)->after[n - 1];
        writer_of(n)->secret.data[5] ^= 1;
        assert_int_equal(write_message(&e, n, &forged), DOC_EDHOC_OK);
        assert_int_equal(read_instead(n, forged), DOC_EDHOC_FORGED);
    }
}

static void steps_keep_their_order(void **state)
{
    struct doc_oscore_context context;
    struct bytes out;

    (void)state;
    run_trace();
    for (int n = 2; n <= 4; n++) {
        struct doc_edhoc wrote = writer_of(n)->after[n];
        struct doc_edhoc read = reader_of(n)->after[n];

        assert_int_equal(write_message(&wrote, n, &out), DOC_EDHOC_OUT_OF_TURN);
        assert_int_equal(read_message(&read, n, &message[n]), DOC_EDHOC_OUT_OF_TURN);
    }
    for (int n = 0; n < 3; n++) {
        assert_int_equal(doc_edhoc_export(&initiator.after[n], &context), DOC_EDHOC_OUT_OF_TURN);
        assert_int_equal(doc_edhoc_export(&responder.after[n], &context), DOC_EDHOC_OUT_OF_TURN);
    }
}

static void failed_writes_leave_nothing(void **state)
{
    static const uint8_t zeros[DOC_EDHOC_MESSAGE_MAX];

    (void)state;
    run_trace();
    for (int n = 1; n <= 4; n++) {
        uint8_t out[DOC_EDHOC_MESSAGE_MAX] = { 0 };
        struct doc_writer w = { out, message[n].len - 1, 0, false };
        struct doc_edhoc e = writer_of(n)->after[n - 1];

        assert_int_equal(write_to(&e, n, &w), DOC_EDHOC_FAILED);
        assert_memory_equal(out, zeros, sizeof out);
        assert_wiped(&e);
    }
    responder.id = initiator.id;
    assert_int_equal(write_message(&responder.after[1], 2, &message[2]), DOC_EDHOC_EQUAL_IDS);
    memset(initiator.random.data, 0xff, DOC_CURVE_LEN);
    assert_int_equal(write_message(&initiator.after[0], 1, &message[1]), DOC_EDHOC_FAILED);
}

static void longest_ids_fit(void **state)
{
    (void)state;
    run_trace();
    for (int n = 1; n <= 2; n++) {
        struct party *p = writer_of(n);
        struct doc_writer w = { p->ccs.data, sizeof p->ccs.data, 0, false };

        p->id.len = DOC_OSCORE_ID_MAX;
        doc_credential_put_for_agreement(
            &w, &p->credential.key, (struct doc_span){ p->random.data, DOC_CREDENTIAL_KID_MAX });
        p->ccs.len = w.len;
        assert_int_equal(doc_credential_read(&p->credential, span(&p->ccs)), DOC_OK);
    }
    shake_hands();
}

static void errors_read_back(void **state)
{
    struct doc_edhoc_error error;

    (void)state;
    for (int i = DOC_EDHOC_MALFORMED; i <= DOC_EDHOC_FAILED; i++) {
        const char *text = doc_edhoc_result_text((enum doc_edhoc_result)i);
        uint8_t out[DOC_EDHOC_MESSAGE_MAX];
        struct doc_writer w = { out, sizeof out, 0, false };

        doc_edhoc_put_error(&w, (enum doc_edhoc_result)i);
        assert_true(doc_edhoc_read_error((struct doc_span){ out, w.len }, &error));
        if (i == DOC_EDHOC_WRONG_SUITE)
            assert_int_equal(error.code, DOC_EDHOC_ERROR_SUITE);
        else
            assert_true(error.text.len == strlen(text) &&
                        memcmp(error.text.bytes, text, error.text.len) == 0);
        assert_false(doc_edhoc_read_error((struct doc_span){ out, w.len - 1 }, &error));
    }
    assert_false(doc_edhoc_read_error((struct doc_span){ (const uint8_t *)"\x41x", 2 }, &error));
}

static struct doc_coap_message parse(struct bytes *datagram)
{
    struct doc_coap_message m;

    assert_int_equal(doc_coap_parse(&m, datagram->data, datagram->len), DOC_OK);
    return m;
}

#define THIRD "52d5535f3147e85f1cfacd9e78abf9e0a81bbf"
#define CIPHERTEXT "612f1092f1776f1c1668b3825e"

/* The example of RFC 9668 section 3.4, and one with an option on either side of EDHOC's. */
static void message_3_joins_a_request(void **state)
{
    static const char *const cases[][2] = {
        { "44025d1f00003974 93090001 ff" CIPHERTEXT,
          "44025d1f00003974 93090001 c0 ff" THIRD CIPHERTEXT },
        { "40025d1f 93090001 d411636f6170 ff" CIPHERTEXT,
          "40025d1f 93090001 c0 d405636f6170 ff" THIRD CIPHERTEXT },
    };
    struct bytes third = from_hex(THIRD);

    (void)state;
    for (size_t i = 0; i < 2; i++) {
        struct bytes plain = from_hex(cases[i][0]);
        struct doc_coap_message m = parse(&plain);
        struct bytes out;
        struct doc_span found;

        assert_int_equal(doc_edhoc_split(&m, &found), DOC_AGAIN);
        assert_int_equal(doc_edhoc_combine(&m, span(&third), out.data, plain.len, &out.len),
                         DOC_NO_SPACE);
        assert_int_equal(doc_edhoc_combine(&m, span(&third), out.data, 100, &out.len), DOC_OK);
        assert_bytes(out.data, out.len, from_hex(cases[i][1]));
        m = parse(&out);
        assert_int_equal(doc_edhoc_split(&m, &found), DOC_OK);
        assert_bytes(found.bytes, found.len, third);
        assert_bytes(m.payload, m.payload_len, from_hex(CIPHERTEXT));
    }
}

static void broken_combined_requests_are_refused(void **state)
{
    static const char *const cases[] = { "40025d1f d008 ff" THIRD CIPHERTEXT,
                                         "40025d1f 93090001 c0 ff" THIRD, "40025d1f 93090001 c0",
                                         "40025d1f 93090001 c0 ff 52" CIPHERTEXT };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes datagram = from_hex(cases[i]);
        struct doc_coap_message m = parse(&datagram);
        struct doc_span found;

        assert_int_equal(doc_edhoc_split(&m, &found), DOC_MALFORMED);
    }
}

static void prefixes_name_the_session(void **state)
{
    const struct doc_oscore_field id = { 1, { 0x18 } };
    uint8_t payload[8];
    struct doc_edhoc_request request;

    (void)state;
    for (int later = 0; later <= 1; later++) {
        struct doc_writer w = { payload, sizeof payload, 0, false };

        doc_edhoc_put_prefix(&w, later ? &id : NULL);
        assert_bytes(payload, w.len, from_hex(later ? "4118" : "f5"));
        struct doc_coap_message m = { .payload = payload, .payload_len = w.len };
        assert_int_equal(doc_edhoc_read_request(&m, &request), DOC_MALFORMED);
        payload[m.payload_len++] = 3;
        assert_int_equal(doc_edhoc_read_request(&m, &request), DOC_OK);
        assert_int_equal(request.is_first, !later);
        assert_int_equal(doc_oscore_field_equal(&request.own_id, &id), later);
        assert_bytes(request.message.bytes, request.message.len, from_hex("03"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(trace_matches),
        cmocka_unit_test(another_suite_is_answered_with_ours),
        cmocka_unit_test(first_messages_are_checked),
        cmocka_unit_test(every_changed_bit_and_length_is_refused),
        cmocka_unit_test(plaintexts_are_checked),
        cmocka_unit_test(strangers_and_impostors_are_refused),
        cmocka_unit_test(steps_keep_their_order),
        cmocka_unit_test(failed_writes_leave_nothing),
        cmocka_unit_test(longest_ids_fit),
        cmocka_unit_test(errors_read_back),
        cmocka_unit_test(message_3_joins_a_request),
        cmocka_unit_test(broken_combined_requests_are_refused),
        cmocka_unit_test(prefixes_name_the_session),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    json_object_put(file);
    return failures;
}
