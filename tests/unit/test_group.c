/* Cacheable OSCORE against the draft's vectors, and all that either end must refuse. */
#include "tests/unit/support/support.h"

#include <string.h>

#include "src/group/object.h"

/* The header of the vectors' messages, and how many bytes it and a response's Max-Age take. */
static const struct doc_coap_header header = {
    DOC_COAP_CON, DOC_COAP_POST, 0x9483, 8, { 0xf0, 0xae, 0xef, 0x1c, 0x79, 0x68, 0x12, 0xa0 }
};
enum { HEADER_LEN = 12, MAX_AGE_POS = HEADER_LEN + 4, MAX_AGE_LEN = 3 };

static json_object *file;
static struct bytes master_secret, master_salt, group_id, server_ccs, manager_ccs, server_secret;
static struct doc_group_params params;
static struct doc_group client;
static struct doc_group server;

static struct bytes vector(const char *part, const char *key)
{
    return json_hex(json_object_object_get(file, part), key);
}

static struct doc_span keep(struct bytes *place, const char *key)
{
    *place = vector("setup", key);
    return (struct doc_span){ place->data, place->len };
}

static void load_client(void)
{
    if (!file)
        file = shared_json("vectors/cacheable-oscore.json");
    params = (struct doc_group_params){
        .master_secret = keep(&master_secret, "master_secret"),
        .master_salt = keep(&master_salt, "master_salt"),
        .group_id = keep(&group_id, "id_context"),
        .client_id = { 1, { vector("setup", "deterministic_client_sender_id").data[0] } },
        .server_id = { 1, { vector("setup", "server_sender_id").data[0] } },
        .server_credential = keep(&server_ccs, "server_authentication_credential"),
        .manager_credential = keep(&manager_ccs, "group_manager_authentication_credential"),
    };
    keep(&server_secret, "server_private_key");
    assert_int_equal(doc_group_derive(&client, &params), DOC_OK);
}

static void derive_both(void)
{
    params.server_secret = NULL;
    assert_int_equal(doc_group_derive(&client, &params), DOC_OK);
    params.server_secret = server_secret.data;
    assert_int_equal(doc_group_derive(&server, &params), DOC_OK);
}

/* The vectors' group; on P-256, with the server's secret taken for a key on that curve. */
static void load(enum doc_curve curve)
{
    struct doc_writer w = { server_ccs.data, sizeof server_ccs.data, 0, false };
    struct doc_public_key key;

    load_client();
    enum doc_status status = doc_curve_public_key(curve, server_secret.data, &key);
    if (curve == DOC_CURVE_ED25519 && status == DOC_UNSUPPORTED)
        skip();
    if (curve == DOC_CURVE_P256) {
        doc_credential_put_for_signing(&w, &key);
        params.server_credential.len = w.len;
    }
    derive_both();
}

static struct doc_coap_writer start_request(struct bytes *out, uint8_t code, const char *path)
{
    struct doc_coap_writer w;

    doc_coap_begin(&w, out->data, sizeof out->data, &header);
    doc_group_put_request_option(&w, &client);
    doc_group_begin_request(&w, code);
    doc_coap_put_option(&w, DOC_COAP_URI_PATH, path, strlen(path));
    return w;
}

static struct bytes request(const char *path, struct doc_group_binding *binding)
{
    struct bytes out;
    struct doc_coap_writer w = start_request(&out, DOC_COAP_GET, path);

    assert_int_equal(doc_group_seal_request(&client, &w, binding), DOC_OK);
    out.len = w.out.len;
    return out;
}

static struct doc_coap_writer start_response(struct bytes *out, const struct doc_group *group,
                                             uint32_t outer_age, uint32_t inner_age)
{
    struct doc_coap_header ack = header;
    struct doc_coap_writer w;

    ack.type = DOC_COAP_ACK;
    doc_coap_begin(&w, out->data, sizeof out->data, &ack);
    doc_group_begin_response(&w, group, &(struct doc_oscore_field){ 1, { 0 } }, outer_age,
                             DOC_COAP_CONTENT);
    doc_coap_put_uint(&w, DOC_COAP_MAX_AGE, inner_age);
    doc_coap_put_payload(&w, ". ID: 42", 8);
    return w;
}

