/* Deriving a security context (RFC 8613 section 3.2). */
#include "src/oscore/oscore.h"

#include "src/wire/cbor.h"

enum { INFO_MAX = 10 + DOC_OSCORE_ID_MAX + DOC_OSCORE_ID_CONTEXT_MAX };

/* A CBOR byte string of fewer than 256 bytes. Returns its end. */
static DOC_NOINLINE uint8_t *put_bytes(uint8_t *to, const uint8_t *bytes, size_t len)
{
    size_t head = DOC_CBOR_BYTES << 5 | len;

    if (len >= 24) {
        *to++ = DOC_CBOR_BYTES << 5 | 24;
        head = len;
    }
    *to++ = (uint8_t)head;
    doc_copy(to, bytes, len);
    return to + len;
}

/* The info is [id, id_context or null, algorithm, type, length]. `tail` has the last three. */
static enum doc_status derive(const struct doc_oscore_params *params,
                              const struct doc_oscore_field *id, const uint8_t *tail,
                              size_t tail_len, uint8_t *out)
{
    uint8_t info[INFO_MAX];
    uint8_t *end = put_bytes(info + 1, id->bytes, id->len);

    info[0] = DOC_CBOR_ARRAY << 5 | 5;
    if (params->id_context)
        end = put_bytes(end, params->id_context, params->id_context_len);
    else
        *end++ = DOC_CBOR_SIMPLE << 5 | DOC_CBOR_NULL;
    doc_copy(end, tail, tail_len);
    return doc_crypto_hkdf(params->master_salt, params->master_salt_len, params->master_secret,
                           params->master_secret_len, info, (size_t)(end - info) + tail_len, out,
                           tail[tail_len - 1]);
}

bool doc_oscore_field_equal(const struct doc_oscore_field *a, const struct doc_oscore_field *b)
{
    return doc_equal(a, b, 1U + a->len);
}

enum doc_status doc_oscore_derive(struct doc_oscore_context *context,
                                  const struct doc_oscore_params *params)
{
    static const uint8_t key[] = {
        DOC_OSCORE_AEAD_ALGORITHM, 0x63, 'K', 'e', 'y', DOC_AEAD_KEY_LEN
    };
    static const uint8_t iv[] = { DOC_OSCORE_AEAD_ALGORITHM, 0x62, 'I', 'V', DOC_AEAD_NONCE_LEN };
    static const struct doc_oscore_field no_id;

    /* Equal IDs would give both directions the same key and nonces. */
    if (params->master_secret_len == 0 || params->sender_id.len > DOC_OSCORE_ID_MAX ||
        params->recipient_id.len > DOC_OSCORE_ID_MAX ||
        params->id_context_len > DOC_OSCORE_ID_CONTEXT_MAX ||
        doc_oscore_field_equal(&params->sender_id, &params->recipient_id))
        return DOC_INVALID;

    doc_zero(context, sizeof *context);
    context->sender_id = params->sender_id;
    context->recipient_id = params->recipient_id;
    if (params->id_context) {
        context->has_id_context = true;
        context->id_context_len = (uint8_t)params->id_context_len;
        doc_copy(context->id_context, params->id_context, params->id_context_len);
    }
    enum doc_status status =
        derive(params, &params->sender_id, key, sizeof key, context->sender_key);

    if (status == DOC_OK)
        status = derive(params, &params->recipient_id, key, sizeof key, context->recipient_key);
    if (status == DOC_OK)
        status = derive(params, &no_id, iv, sizeof iv, context->common_iv);
    return status;
}
