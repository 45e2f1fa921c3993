/* Block arithmetic (RFC 7959) that writing requests and reading responses share. */
#ifndef DOC_EXCHANGE_BLOCKS_H
#define DOC_EXCHANGE_BLOCKS_H

#include "src/exchange/exchange.h"

/* The size of the request's blocks, or 0 if it goes in one message. */
static inline size_t doc_exchange_block1_size(const struct doc_exchange *x)
{
    size_t size = x->block1_size ? x->block1_size : x->endpoint->block_size;

#if DOC_WITH_GROUP
    /* Each deterministic request must make sense alone, since a cache may answer the others. */
    if (x->endpoint->group)
        return 0;
#endif
    return DOC_WITH_BLOCKS && !(DOC_WITH_GET && x->endpoint->method == DOC_COAP_GET) &&
                   x->request_len > size
               ? size
               : 0;
}

/* Whether blocks of the request are left after the present one. */
static inline bool doc_exchange_is_uploading(const struct doc_exchange *x)
{
    size_t size = doc_exchange_block1_size(x);

    return size > 0 && x->request_len - x->request_pos > size;
}

/* Whether the present step asks for a later block of the response. */
static inline bool doc_exchange_is_downloading(const struct doc_exchange *x)
{
    return DOC_WITH_BLOCKS && x->body_len > 0;
}

#endif