static struct bytes response(const struct doc_group *group, const struct doc_group_binding *binding,
                             uint32_t outer_age, uint32_t inner_age)
{
    struct bytes out;
    struct doc_coap_writer w = start_response(&out, group, outer_age, inner_age);

    assert_int_equal(doc_group_seal_response(group, binding, &w), DOC_OK);
    out.len = w.out.len;
    return out;
}

static struct bytes received;
static struct doc_coap_message outer;
static struct doc_coap_message inner;

static enum doc_status open_request(struct bytes datagram, struct doc_group_binding *binding)
{
    received = datagram;
    enum doc_status status = doc_coap_parse(&outer, received.data, received.len);

    /* Opening a request takes no secret. */
    return status == DOC_OK ? doc_group_open_request(&client, &outer, &inner, binding) : status;
}

static enum doc_status open_response(struct bytes datagram, const struct doc_group_binding *binding)
{
    received = datagram;
    enum doc_status status = doc_coap_parse(&outer, received.data, received.len);

    return status == DOC_OK ? doc_group_open_response(&client, binding, &outer, &inner) : status;
}

static void request_vector_matches(void **state)
{
    struct doc_group_binding sent;
    struct doc_group_binding opened;
    struct doc_oscore_option option;

    (void)state;
    load_client();
    struct bytes datagram = request("helloWorld", &sent);
    assert_bytes(datagram.data, datagram.len, vector("request", "protected"));
    assert_int_equal(open_request(datagram, &opened), DOC_OK);
    assert_bytes(opened.hash, sizeof opened.hash, vector("request", "request_hash_value"));
    assert_bytes(inner.options - 1, 1 + inner.options_len, vector("request", "plaintext"));
    assert_bytes(client.signature_key, DOC_AEAD_KEY_LEN,
                 vector("response", "signature_encryption_key"));

    assert_int_equal(doc_oscore_read_option(&outer, &option), DOC_OK);
    assert_true(doc_group_is_addressed(&client, &option));
    option.kid_context = NULL;
    assert_false(doc_group_is_addressed(&client, &option));
}

static void response_vector_matches(void **state)
{
    struct doc_group_binding binding;

    (void)state;
    load(DOC_CURVE_ED25519);
    request("helloWorld", &binding);
    struct bytes datagram = response(&server, &binding, 3600, 3600);
    assert_bytes(datagram.data, datagram.len, vector("response", "protected"));
    assert_int_equal(open_response(datagram, &binding), DOC_OK);
    assert_int_equal(inner.header.code, DOC_COAP_CONTENT);
    assert_bytes(inner.payload, inner.payload_len, from_hex("2e2049443a203432"));
}

static struct bytes flipped(struct bytes datagram, size_t bit)
{
    datagram.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
    return datagram;
}

static void every_changed_bit_of_a_request_is_refused(void **state)
{
    struct doc_group_binding binding;

    (void)state;
    load_client();
    struct bytes datagram = request("helloWorld", &binding);
    for (size_t bit = 8 * HEADER_LEN; bit < 8 * datagram.len; bit++)
        if (open_request(flipped(datagram, bit), &binding) == DOC_OK)
            fail_msg("bit %zu", bit);
    while (datagram.len-- > 0)
        assert_int_not_equal(open_request(datagram, &binding), DOC_OK);
}

/* The outer Max-Age is the proxy's to change, so it is taken out first. */
static void check_every_bit_of_a_response(enum doc_curve curve)
{
    struct doc_group_binding binding;

    load(curve);
    request("helloWorld", &binding);
    struct bytes datagram = response(&server, &binding, 3600, 3600);
    datagram.len -= MAX_AGE_LEN;
    memmove(datagram.data + MAX_AGE_POS, datagram.data + MAX_AGE_POS + MAX_AGE_LEN,
            datagram.len - MAX_AGE_POS);
    assert_int_equal(open_response(datagram, &binding), DOC_OK);
    for (size_t bit = 8 * HEADER_LEN; bit < 8 * datagram.len; bit++)
        if (open_response(flipped(datagram, bit), &binding) == DOC_OK)
            fail_msg("bit %zu", bit);
    while (datagram.len-- > 0)
        assert_int_not_equal(open_response(datagram, &binding), DOC_OK);
}

