/* From the body of a DoC request to the resolver, and from its answer to a body. */
#ifndef DOCD_GATEWAY_QUESTION_H
#define DOCD_GATEWAY_QUESTION_H

#include "daemon/listen/dns_message.h"
#include "src/server/representation.h"

struct question {
    struct client_query dns;
    uint16_t answer_format;
    bool include_question; /* in an answer in CBOR */
};

bool question_read(struct question *question, const uint8_t *body, size_t len, uint16_t format,
                   uint16_t answer_format, struct error *error);

/* The caller adds the callback. */
struct query question_to_query(const struct question *question, uint64_t client);

/* `answer` is NULL for a refused question. The body is valid until the next call. */
struct doc_representation question_represent(const struct question *question,
                                             const struct answer *answer, enum ttl_mode ttl_mode);

#endif
