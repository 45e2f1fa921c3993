/* The OSCORE option and its Partial IV (RFC 8613 section 6.1). */
#include "src/oscore/oscore.h"

enum { PIV_LEN_MASK = 0x07, HAS_KID_CONTEXT = 0x10, RESERVED = 0xe0 };

enum doc_status doc_oscore_piv_from_sequence(struct doc_oscore_field *piv, uint64_t sequence)
{
    if (sequence > DOC_OSCORE_SEQUENCE_MAX)
        return DOC_KEY_EXHAUSTED;
    piv->len = 1;
    for (uint64_t rest = sequence >> 8; rest != 0; rest >>= 8)
        piv->len++;
    for (size_t i = piv->len; i-- > 0; sequence >>= 8)
        piv->bytes[i] = (uint8_t)sequence;
    return DOC_OK;
}

uint64_t doc_oscore_piv_to_sequence(const struct doc_oscore_field *piv)
{
    uint64_t sequence = 0;

    for (size_t i = 0; i < piv->len; i++)
        sequence = sequence << 8 | piv->bytes[i];
    return sequence;
}

static void read_field(struct doc_reader *r, struct doc_oscore_field *field, size_t len, size_t max)
{
    const uint8_t *bytes = doc_reader_take(r, len);

    if (!bytes || len > max) {
        r->failed = true;
        return;
    }
    field->len = (uint8_t)len;
    doc_copy(field->bytes, bytes, len);
}

enum doc_status doc_oscore_read_option_with(const struct doc_coap_message *m, unsigned more_flags,
                                            struct doc_oscore_option *option)
{
    struct doc_coap_option raw;

    doc_zero(option, sizeof *option);
    if (!doc_coap_find(m, DOC_COAP_OSCORE, &raw))
        return DOC_UNPROTECTED;
    struct doc_reader r = { .buf = raw.value, .len = raw.len };
    unsigned flags = raw.len > 0 ? doc_reader_u8(&r) : 0;

    read_field(&r, &option->piv, flags & PIV_LEN_MASK, DOC_OSCORE_PIV_MAX);
    if (flags & HAS_KID_CONTEXT) {
        option->kid_context_len = doc_reader_u8(&r);
        option->kid_context = doc_reader_take(&r, option->kid_context_len);
    }
    if (flags & DOC_OSCORE_HAS_KID) {
        option->has_kid = true;
        read_field(&r, &option->kid, r.len - r.pos, DOC_OSCORE_ID_MAX);
    }
    return r.failed || r.pos != r.len || (flags & RESERVED & ~more_flags) ? DOC_MALFORMED : DOC_OK;
}

void doc_oscore_put_request_option(struct doc_coap_writer *w,
                                   const struct doc_oscore_context *context,
                                   const struct doc_oscore_field *piv)
{
    size_t context_len = context->has_id_context ? 1U + context->id_context_len : 0;

    doc_coap_put_option_head(w, DOC_COAP_OSCORE,
                             1U + piv->len + context_len + context->sender_id.len);
    doc_writer_u8(&w->out,
                  (uint8_t)(piv->len | DOC_OSCORE_HAS_KID | (context_len ? HAS_KID_CONTEXT : 0)));
    doc_writer_bytes(&w->out, piv->bytes, piv->len);
    if (context_len)
        doc_writer_u8(&w->out, context->id_context_len);
    doc_writer_bytes(&w->out, context->id_context, context->id_context_len);
    doc_writer_bytes(&w->out, context->sender_id.bytes, context->sender_id.len);
}

void doc_oscore_put_response_option(struct doc_coap_writer *w,
                                    const struct doc_oscore_field *own_piv)
{
    doc_coap_put_option_head(w, DOC_COAP_OSCORE, own_piv ? 1U + own_piv->len : 0);
    if (own_piv) {
        doc_writer_u8(&w->out, own_piv->len);
        doc_writer_bytes(&w->out, own_piv->bytes, own_piv->len);
    }
}
