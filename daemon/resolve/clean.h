/* Cuts an upstream's response down to what answers the question, before anyone else sees it. */
#ifndef DOCD_RESOLVE_CLEAN_H
#define DOCD_RESOLVE_CLEAN_H

#include "daemon/format/ede.h"
#include "daemon/resolve/cache.h"

enum { TTL_MAX_S = 7 * 86400 }; /* RFC 8767 section 4 */

enum clean_verdict {
    VERDICT_COMPLETE, /* the records, or word that there are none */
    VERDICT_DANGLING, /* a server that does not recurse gave the start of a CNAME chain */
    VERDICT_ERROR,    /* an RCODE that says nothing of the name */
    VERDICT_LOOP,
    VERDICT_UNUSABLE,
};

struct raw_answer {
    const uint8_t *message; /* a valid response to the question, or to the target of `start` */
    size_t len;
    bool trusted;         /* its AD bit can be believed */
    const uint8_t *start; /* the dangling answer that it continues, or NULL */
    size_t start_len;
};

struct clean_answer {
    enum clean_verdict verdict;
    enum doc_dns_rcode rcode;
    struct ede ede;      /* the server's own */
    const char *problem; /* for a loop, and for what is unusable */
    /* If complete or dangling: as struct answer describes it. Valid until the next call. */
    const uint8_t *message;
    size_t len;
    uint32_t ttl_s;
    uint8_t target[DOC_DNS_NAME_MAX]; /* where the chain ends */
};

void clean_answer(struct clean_answer *out, const struct cache_key *key,
                  const struct raw_answer *raw);

#endif
