/* Responses in group mode: encrypted for the group, then signed, and the signature masked. */
#include <string.h>

#include "src/cose/kdf.h"
#include "src/group/object.h"
#include "src/wire/cbor.h"

/* ["CounterSignature0", h'', h'', external_aad, ciphertext] (RFC 9338 section 3.3) */
struct signed_data {
    uint8_t heads[32];
    struct doc_span parts[4];
};

static void gather(struct signed_data *data, const struct doc_group_object *o)
{
    static const char name[] = "CounterSignature0";
    struct doc_writer w = { data->heads, sizeof data->heads, 0, false };

    data->parts[1] = o->external_aad;
    data->parts[3] = (struct doc_span){ o->text, o->text_len + DOC_AEAD_TAG_LEN };
    doc_cbor_put_head(&w, DOC_CBOR_ARRAY, 5);
    doc_cbor_put_string(&w, DOC_CBOR_TEXT, name, sizeof name - 1);
    doc_cbor_put_head(&w, DOC_CBOR_BYTES, 0);
    doc_cbor_put_head(&w, DOC_CBOR_BYTES, 0);
    doc_cbor_put_head(&w, DOC_CBOR_BYTES, (uint32_t)data->parts[1].len);
    data->parts[0] = (struct doc_span){ w.buf, w.len };
    doc_cbor_put_head(&w, DOC_CBOR_BYTES, (uint32_t)data->parts[3].len);
    data->parts[2] = (struct doc_span){ w.buf + data->parts[0].len, w.len - data->parts[0].len };
}

static uint8_t *signature_of(const struct doc_group_object *o)
{
    return o->text + o->text_len + DOC_AEAD_TAG_LEN;
}

/* Masking twice gives the signature back. */
static enum doc_status mask_signature(const struct doc_group *group,
                                      const struct doc_group_object *o)
{
    uint8_t mask[DOC_SIGNATURE_LEN];
    enum doc_status status =
        doc_group_kdf(group, (struct doc_span){ o->option.piv.bytes, o->option.piv.len },
                      (struct doc_span){ group->signature_key, sizeof group->signature_key },
                      &group->keys.recipient_id, NULL, mask);

    if (status == DOC_OK)
        doc_xor(signature_of(o), mask, sizeof mask);
    doc_crypto_wipe(mask, sizeof mask);
    return status;
}

static uint32_t max_age_of(const struct doc_coap_message *m)
{
    uint32_t max_age = DOC_COAP_DEFAULT_MAX_AGE;

    doc_coap_find_uint(m, DOC_COAP_MAX_AGE, &max_age);
    return max_age;
}

uint32_t doc_group_max_age(const struct doc_coap_message *outer,
                           const struct doc_coap_message *inner)
{
    uint32_t left = max_age_of(outer);
    uint32_t most = max_age_of(inner);

    return left < most ? left : most;
}

uint32_t doc_group_inner_max_age(uint32_t max_age)
{
    return max_age > 0 ? max_age : 1;
}

void doc_group_begin_response(struct doc_coap_writer *w, const struct doc_group *group,
                              const struct doc_oscore_field *own_piv, uint32_t max_age,
                              uint8_t code)
{
    const struct doc_oscore_field *server_id = &group->keys.recipient_id;

    doc_coap_put_option_head(w, DOC_COAP_OSCORE, 1U + own_piv->len + server_id->len);
    doc_writer_u8(&w->out, (uint8_t)(DOC_GROUP_FLAG | DOC_OSCORE_HAS_KID | own_piv->len));
    doc_writer_bytes(&w->out, own_piv->bytes, own_piv->len);
    doc_writer_bytes(&w->out, server_id->bytes, server_id->len);
    doc_coap_put_uint(w, DOC_COAP_MAX_AGE, max_age);
    doc_oscore_begin_inner(w, code);
}

enum doc_status doc_group_seal_response(const struct doc_group *group,
                                        const struct doc_group_binding *binding,
                                        struct doc_coap_writer *w)
{
    struct doc_group_object o;
    struct doc_coap_message outer;
    struct doc_coap_message inner;
    struct signed_data data;
    enum doc_status status = doc_group_object_finish(&o, group, binding, w, &outer);

    if (status != DOC_OK)
        return status;
    if (!group->server_secret || doc_group_object_inner(&o, &outer, &inner) != DOC_OK ||
        max_age_of(&inner) == 0)
        return DOC_INVALID;
    gather(&data, &o);
    status = doc_group_object_seal(&o, group->keys.recipient_key);
    if (status == DOC_OK)
        status = doc_curve_sign(group->server.key.curve, group->server_secret, data.parts, 4,
                                signature_of(&o));
    return status == DOC_OK ? mask_signature(group, &o) : status;
}

static bool names_other_request(const struct doc_coap_message *m,
                                const struct doc_group_binding *binding)
{
    struct doc_coap_option hash;

    return doc_coap_find(m, DOC_COAP_REQUEST_HASH, &hash) &&
           (hash.len != sizeof binding->hash || memcmp(hash.value, binding->hash, hash.len) != 0);
}

enum doc_status doc_group_open_response(const struct doc_group *group,
                                        const struct doc_group_binding *binding,
                                        const struct doc_coap_message *outer,
                                        struct doc_coap_message *inner)
{
    struct doc_group_object o;
    struct signed_data data;
    enum doc_status status = doc_group_object_read(&o, group, binding, outer);

    if (status != DOC_OK)
        return status;
    if (names_other_request(outer, binding))
        return DOC_MISMATCH;
    gather(&data, &o);
    status = mask_signature(group, &o);
    if (status == DOC_OK)
        status = doc_curve_verify(&group->server.key, data.parts, 4, signature_of(&o));
    if (status == DOC_OK)
        status = doc_group_object_open(&o, group->keys.recipient_key);
    return status == DOC_OK ? doc_group_object_inner(&o, outer, inner) : status;
}
