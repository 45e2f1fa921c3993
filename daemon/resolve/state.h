/* The inside of the resolver, for the files that make it up. */
#ifndef DOCD_RESOLVE_STATE_H
#define DOCD_RESOLVE_STATE_H

#include "daemon/resolve/clean.h"
#include "daemon/resolve/costs.h"
#include "daemon/resolve/failure_cache.h"
#include "daemon/resolve/quota.h"
#include "daemon/resolve/routes.h"
#include "daemon/resolve/saved_cache.h"

#define NEVER UINT64_MAX
#define FAMILY_OFF_RULE "Families= leaves out a family of addresses; Families=both asks for it"

struct resolver {
    struct routes *routes;
    struct local_names *local;
    struct cache cache;
    struct saved_cache saved;
    struct costs costs;
    struct failure_cache failures;
    struct table pending_by_key;
    LIST_HEAD(, pending_query) pending;
    struct quota quota, joined_quota;
    struct observers *observers;
    LIST_HEAD(, resolver_subscriber) subscribers;
    uint32_t shuffle_state;
};

static inline const struct resolver_config *resolver_settings(const struct resolver *resolver)
{
    return &resolver->routes->config->resolver;
}

/* Caches a complete answer for as long as it may be. */
void resolver_store(struct resolver *resolver, const struct cache_key *key,
                    const struct clean_answer *answer, uint8_t origin, struct etag etag);
/* Tells the subscribers that answers given so far may be wrong. */
void resolver_invalidate(struct resolver *resolver);

#endif
