/* Looking into the resolver and steering it, for docctl and the shared table. */
#ifndef DOCD_RESOLVE_INSPECT_H
#define DOCD_RESOLVE_INSPECT_H

#include <sys/queue.h>

#include "daemon/base/counters.h"
#include "daemon/resolve/costs.h"
#include "daemon/resolve/resolver.h"

struct upstream_status {
    const struct upstream *upstream;
    enum upstream_state state;
    uint64_t queries, answers, failures;
};

/* An entry as it was stored, with its TTLs not aged. Valid during the callback only. */
struct cached_answer {
    const uint8_t *message;
    size_t len;
    bool dnssec_ok, checking_disabled;
    uint32_t age_s, ttl_s; /* it is stale once the age reaches the TTL */
};

/* The caller's memory. Either callback may be NULL; neither may ask, cancel or unsubscribe. */
struct resolver_subscriber {
    void (*on_answer)(void *user, const struct query *query, const struct answer *answer);
    /* Answers given so far may be wrong: a flush, a reload, a new hosts file, a pushed change. */
    void (*on_invalidate)(void *user);
    void *user;
    LIST_ENTRY(resolver_subscriber) link;
};

void resolver_read_gauges(const struct resolver *resolver, struct counts *counts);
/* In the order of the configuration; false past the last. */
bool resolver_get_upstream(const struct resolver *resolver, size_t index,
                           struct upstream_status *status);
/* A few entries at a time, as table_scan. */
uint32_t resolver_scan_cache(const struct resolver *resolver, uint32_t cursor,
                             void (*visit)(void *user, const struct cached_answer *entry),
                             void *user);
const struct costs *resolver_get_costs(const struct resolver *resolver);
void resolver_flush(struct resolver *resolver);

void resolver_subscribe(struct resolver *resolver, struct resolver_subscriber *subscriber);
void resolver_unsubscribe(struct resolver_subscriber *subscriber);

#endif
