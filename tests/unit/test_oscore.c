#include "tests/unit/support/support.h"

#include <string.h>

#include "src/oscore/oscore.h"
#include "src/oscore/replay.h"

static struct doc_oscore_field field_of(json_object *vector, const char *key)
{
    struct bytes bytes = json_hex(vector, key);
    struct doc_oscore_field field = { .len = (uint8_t)bytes.len };

    memcpy(field.bytes, bytes.data, bytes.len);
    return field;
}

static struct doc_oscore_context derive(json_object *vector)
{
    struct bytes secret = json_hex(vector, "master_secret");
    struct bytes salt = json_hex(vector, "master_salt");
    struct bytes id_context = json_hex(vector, "id_context");
    struct doc_oscore_params params = { secret.data,
                                        salt.data,
                                        secret.len,
                                        salt.len,
                                        field_of(vector, "sender_id"),
                                        field_of(vector, "recipient_id"),
                                        id_context.len ? id_context.data : NULL,
                                        id_context.len };
    struct doc_oscore_context context;

    assert_int_equal(doc_oscore_derive(&context, &params), DOC_OK);
    return context;
}

static void contexts_match_the_rfc(void **state)
{
    json_object *file = shared_json("vectors/oscore-rfc8613.json");
    json_object *vectors = json_object_object_get(file, "contexts");

    (void)state;
    assert_int_equal(json_object_array_length(vectors), 6);
    for (size_t i = 0; i < 6; i++) {
        json_object *vector = json_object_array_get_idx(vectors, i);
        struct doc_oscore_context c = derive(vector);

        assert_bytes(c.sender_key, sizeof c.sender_key, json_hex(vector, "sender_key"));
        assert_bytes(c.recipient_key, sizeof c.recipient_key, json_hex(vector, "recipient_key"));
        assert_bytes(c.common_iv, sizeof c.common_iv, json_hex(vector, "common_iv"));
    }
    json_object_put(file);
}

/* In these vectors Uri-Host is the only outer option. */
static void copy_options(struct doc_coap_writer *w, const struct doc_coap_message *m, bool outer)
{
    struct doc_coap_option option = { 0 };

    while (doc_coap_next_option(m, &option))
        if ((option.number == DOC_COAP_URI_HOST) == outer)
            doc_coap_put_option(w, option.number, option.value, option.len);
}

static void check_protecting(json_object *vector, const struct doc_oscore_context *context,
                             const struct doc_oscore_binding *binding, bool is_request)
{
    struct bytes plain = json_hex(vector, "unprotected");
    struct doc_oscore_field piv = field_of(vector, "partial_iv");
    const struct doc_oscore_field *own_piv = !is_request && piv.len ? &piv : NULL;
    struct doc_coap_message m;
    struct doc_coap_writer w;
    uint8_t out[100];

    assert_int_equal(doc_coap_parse(&m, plain.data, plain.len), DOC_OK);
    struct doc_coap_header header = m.header;

    header.code = is_request ? DOC_COAP_POST : DOC_COAP_CHANGED;
    doc_coap_begin(&w, out, sizeof out, &header);
    copy_options(&w, &m, true);
    if (is_request)
        doc_oscore_put_request_option(&w, context, &binding->piv);
    else
        doc_oscore_put_response_option(&w, own_piv);
    size_t inner_pos = doc_oscore_begin_inner(&w, m.header.code);

    copy_options(&w, &m, false);
    doc_coap_put_payload(&w, m.payload, m.payload_len);
    assert_int_equal(doc_oscore_seal(context, binding, own_piv, &w, inner_pos), DOC_OK);
    assert_bytes(out, w.out.len, json_hex(vector, "protected"));
}

