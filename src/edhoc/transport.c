#include "src/edhoc/transport.h"

#include "src/edhoc/encoding.h"

enum { PREFIX_FIRST = DOC_CBOR_SIMPLE << 5 | DOC_CBOR_TRUE };

void doc_edhoc_put_prefix(struct doc_writer *w, const struct doc_oscore_field *responder_id)
{
    if (responder_id)
        doc_edhoc_put_id(w, responder_id->bytes, responder_id->len);
    else
        doc_writer_u8(w, PREFIX_FIRST);
}

enum doc_status doc_edhoc_read_request(const struct doc_coap_message *m,
                                       struct doc_edhoc_request *request)
{
    struct doc_reader r = { m->payload, m->payload_len, 0, false };

    *request = (struct doc_edhoc_request){ .is_first = r.len > 0 && r.buf[0] == PREFIX_FIRST };
    if (request->is_first)
        r.pos++;
    else
        doc_edhoc_read_connection_id(&r, &request->own_id);
    if (r.failed || r.pos == r.len)
        return DOC_MALFORMED;
    request->message = (struct doc_span){ r.buf + r.pos, r.len - r.pos };
    return DOC_OK;
}

enum doc_status doc_edhoc_combine(const struct doc_coap_message *request, struct doc_span message_3,
                                  uint8_t *out, size_t cap, size_t *len)
{
    struct doc_coap_writer w;
    struct doc_coap_option option = { 0 };
    bool more = doc_coap_next_option(request, &option);

    doc_coap_begin(&w, out, cap, &request->header);
    for (; more && option.number < DOC_COAP_EDHOC; more = doc_coap_next_option(request, &option))
        doc_coap_put_option(&w, option.number, option.value, option.len);
    doc_coap_put_option_head(&w, DOC_COAP_EDHOC, 0);
    for (; more; more = doc_coap_next_option(request, &option))
        doc_coap_put_option(&w, option.number, option.value, option.len);
    doc_coap_put_payload(&w, message_3.bytes, message_3.len);
    doc_writer_bytes(&w.out, request->payload, request->payload_len);
    *len = w.out.len;
    return w.out.failed ? DOC_NO_SPACE : DOC_OK;
}

enum doc_status doc_edhoc_split(struct doc_coap_message *m, struct doc_span *message_3)
{
    struct doc_reader r = { m->payload, m->payload_len, 0, false };
    struct doc_coap_option option;

    if (!doc_coap_find(m, DOC_COAP_EDHOC, &option))
        return DOC_AGAIN;
    doc_edhoc_read_string(&r, DOC_CBOR_BYTES);
    if (r.failed || r.pos == r.len || !doc_coap_find(m, DOC_COAP_OSCORE, &option))
        return DOC_MALFORMED;
    *message_3 = (struct doc_span){ m->payload, r.pos };
    m->payload += r.pos;
    m->payload_len -= r.pos;
    return DOC_OK;
}
