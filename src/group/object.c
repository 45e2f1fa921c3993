#include "src/group/object.h"

#include <string.h>

#include "src/cose/kdf.h"
#include "src/wire/cbor.h"

enum { OSCORE_VERSION = 1, ECDH_SS_HKDF_256 = -27, AAD_PREFIX_MAX = 14 };

static void put_group_id(struct doc_writer *w, const struct doc_group *group)
{
    doc_cbor_put_string(w, DOC_CBOR_BYTES, group->keys.id_context, group->keys.id_context_len);
}

enum doc_status doc_group_kdf(const struct doc_group *group, struct doc_span salt,
                              struct doc_span secret, const struct doc_oscore_field *id,
                              const char *type, uint8_t *out)
{
    static const uint8_t no_salt[DOC_HASH_LEN] = { 0 };
    uint8_t info[12 + DOC_OSCORE_ID_MAX + DOC_OSCORE_ID_CONTEXT_MAX];
    struct doc_writer w = { info, sizeof info, 0, false };
    size_t len = type ? DOC_AEAD_KEY_LEN : DOC_SIGNATURE_LEN;
    uint8_t prk[DOC_HASH_LEN];

    doc_cbor_put_head(&w, DOC_CBOR_ARRAY, type ? 5 : 4);
    doc_cbor_put_string(&w, DOC_CBOR_BYTES, id->bytes, id->len);
    put_group_id(&w, group);
    if (type) {
        doc_cbor_put_head(&w, DOC_CBOR_UINT, DOC_OSCORE_AEAD_ALGORITHM);
        doc_cbor_put_string(&w, DOC_CBOR_TEXT, type, strlen(type));
    } else {
        doc_cbor_put_head(&w, DOC_CBOR_SIMPLE, DOC_CBOR_FALSE);
    }
    doc_cbor_put_head(&w, DOC_CBOR_UINT, (uint32_t)len);
    if (salt.len == 0)
        salt = (struct doc_span){ no_salt, sizeof no_salt };

    enum doc_status status = w.failed ? DOC_INVALID : doc_kdf_extract(salt, secret, prk);
    if (status == DOC_OK)
        status = doc_kdf_expand(prk, &(struct doc_span){ info, w.len }, 1, out, len);
    doc_crypto_wipe(prk, sizeof prk);
    return status;
}

enum doc_status doc_group_derive(struct doc_group *group, const struct doc_group_params *params)
{
    const struct doc_oscore_field no_id = { 0 };
    const struct doc_oscore_params shared = { .master_secret = params->master_secret.bytes,
                                              .master_secret_len = params->master_secret.len,
                                              .master_salt = params->master_salt.bytes,
                                              .master_salt_len = params->master_salt.len,
                                              .sender_id = params->client_id,
                                              .recipient_id = params->server_id,
                                              .id_context = params->group_id.bytes,
                                              .id_context_len = params->group_id.len };

    if (!params->group_id.bytes || params->manager_credential.len > DOC_CREDENTIAL_MAX)
        return DOC_INVALID;
    group->manager_credential = params->manager_credential;
    group->server_secret = params->server_secret;

    enum doc_status status = doc_credential_read(&group->server, params->server_credential);
    if (status == DOC_OK && params->server_secret)
        status = doc_credential_check_secret(&group->server, params->server_secret);
    if (status == DOC_OK)
        status = doc_oscore_derive(&group->keys, &shared);
    if (status == DOC_OK)
        status = doc_group_kdf(group, params->master_salt, params->master_secret, &no_id, "SEKey",
                               group->signature_key);
    if (status != DOC_OK)
        doc_crypto_wipe(group, sizeof *group);
    return status;
}

bool doc_group_option_fits(const struct doc_group *group, const struct doc_oscore_option *option,
                           const struct doc_oscore_field *id)
{
    return (!option->has_kid || doc_oscore_field_equal(&option->kid, id)) &&
           (!option->kid_context ||
            (option->kid_context_len == group->keys.id_context_len &&
             memcmp(option->kid_context, group->keys.id_context, option->kid_context_len) == 0));
}

/* The Request-Hash is a response's one option of class I, although it is not sent. */
static void put_class_i_options(struct doc_writer *w, const struct doc_group_binding *answered)
{
    uint8_t bytes[4 + DOC_HASH_LEN];
    struct doc_coap_writer options = { .out = { bytes, sizeof bytes, 0, false } };

    if (answered)
        doc_coap_put_option(&options, DOC_COAP_REQUEST_HASH, answered->hash, sizeof answered->hash);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, bytes, options.out.len);
}