static void every_changed_bit_under_eddsa_is_refused(void **state)
{
    (void)state;
    check_every_bit_of_a_response(DOC_CURVE_ED25519);
}

static void every_changed_bit_under_ecdsa_is_refused(void **state)
{
    (void)state;
    check_every_bit_of_a_response(DOC_CURVE_P256);
}

static void only_the_server_can_answer(void **state)
{
    const uint8_t member_secret[DOC_CURVE_LEN] = { 1 };
    struct doc_group_binding binding;

    (void)state;
    load(DOC_CURVE_P256);
    request("a", &binding);
    struct doc_group member = client;
    member.server_secret = member_secret;
    assert_int_equal(open_response(response(&member, &binding, 9, 9), &binding), DOC_FORGED);
    member.keys.recipient_id.bytes[0]++;
    assert_int_equal(open_response(response(&member, &binding, 9, 9), &binding), DOC_MISMATCH);
    assert_int_equal(open_response(from_hex("60450000 90 ff 000102030405060708"), &binding),
                     DOC_MISMATCH);
    assert_int_equal(open_response(from_hex("60450000 91e0 ff 00"), &binding), DOC_FORGED);
    assert_int_equal(open_response(from_hex("60450000 ff 00"), &binding), DOC_UNPROTECTED);
}

/* As a proxy may add it. */
static struct bytes with_hash(struct bytes datagram, const struct doc_group_binding *binding)
{
    struct doc_coap_option option = { 0 };
    struct doc_coap_message m;
    struct doc_coap_writer w;
    struct bytes out;

    assert_int_equal(doc_coap_parse(&m, datagram.data, datagram.len), DOC_OK);
    doc_coap_begin(&w, out.data, sizeof out.data, &m.header);
    while (doc_coap_next_option(&m, &option))
        doc_coap_put_option(&w, option.number, option.value, option.len);
    doc_coap_put_option(&w, DOC_COAP_REQUEST_HASH, binding->hash, sizeof binding->hash);
    doc_coap_put_payload(&w, m.payload, m.payload_len);
    out.len = w.out.len;
    return out;
}

static void a_response_fits_one_request(void **state)
{
    struct doc_group_binding first;
    struct doc_group_binding second;

    (void)state;
    load(DOC_CURVE_P256);
    request("a", &first);
    request("b", &second);
    struct bytes datagram = response(&server, &first, 9, 9);
    assert_int_equal(open_response(datagram, &second), DOC_FORGED);
    assert_int_equal(open_response(with_hash(datagram, &first), &first), DOC_OK);
    assert_int_equal(open_response(with_hash(datagram, &second), &first), DOC_MISMATCH);
}

/* What a member can send who skips the client's checks; with NULL the hash is the true one. */
static struct bytes crafted_request(uint8_t code, const uint8_t *claimed)
{
    const struct doc_span secret = { client.keys.sender_key, DOC_AEAD_KEY_LEN };
    struct bytes out;
    struct doc_coap_writer w = start_request(&out, code, "b");
    struct doc_group_object o;
    uint8_t key[DOC_AEAD_KEY_LEN];

    assert_int_equal(doc_group_object_finish(&o, &client, NULL, &w, &outer), DOC_OK);
    uint8_t *hash = o.text - 1 - DOC_HASH_LEN;
    const struct doc_span parts[] = { secret, o.external_aad, { o.text, o.text_len } };
    assert_int_equal(doc_crypto_hash(parts, 3, hash), DOC_OK);
    if (claimed)
        memcpy(hash, claimed, DOC_HASH_LEN);
    assert_int_equal(doc_group_kdf(&client, secret, (struct doc_span){ hash, DOC_HASH_LEN },
                                   &client.keys.sender_id, "Key", key),
                     DOC_OK);
    assert_int_equal(doc_group_object_seal(&o, key), DOC_OK);
    out.len = w.out.len;
    return out;
}

