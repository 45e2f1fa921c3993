#include "daemon/upstream/coap/outer_blocks.h"

#include <stdlib.h>
#include <string.h>

bool outer_blocks_is_part(const struct doc_coap_message *response)
{
    struct doc_coap_block block;

    return doc_coap_find_block(response, DOC_COAP_BLOCK2, &block) == DOC_OK &&
           (block.number > 0 || block.more);
}

struct outer_blocks *outer_blocks_new(const struct doc_coap_message *request,
                                      const struct doc_attempt *attempt,
                                      const struct doc_coap_message *response)
{
    if (request->options_len > OUTER_OPTIONS_MAX || response->options_len > OUTER_OPTIONS_MAX)
        return NULL;

    struct outer_blocks *b = calloc(1, sizeof *b);

    if (!b)
        return NULL;
    b->attempt = *attempt;
    b->request = (struct doc_coap_message){ request->header, b->request_options,
                                            .options_len = request->options_len };
    b->response = (struct doc_coap_message){ response->header, b->response_options,
                                             response->options_len, b->payload, 0 };
    memcpy(b->request_options, request->options, request->options_len);
    memcpy(b->response_options, response->options, response->options_len);
    return b;
}

enum outer_progress outer_blocks_add(struct outer_blocks *b, const struct doc_coap_message *part)
{
    size_t len = b->response.payload_len;
    struct doc_coap_block block;

    if (doc_coap_find_block(part, DOC_COAP_BLOCK2, &block) != DOC_OK ||
        block.number * DOC_COAP_BLOCK_SIZE(block.szx) != len || part->payload_len == 0 ||
        part->payload_len > sizeof b->payload - len ||
        (block.more && part->payload_len != DOC_COAP_BLOCK_SIZE(block.szx)))
        return OUTER_UNWANTED;
    memcpy(b->payload + len, part->payload, part->payload_len);
    b->response.payload_len += part->payload_len;
    b->szx = block.szx;
    return block.more ? OUTER_MORE : OUTER_WHOLE;
}

/* The proxy knows the transfer by the options. Body and Observe stay out (RFC 7959 2.6, 2.7). */
size_t outer_blocks_write(const struct outer_blocks *b, struct doc_coap_header header, uint8_t *out,
                          size_t cap)
{
    struct doc_coap_block next = {
        .number = (uint32_t)(b->response.payload_len / DOC_COAP_BLOCK_SIZE(b->szx)),
        .szx = b->szx,
    };
    struct doc_coap_option option = { 0 };
    struct doc_coap_writer w;

    header.code = b->request.header.code;
    doc_coap_begin(&w, out, cap, &header);
    while (doc_coap_next_option(&b->request, &option)) {
        if (option.number > DOC_COAP_BLOCK2 && w.last_option < DOC_COAP_BLOCK2)
            doc_coap_put_block(&w, DOC_COAP_BLOCK2, &next);
        if (option.number != DOC_COAP_OBSERVE)
            doc_coap_put_option(&w, option.number, option.value, option.len);
    }
    if (w.last_option < DOC_COAP_BLOCK2)
        doc_coap_put_block(&w, DOC_COAP_BLOCK2, &next);
    return w.out.failed ? 0 : w.out.len;
}
