/* From the body of a DoC request to the resolver, and from its answer to a body. */
#ifndef DOCD_GATEWAY_QUESTION_H
#define DOCD_GATEWAY_QUESTION_H

#include "daemon/gateway/gateway.h"
#include "daemon/listen/client_lookup.h"
#include "src/server/representation.h"

struct question {
    struct client_query dns;
    struct client_types types;
    uint16_t answer_format;
    bool include_question; /* in an answer in CBOR */
    bool takes_brief;      /* see dns_cbor.h */
};

bool question_read(struct question *question, const uint8_t *body, size_t len, uint16_t format,
                   uint16_t answer_format, struct error *error);

/* The caller adds the callback. */
struct query question_to_query(const struct question *question, uint64_t client);
/* Starts that query, for an answer that is trimmed as the listener says. */
void question_ask(const struct question *question, const struct gateway *gateway,
                  const struct client *client, const struct query *query,
                  struct client_lookup *lookup);

/*
 * A resolver renews the records of a CNAME chain at different times, so the differences between
 * their TTLs keep changing, and with them the ETag. Level TTLs all end with the smallest.
 */
enum ttl_form { TTLS_OWN, TTLS_LEVEL };

/* `answer` is NULL for a refused question. The body is valid until the next call. */
struct doc_representation question_represent(const struct question *question,
                                             const struct answer *answer,
                                             const struct client_lookup *lookup,
                                             enum ttl_mode ttl_mode, enum ttl_form ttl_form);

#endif
