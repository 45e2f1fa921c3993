/* Questions that have just failed, so that asking again costs the link nothing (RFC 9520). */
#ifndef DOCD_RESOLVE_FAILURE_CACHE_H
#define DOCD_RESOLVE_FAILURE_CACHE_H

#include "daemon/resolve/cache.h"
#include "daemon/resolve/resolver.h"

/* The longest is also how often RFC 8767 section 5 has a stale answer rechecked. */
enum { FAILURE_HOLD_MIN_MS = 2000, FAILURE_HOLD_MAX_MS = 30000, FAILURE_CACHE_MAX = 512 };

struct cached_failure {
    enum doc_dns_rcode rcode;
    struct provenance from; /* it names no upstream */
};

/* It must not move in memory. */
struct failure_cache {
    struct table table;
    TAILQ_HEAD(, failure_entry) entries; /* the one that failed longest ago first */
};

void failure_cache_init(struct failure_cache *cache);
/* Frees all that it holds; the cache stays usable. */
void failure_cache_clear(struct failure_cache *cache);

/* NULL unless the question is held. Valid until the cache is changed. */
const struct cached_failure *failure_cache_find(const struct failure_cache *cache,
                                                const struct cache_key *key, uint64_t now_ms);
/*
 * Holds a question that is not held already. With `back_off`, for twice as long as the last time,
 * if that was recent.
 */
void failure_cache_add(struct failure_cache *cache, const struct cache_key *key,
                       const struct cached_failure *failure, bool back_off, uint64_t now_ms);
void failure_cache_remove(struct failure_cache *cache, const struct cache_key *key);

#endif
