/* Writing the request for an exchange's present step. */
#include "src/exchange/exchange.h"

#include <string.h>

#include "src/coap/uri.h"
#include "src/exchange/blocks.h"
#include "src/wire/base64url.h"

/* OSCORE writes the options in two passes (RFC 8613 section 4.1); plain CoAP in one. */
enum { OUTER = 1, INNER = 2 };

static bool uses_get(const struct doc_exchange *x)
{
    return DOC_WITH_GET && x->endpoint->method == DOC_COAP_GET;
}

void doc_exchange_put_text(struct doc_coap_writer *w, uint16_t number, const char *text)
{
    if (text)
        doc_coap_put_option(w, number, text, strlen(text));
}

static void put_block(struct doc_coap_writer *w, uint16_t number, size_t pos, size_t size,
                      bool more)
{
    struct doc_coap_block block = { .more = more };

    for (; size > DOC_COAP_BLOCK_SIZE(0); size /= 2, pos /= 2)
        block.szx++;
    block.number = (uint32_t)(pos / DOC_COAP_BLOCK_SIZE(0));
    doc_coap_put_block(w, number, &block);
}

static void put_blocks(struct doc_coap_writer *w, const struct doc_exchange *x)
{
    size_t block1_size = doc_exchange_block1_size(x);
    size_t block2_size = x->block2_size ? x->block2_size : x->endpoint->block_size;
    bool uploading = doc_exchange_is_uploading(x);

    if (block2_size > 0 && !uploading)
        put_block(w, DOC_COAP_BLOCK2, x->body_len, block2_size, false);
    if (block1_size > 0 && !doc_exchange_is_downloading(x))
        put_block(w, DOC_COAP_BLOCK1, x->request_pos, block1_size, uploading);
}

/* Uri-Path to Block1. */
static void put_resource(struct doc_coap_writer *w, const struct doc_exchange *x)
{
    doc_coap_put_path(w, x->endpoint->path);
    if (!uses_get(x))
        doc_coap_put_uint(w, DOC_COAP_CONTENT_FORMAT, x->request_format);
    doc_coap_put_query(w, x->endpoint->path);
    if (uses_get(x)) {
        doc_coap_put_option_head(w, DOC_COAP_URI_QUERY, 4 + doc_base64url_len(x->request_len));
        doc_writer_bytes(&w->out, "dns=", 4);
        doc_base64url_encode(&w->out, x->request, x->request_len);
        if (x->request_format != DOC_FORMAT_DNS)
            doc_coap_put_uint(w, DOC_COAP_ACCEPT, x->request_format);
    }
    if (DOC_WITH_BLOCKS)
        put_blocks(w, x);
}

static void put_oscore_option(struct doc_coap_writer *w, const struct doc_endpoint *e,
                              const struct doc_attempt *attempt)
{
#if DOC_WITH_GROUP
    if (e->group)
        doc_group_put_request_option(w, e->group);
    else
#endif
        doc_oscore_put_request_option(w, e->oscore, &attempt->binding.piv);
}

static void put_options(struct doc_coap_writer *w, const struct doc_exchange *x,
                        const struct doc_attempt *attempt, unsigned pass)
{
    const struct doc_endpoint *e = x->endpoint;

    if (DOC_WITH_PROXY && (pass & OUTER))
        doc_exchange_put_text(w, DOC_COAP_URI_HOST, e->host);
    if (DOC_WITH_CACHE && (pass & INNER) && x->cached.len > 0)
        doc_coap_put_option(w, DOC_COAP_ETAG, x->cached.bytes, x->cached.len);
    if (DOC_WITH_OBSERVE && attempt->registers)
        doc_coap_put_uint(w, DOC_COAP_OBSERVE, 0);
    if (DOC_WITH_PROXY && (pass & OUTER) && e->port != 0)
        doc_coap_put_uint(w, DOC_COAP_URI_PORT, e->port);
    if (DOC_WITH_OSCORE && pass == OUTER)
        put_oscore_option(w, e, attempt);
    if (pass & INNER)
        put_resource(w, x);
    if (DOC_WITH_PROXY && (pass & OUTER))
        doc_exchange_put_text(w, DOC_COAP_PROXY_SCHEME, e->proxy_scheme);
    if (attempt->echoed && (pass & (e->echo_is_outer ? OUTER : INNER)))
        doc_coap_put_option(w, DOC_COAP_ECHO, e->echo, e->echo_len);
#if DOC_WITH_DEFERRAL
    /* RFC 7967: every kind of response is welcome, which lets our gateway send 5.03. */
    if (x->is_retry && (pass & INNER))
        doc_coap_put_uint(w, DOC_COAP_NO_RESPONSE, 0);
#endif
    /* A server tells transfers apart by their options (RFC 9175 section 3.3). */
    if (DOC_WITH_BLOCKS && (pass & INNER) && (doc_exchange_block1_size(x) > 0 || x->restarts > 0))
        doc_coap_put_uint(w, DOC_COAP_REQUEST_TAG, x->request_tag);
}