static void check_opening(json_object *vector, const struct doc_oscore_context *context,
                          const struct doc_oscore_binding *binding, bool is_request)
{
    size_t bits = 8 * json_hex(vector, "ciphertext").len;

    /* Each bit of the ciphertext is changed in turn, and in the last round none. */
    for (size_t bit = 0; bit <= bits; bit++) {
        struct bytes wire = json_hex(vector, "protected");
        struct doc_coap_message outer;
        struct doc_coap_message inner;
        struct doc_oscore_option option;

        assert_int_equal(doc_coap_parse(&outer, wire.data, wire.len), DOC_OK);
        assert_int_equal(doc_oscore_read_option(&outer, &option), DOC_OK);
        if (bit < bits)
            outer.payload[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_int_equal(
            doc_oscore_open(context, binding, is_request ? NULL : &option.piv, &outer, &inner),
            bit < bits ? DOC_FORGED : DOC_OK);
        if (bit == bits)
            assert_bytes(outer.payload, outer.payload_len - DOC_AEAD_TAG_LEN,
                         json_hex(vector, "plaintext"));
    }
}

static void messages_match_the_rfc(void **state)
{
    json_object *file = shared_json("vectors/oscore-rfc8613.json");
    json_object *contexts = json_object_object_get(file, "contexts");
    json_object *vectors = json_object_object_get(file, "messages");

    (void)state;
    assert_int_equal(json_object_array_length(vectors), 5);
    for (size_t i = 0; i < 5; i++) {
        json_object *vector = json_object_array_get_idx(vectors, i);
        bool is_request = strcmp(json_text(vector, "kind"), "request") == 0;
        json_object *request =
            is_request ? vector : json_find_id(vectors, json_text(vector, "request"));
        struct doc_oscore_binding binding = { .kid = field_of(request, "kid") };
        struct doc_oscore_context own =
            derive(json_find_id(contexts, json_text(vector, "context")));
        struct doc_oscore_context peer =
            derive(json_find_id(contexts, json_text(vector, "peer_context")));

        doc_oscore_piv_from_sequence(&binding.piv, json_object_get_uint64(json_object_object_get(
                                                       request, "sender_sequence_number")));
        check_protecting(vector, &own, &binding, is_request);
        check_opening(vector, &peer, &binding, is_request);
    }
    json_object_put(file);
}

static void unsafe_parameters_are_refused(void **state)
{
    struct doc_oscore_params params = { .master_secret = (const uint8_t *)"secret",
                                        .master_secret_len = 6 };
    struct doc_oscore_context context;
    struct doc_oscore_field piv;

    (void)state;
    assert_int_equal(doc_oscore_derive(&context, &params), DOC_INVALID);
    params.sender_id.len = 1;
    assert_int_equal(doc_oscore_derive(&context, &params), DOC_OK);
    assert_int_equal(doc_oscore_piv_from_sequence(&piv, DOC_OSCORE_SEQUENCE_MAX), DOC_OK);
    assert_bytes(piv.bytes, piv.len, from_hex("ffffffffff"));
    assert_int_equal(doc_oscore_piv_from_sequence(&piv, DOC_OSCORE_SEQUENCE_MAX + 1),
                     DOC_KEY_EXHAUSTED);
}

static void malformed_options_are_refused(void **state)
{
    static const char *const cases[] = {
        "9101", "9180", "9706010203040506", "92100a", "93010102", "9a09000102030405060708",
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes wire = from_hex(cases[i]);
        struct doc_coap_message m;
        struct doc_oscore_option option;

        assert_int_equal(doc_coap_parse_body(&m, wire.data, wire.len), DOC_OK);
        assert_int_equal(doc_oscore_read_option(&m, &option), DOC_MALFORMED);
    }
}

static void window_agrees_with_a_full_record(void **state)
{
    static bool seen[400000];
    struct doc_replay window = { 0 };
    uint64_t highest = 2000;
    uint64_t seed = 7;

    (void)state;
    assert_false(doc_replay_accept(&window, 1));
    window.known = true;
    seen[highest] = doc_replay_accept(&window, highest);
    while (highest < sizeof seen - 2000) {
        uint32_t ahead = next_random(&seed) % 500 == 0 ? 1900 : 20;
        uint64_t n = highest - 1100 + next_random(&seed) % (1100 + ahead);
        bool want = !seen[n] && n + DOC_REPLAY_WINDOW > highest;

        assert_int_equal(doc_replay_accept(&window, n), want);
        seen[n] = true;
        highest = n > highest ? n : highest;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(contexts_match_the_rfc),
        cmocka_unit_test(messages_match_the_rfc),
        cmocka_unit_test(unsafe_parameters_are_refused),
        cmocka_unit_test(malformed_options_are_refused),
        cmocka_unit_test(window_agrees_with_a_full_record),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