static void put_external_aad(struct doc_writer *w, const struct doc_group *group,
                             const struct doc_group_binding *answered,
                             const struct doc_coap_option *oscore)
{
    const uint8_t request_piv = 0;

    doc_cbor_put_head(w, DOC_CBOR_ARRAY, 9);
    doc_cbor_put_head(w, DOC_CBOR_UINT, OSCORE_VERSION);
    doc_cbor_put_head(w, DOC_CBOR_ARRAY, 4);
    doc_cbor_put_head(w, DOC_CBOR_UINT, DOC_OSCORE_AEAD_ALGORITHM);
    doc_cbor_put_head(w, DOC_CBOR_UINT, DOC_OSCORE_AEAD_ALGORITHM); /* for the group mode */
    doc_credential_put_algorithm(w, group->server.key.curve);
    doc_cbor_put_head(w, DOC_CBOR_NEGATIVE, -1 - ECDH_SS_HKDF_256);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, group->keys.sender_id.bytes, group->keys.sender_id.len);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, &request_piv, 1);
    put_class_i_options(w, answered);
    put_group_id(w, group);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, oscore->value, oscore->len);
    /* The Deterministic Client has no credential. */
    doc_cbor_put_string(w, DOC_CBOR_BYTES, group->server.ccs.bytes,
                        answered ? group->server.ccs.len : 0);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, group->manager_credential.bytes,
                        group->manager_credential.len);
}

static bool make_aad(struct doc_group_object *o, const struct doc_group *group,
                     const struct doc_group_binding *answered, const struct doc_coap_option *oscore)
{
    struct doc_writer external = { o->buf + AAD_PREFIX_MAX, sizeof o->buf - AAD_PREFIX_MAX, 0,
                                   false };
    struct doc_writer w = { o->buf, sizeof o->buf, 0, false };

    put_external_aad(&external, group, answered, oscore);
    doc_cbor_put_head(&w, DOC_CBOR_ARRAY, 3);
    doc_cbor_put_string(&w, DOC_CBOR_TEXT, "Encrypt0", strlen("Encrypt0"));
    doc_cbor_put_head(&w, DOC_CBOR_BYTES, 0);
    doc_cbor_put_string(&w, DOC_CBOR_BYTES, external.buf, external.len);
    o->aad = (struct doc_span){ o->buf, w.len };
    o->external_aad = (struct doc_span){ o->buf + w.len - external.len, external.len };
    return !external.failed && !w.failed;
}

static size_t trailer_len(const struct doc_group_binding *answered)
{
    return DOC_AEAD_TAG_LEN + (answered ? DOC_SIGNATURE_LEN : 0U);
}

enum doc_status doc_group_object_read(struct doc_group_object *o, const struct doc_group *group,
                                      const struct doc_group_binding *answered,
                                      const struct doc_coap_message *m)
{
    const struct doc_oscore_field *sender =
        answered ? &group->keys.recipient_id : &group->keys.sender_id;
    struct doc_coap_option raw;
    enum doc_status status = doc_oscore_read_option_with(m, DOC_GROUP_FLAG, &o->option);

    /* DOC_MALFORMED is kept for a message that is authentic, as in doc_oscore_open. */
    if (status != DOC_OK)
        return status == DOC_MALFORMED ? DOC_FORGED : status;
    doc_coap_find(m, DOC_COAP_OSCORE, &raw);
    bool is_signed = raw.len > 0 && (raw.value[0] & DOC_GROUP_FLAG);
    if (is_signed != (answered != NULL) || !doc_group_option_fits(group, &o->option, sender))
        return DOC_MISMATCH;
    /* Every request has the same nonce, so a response cannot borrow it. */
    if (o->option.piv.len == 0 || m->payload_len <= trailer_len(answered))
        return DOC_FORGED;
    o->text = m->payload;
    o->text_len = m->payload_len - trailer_len(answered);
    doc_oscore_make_nonce(o->nonce, group->keys.common_iv, sender, &o->option.piv);
    return make_aad(o, group, answered, &raw) ? DOC_OK : DOC_INVALID;
}

enum doc_status doc_group_object_finish(struct doc_group_object *o, const struct doc_group *group,
                                        const struct doc_group_binding *answered,
                                        struct doc_coap_writer *w, struct doc_coap_message *m)
{
    enum { CODE_POS = 1 };

    if (!doc_writer_reserve(&w->out, trailer_len(answered)))
        return DOC_NO_SPACE;
    /* The only codes that a proxy caches. */
    w->out.buf[CODE_POS] = answered ? DOC_COAP_CONTENT : DOC_COAP_FETCH;
    return doc_coap_parse(m, w->out.buf, w->out.len) == DOC_OK &&
                   doc_group_object_read(o, group, answered, m) == DOC_OK
               ? DOC_OK
               : DOC_INVALID;
}

enum doc_status doc_group_object_seal(const struct doc_group_object *o, const uint8_t *key)
{
    return doc_crypto_seal(key, o->nonce, o->aad.bytes, o->aad.len, o->text, o->text_len);
}

enum doc_status doc_group_object_open(const struct doc_group_object *o, const uint8_t *key)
{
    return doc_crypto_open(key, o->nonce, o->aad.bytes, o->aad.len, o->text, o->text_len);
}

enum doc_status doc_group_object_inner(const struct doc_group_object *o,
                                       const struct doc_coap_message *outer,
                                       struct doc_coap_message *inner)
{
    inner->header = outer->header;
    inner->header.code = o->text[0];
    return doc_coap_parse_body(inner, o->text + 1, o->text_len - 1);
}
