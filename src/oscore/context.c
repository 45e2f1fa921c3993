/* Deriving a security context (RFC 8613 section 3.2). */
#include "src/oscore/oscore.h"

#include <string.h>

#include "src/wire/cbor.h"

enum { INFO_MAX = 10 + DOC_OSCORE_ID_MAX + DOC_OSCORE_ID_CONTEXT_MAX };

/* The key for an ID, or with no ID the Common IV. */
static enum doc_status derive(const struct doc_oscore_params *params,
                              const struct doc_oscore_field *id, uint8_t *out)
{
    size_t len = id ? DOC_AEAD_KEY_LEN : DOC_AEAD_NONCE_LEN;
    uint8_t info[INFO_MAX];
    struct doc_writer w = { .buf = info, .cap = sizeof info };

    doc_cbor_put_head(&w, DOC_CBOR_ARRAY, 5);
    doc_cbor_put_string(&w, DOC_CBOR_BYTES, id ? id->bytes : NULL, id ? id->len : 0);
    if (params->id_context)
        doc_cbor_put_string(&w, DOC_CBOR_BYTES, params->id_context, params->id_context_len);
    else
        doc_cbor_put_head(&w, DOC_CBOR_SIMPLE, DOC_CBOR_NULL);
    doc_cbor_put_head(&w, DOC_CBOR_UINT, DOC_OSCORE_AEAD_ALGORITHM);
    doc_cbor_put_string(&w, DOC_CBOR_TEXT, id ? "Key" : "IV", id ? 3 : 2);
    doc_cbor_put_head(&w, DOC_CBOR_UINT, (uint32_t)len);
    if (w.failed)
        return DOC_INVALID;
    return doc_crypto_hkdf(params->master_salt, params->master_salt_len, params->master_secret,
                           params->master_secret_len, info, w.len, out, len);
}

bool doc_oscore_field_equal(const struct doc_oscore_field *a, const struct doc_oscore_field *b)
{
    return a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}

enum doc_status doc_oscore_derive(struct doc_oscore_context *context,
                                  const struct doc_oscore_params *params)
{
    /* Equal IDs would give both directions the same key and nonces. */
    if (params->master_secret_len == 0 || params->sender_id.len > DOC_OSCORE_ID_MAX ||
        params->recipient_id.len > DOC_OSCORE_ID_MAX ||
        params->id_context_len > DOC_OSCORE_ID_CONTEXT_MAX ||
        doc_oscore_field_equal(&params->sender_id, &params->recipient_id))
        return DOC_INVALID;

    memset(context, 0, sizeof *context);
    context->sender_id = params->sender_id;
    context->recipient_id = params->recipient_id;
    if (params->id_context) {
        context->has_id_context = true;
        context->id_context_len = (uint8_t)params->id_context_len;
        doc_copy(context->id_context, params->id_context, params->id_context_len);
    }
    enum doc_status status = derive(params, &params->sender_id, context->sender_key);

    if (status == DOC_OK)
        status = derive(params, &params->recipient_id, context->recipient_key);
    if (status == DOC_OK)
        status = derive(params, NULL, context->common_iv);
    return status;
}