static void requests_must_be_safe_and_hashed_truly(void **state)
{
    struct doc_group_binding other;
    struct doc_group_binding binding;
    struct bytes out;

    (void)state;
    load_client();
    request("a", &other);
    assert_int_equal(open_request(crafted_request(DOC_COAP_FETCH, NULL), &binding), DOC_OK);
    assert_int_equal(open_request(crafted_request(DOC_COAP_POST, NULL), &binding), DOC_REFUSED);
    assert_int_equal(open_request(crafted_request(DOC_COAP_GET, other.hash), &binding), DOC_FORGED);
    struct doc_coap_writer w = start_request(&out, DOC_COAP_POST, "a");
    assert_int_equal(doc_group_seal_request(&client, &w, &binding), DOC_INVALID);
}

static void a_proxy_can_only_shorten_max_age(void **state)
{
    static const uint32_t cases[][3] = {
        { 300, 300, 300 }, { 7, 300, 7 }, { 9999, 300, 300 }, { 0, 0, 0 }, { 9999, 0, 1 }
    };
    struct doc_group_binding binding;

    (void)state;
    load(DOC_CURVE_P256);
    request("a", &binding);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes datagram =
            response(&server, &binding, cases[i][0], doc_group_inner_max_age(cases[i][1]));

        assert_int_equal(open_response(datagram, &binding), DOC_OK);
        assert_int_equal(doc_group_max_age(&outer, &inner), cases[i][2]);
    }
}

static void sealing_checks_its_input(void **state)
{
    const struct doc_group_binding binding = { { 0 } };
    struct bytes out;

    (void)state;
    load(DOC_CURVE_P256);
    struct doc_coap_writer w = start_response(&out, &server, 0, 0);
    assert_int_equal(doc_group_seal_response(&server, &binding, &w), DOC_INVALID);
    w = start_response(&out, &client, 9, 9);
    assert_int_equal(doc_group_seal_response(&client, &binding, &w), DOC_INVALID);
    w = start_response(&out, &server, 9, 9);
    w.out.cap = w.out.len + DOC_AEAD_TAG_LEN + DOC_SIGNATURE_LEN - 1;
    assert_int_equal(doc_group_seal_response(&server, &binding, &w), DOC_NO_SPACE);
}

static void parameters_work_up_to_their_bounds(void **state)
{
    struct doc_group_binding binding;

    (void)state;
    load(DOC_CURVE_P256);
    /* One more claim, a string that fills the credential. */
    size_t len = params.server_credential.len;
    server_ccs.data[0]++;
    memcpy(server_ccs.data + len, (uint8_t[]){ 9, 0x58, (uint8_t)(DOC_CREDENTIAL_MAX - len - 3) },
           3);
    params.server_credential.len = params.manager_credential.len = DOC_CREDENTIAL_MAX;
    params.client_id.len = params.server_id.len = DOC_OSCORE_ID_MAX;
    params.group_id.len = DOC_OSCORE_ID_CONTEXT_MAX;
    params.master_salt.len = 0;
    derive_both();
    assert_int_equal(open_request(request("a", &binding), &binding), DOC_OK);
    assert_int_equal(open_response(response(&server, &binding, 9, 9), &binding), DOC_OK);

    server_secret.data[9] ^= 1;
    assert_int_equal(doc_group_derive(&server, &params), DOC_MISMATCH);
    params.manager_credential.len++;
    assert_int_equal(doc_group_derive(&server, &params), DOC_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(request_vector_matches),
        cmocka_unit_test(response_vector_matches),
        cmocka_unit_test(every_changed_bit_of_a_request_is_refused),
        cmocka_unit_test(every_changed_bit_under_eddsa_is_refused),
        cmocka_unit_test(every_changed_bit_under_ecdsa_is_refused),
        cmocka_unit_test(only_the_server_can_answer),
        cmocka_unit_test(a_response_fits_one_request),
        cmocka_unit_test(requests_must_be_safe_and_hashed_truly),
        cmocka_unit_test(a_proxy_can_only_shorten_max_age),
        cmocka_unit_test(sealing_checks_its_input),
        cmocka_unit_test(parameters_work_up_to_their_bounds),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    json_object_put(file);
    return failures;
}
