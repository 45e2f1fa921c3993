/* The COSE object: nonce, additional data and plaintext (RFC 8613 section 5). */
#include "src/oscore/oscore.h"

#include "src/wire/cbor.h"

enum { AAD_MAX = 19 + DOC_OSCORE_ID_MAX + DOC_OSCORE_PIV_MAX, EMPTY_BYTES = DOC_CBOR_BYTES << 5 };

struct aead_input {
    uint8_t nonce[DOC_AEAD_NONCE_LEN];
    uint8_t aad[AAD_MAX];
    size_t aad_len;
};

void doc_oscore_make_nonce(uint8_t *nonce, const uint8_t *common_iv,
                           const struct doc_oscore_field *id, const struct doc_oscore_field *piv)
{
    doc_zero(nonce, DOC_AEAD_NONCE_LEN);
    nonce[0] = id->len;
    doc_copy(nonce + 1 + DOC_OSCORE_ID_MAX - id->len, id->bytes, id->len);
    doc_copy(nonce + DOC_AEAD_NONCE_LEN - piv->len, piv->bytes, piv->len);
    for (size_t i = 0; i < DOC_AEAD_NONCE_LEN; i++)
        nonce[i] ^= common_iv[i];
}

/* A CBOR byte string of fewer than 24 bytes. Returns its end. */
static uint8_t *put_field(uint8_t *to, const struct doc_oscore_field *field)
{
    *to++ = EMPTY_BYTES | field->len;
    doc_copy(to, field->bytes, field->len);
    return to + field->len;
}

/* ["Encrypt0", h'', << [1, [10], request_kid, request_piv, h''] >>] (section 5.4) */
static void make_aad(struct aead_input *input, const struct doc_oscore_binding *request)
{
    enum { WRAPPED_POS = 12 };
    static const uint8_t start[] = {
        0x83, 0x68, 'E',         'n',         'c',  'r', 'y',  'p',
        't',  '0',  EMPTY_BYTES, EMPTY_BYTES, 0x85, 1,   0x81, DOC_OSCORE_AEAD_ALGORITHM,
    };

    doc_copy(input->aad, start, sizeof start);
    uint8_t *end = put_field(put_field(input->aad + sizeof start, &request->kid), &request->piv);

    *end++ = EMPTY_BYTES;
    input->aad_len = (size_t)(end - input->aad);
    input->aad[WRAPPED_POS - 1] = (uint8_t)(EMPTY_BYTES + input->aad_len - WRAPPED_POS);
}

/* The nonce is the request's, unless the message has a Partial IV from the endpoint `id`. */
static DOC_NOINLINE void prepare(struct aead_input *input, const struct doc_oscore_context *context,
                                 const struct doc_oscore_binding *request,
                                 const struct doc_oscore_field *id,
                                 const struct doc_oscore_field *piv)
{
    if (!piv || piv->len == 0) {
        id = &request->kid;
        piv = &request->piv;
    }
    doc_oscore_make_nonce(input->nonce, context->common_iv, id, piv);
    make_aad(input, request);
}

size_t doc_oscore_begin_inner(struct doc_coap_writer *w, uint8_t code)
{
    doc_writer_u8(&w->out, DOC_COAP_PAYLOAD_MARKER);
    size_t inner_pos = w->out.len;

    doc_writer_u8(&w->out, code);
    w->last_option = 0;
    return inner_pos;
}

enum doc_status doc_oscore_seal(const struct doc_oscore_context *context,
                                const struct doc_oscore_binding *request,
                                const struct doc_oscore_field *own_piv, struct doc_coap_writer *w,
                                size_t inner_pos)
{
    size_t len = w->out.len - inner_pos;
    struct aead_input input;

    if (!doc_writer_reserve(&w->out, DOC_AEAD_TAG_LEN))
        return DOC_NO_SPACE;
    prepare(&input, context, request, &context->sender_id, own_piv);
    return doc_crypto_seal(context->sender_key, input.nonce, input.aad, input.aad_len,
                           w->out.buf + inner_pos, len);
}

enum doc_status doc_oscore_open(const struct doc_oscore_context *context,
                                const struct doc_oscore_binding *request,
                                const struct doc_oscore_field *peer_piv,
                                const struct doc_coap_message *outer,
                                struct doc_coap_message *inner)
{
    uint8_t *text = outer->payload;
    struct aead_input input;

    if (outer->payload_len <= DOC_AEAD_TAG_LEN)
        return DOC_FORGED;
    size_t len = outer->payload_len - DOC_AEAD_TAG_LEN;

    prepare(&input, context, request, &context->recipient_id, peer_piv);
    enum doc_status status =
        doc_crypto_open(context->recipient_key, input.nonce, input.aad, input.aad_len, text, len);

    if (status != DOC_OK)
        return status;
    inner->header = outer->header;
    inner->header.code = text[0];
    return doc_coap_parse_body(inner, text + 1, len - 1);
}