/* Later response blocks are asked for with the body again, unless that took blocks itself. */
static size_t payload_len_of(const struct doc_exchange *x)
{
    size_t block1_size = doc_exchange_block1_size(x);

    if (block1_size > 0 && doc_exchange_is_downloading(x))
        return 0;
    return doc_exchange_is_uploading(x) ? block1_size : x->request_len - x->request_pos;
}

static void put_inner(struct doc_coap_writer *w, const struct doc_exchange *x,
                      const struct doc_attempt *attempt, unsigned pass)
{
    size_t options_pos = w->out.len;

    put_options(w, x, attempt, pass);
    if (!uses_get(x))
        doc_coap_put_payload(w, x->request + x->request_pos, attempt->payload_len);
#if DOC_WITH_PADDING
    doc_coap_pad(&w->out, options_pos, &x->endpoint->padding);
#else
    (void)options_pos;
#endif
}

static enum doc_status put_protected(struct doc_coap_writer *w, const struct doc_exchange *x,
                                     uint64_t sequence, struct doc_attempt *attempt)
{
    const struct doc_oscore_context *context = x->endpoint->oscore;
    enum doc_status status = doc_oscore_piv_from_sequence(&attempt->binding.piv, sequence);

    if (status != DOC_OK)
        return status;
    attempt->binding.kid = context->sender_id;
    put_options(w, x, attempt, OUTER);
    size_t inner_pos = doc_oscore_begin_inner(w, x->endpoint->method);

    put_inner(w, x, attempt, INNER);
    return doc_oscore_seal(context, &attempt->binding, NULL, w, inner_pos);
}

#if DOC_WITH_GROUP
static enum doc_status put_deterministic(struct doc_coap_writer *w, const struct doc_exchange *x,
                                         struct doc_attempt *attempt, size_t *len)
{
    put_options(w, x, attempt, OUTER);
    doc_group_begin_request(w, x->endpoint->method);
    put_inner(w, x, attempt, INNER);
    enum doc_status status = doc_group_seal_request(x->endpoint->group, w, &attempt->group_binding);

    *len = status == DOC_OK ? w->out.len : 0;
    return status;
}
#endif

enum doc_status doc_exchange_write(const struct doc_exchange *x,
                                   const struct doc_coap_header *header, uint64_t sequence,
                                   uint8_t *out, size_t cap, size_t *len,
                                   struct doc_attempt *attempt)
{
    struct doc_coap_writer w;
    enum doc_status status = DOC_INVALID;

    doc_zero(attempt, sizeof *attempt);
    attempt->step = x->step;
    attempt->payload_len = (uint16_t)payload_len_of(x);
    attempt->echoes = x->echoes;
    attempt->echoed = x->endpoint->echo_len > 0;
    attempt->registers = DOC_WITH_OBSERVE && x->observe && !doc_exchange_is_uploading(x) &&
                         !doc_exchange_is_downloading(x);
    uint8_t protected_code = attempt->registers ? DOC_COAP_FETCH : DOC_COAP_POST;

    doc_coap_begin(&w, out, cap, header);
    if (!w.out.failed)
        out[1] = x->endpoint->oscore ? protected_code : x->endpoint->method;
#if DOC_WITH_GROUP
    if (x->endpoint->group)
        return put_deterministic(&w, x, attempt, len);
#endif
    if (!x->endpoint->oscore) {
        put_inner(&w, x, attempt, OUTER | INNER);
        status = w.out.failed ? DOC_NO_SPACE : DOC_OK;
    } else if (DOC_WITH_OSCORE) {
        status = put_protected(&w, x, sequence, attempt);
    }
    *len = status == DOC_OK ? w.out.len : 0;
    return status;
}
