/* From a DNS query to a DoC body, and from the result to an answer with full TTLs. */
#ifndef DOCD_UPSTREAM_DOC_ANSWER_H
#define DOCD_UPSTREAM_DOC_ANSWER_H

#include "daemon/upstream/upstream.h"
#include "src/exchange/exchange.h"

/* The answer that the server may confirm with a 2.03. Zeroed when there is none. */
struct held_answer {
    uint8_t *message;
    size_t len;
    uint32_t max_age; /* the part of its TTLs that came from Max-Age */
    struct doc_etag etag;
};

/* Holds nothing if the ETag is empty or memory is short. */
void held_answer_set(struct held_answer *held, const uint8_t *message, size_t len,
                     const struct etag *etag);
void held_answer_fini(struct held_answer *held);

/* In the shortest form. False if dns+cbor cannot hold the query. */
bool doc_query_to_cbor(const uint8_t *query, size_t len, struct doc_writer *out);

/* Fills the reply, whose message stays valid until the next call. `query` is the classic one. */
bool doc_answer_read(const struct doc_exchange *exchange, const uint8_t *query, size_t query_len,
                     const struct held_answer *held, enum ttl_mode mode,
                     struct upstream_reply *reply, struct error *error);

#endif
