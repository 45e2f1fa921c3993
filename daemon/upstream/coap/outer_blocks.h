/*
 * Puts together a protected response that a proxy has split into blocks (RFC 8613 section
 * 4.1.3.4.2). Nothing of it is authentic before it is whole.
 */
#ifndef DOCD_UPSTREAM_COAP_OUTER_BLOCKS_H
#define DOCD_UPSTREAM_COAP_OUTER_BLOCKS_H

#include "src/exchange/exchange.h"

enum { OUTER_OPTIONS_MAX = 512, MAX_UNFRAGMENTED_SIZE = 4096 };

struct outer_blocks {
    struct doc_attempt attempt; /* that the response belongs to */
    struct doc_coap_message request, response;
    uint8_t szx;
    uint8_t request_options[OUTER_OPTIONS_MAX], response_options[OUTER_OPTIONS_MAX];
    uint8_t payload[MAX_UNFRAGMENTED_SIZE];
};

enum outer_progress { OUTER_UNWANTED, OUTER_MORE, OUTER_WHOLE };

/* Whether it holds only a part of a response. */
bool outer_blocks_is_part(const struct doc_coap_message *response);

/* Takes the headers and options of both. NULL if they do not fit, or without memory. free() it. */
struct outer_blocks *outer_blocks_new(const struct doc_coap_message *request,
                                      const struct doc_attempt *attempt,
                                      const struct doc_coap_message *response);
/* Adds the part if it is the next, and fits. After OUTER_WHOLE, `response` is ready to be read. */
enum outer_progress outer_blocks_add(struct outer_blocks *blocks,
                                     const struct doc_coap_message *part);
/* Writes the request for the next part, with this type and token. Returns its length, or 0. */
size_t outer_blocks_write(const struct outer_blocks *blocks, struct doc_coap_header header,
                          uint8_t *out, size_t cap);

#endif
