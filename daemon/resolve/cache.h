/*
 * Answers in wire form, within a number of bytes. The least recently used go first; a name's A and
 * AAAA answers count as one for that.
 */
#ifndef DOCD_RESOLVE_CACHE_H
#define DOCD_RESOLVE_CACHE_H

#include <sys/queue.h>

#include "daemon/base/table.h"
#include "daemon/resolve/pool.h"
#include "daemon/upstream/upstream.h"
#include "src/dns/message.h"

/* What makes two questions equal. */
struct cache_key {
    struct doc_dns_question question; /* in lower case */
    bool dnssec_ok, checking_disabled;
    uint64_t hash; /* the same for A and AAAA */
};

struct cache_item {
    const uint8_t *message; /* a valid response with ID 0 and the key's question */
    size_t len;
    uint32_t ttl_s;
    uint8_t origin; /* the index of the upstream that gave it */
    struct etag etag;
    uint16_t ede_code; /* the Extended DNS Error that came with it, or 0 */
};

/* What was stored. Valid until the next call on any cache. */
struct cache_entry {
    struct cache_item item;
    uint64_t stored_ms; /* it wraps below 0 for an answer of an earlier boot */
    bool dnssec_ok, checking_disabled;
};

struct cache {
    struct table table;
    TAILQ_HEAD(cache_blocks, cache_block) blocks; /* the least recently used first */
    struct pool pool;
    size_t entry_count;
    size_t bytes, bytes_max; /* with what the pool and the table add */
};

void cache_key_init(struct cache_key *key, const struct doc_dns_question *question, bool dnssec_ok,
                    bool checking_disabled);
bool cache_key_equal(const struct cache_key *a, const struct cache_key *b);

/* A cache must not move in memory. */
void cache_init(struct cache *cache, size_t bytes_max);
/* Frees all that it holds; the cache stays usable. */
void cache_clear(struct cache *cache);
void cache_resize(struct cache *cache, size_t bytes_max);

/* Finds expired entries too, to stand in for an answer or be revalidated. Counts as a use. */
const struct cache_entry *cache_find(struct cache *cache, const struct cache_key *key);
/* Replaces the key's entry. With no room or no memory for the new one, the old one still goes. */
void cache_store(struct cache *cache, const struct cache_key *key, const struct cache_item *item,
                 uint64_t now_ms);
void cache_remove(struct cache *cache, const struct cache_key *key);
/* Removes the entries that `keep` turns down. It may change their origin. */
void cache_prune(struct cache *cache, bool (*keep)(void *user, struct cache_item *item),
                 void *user);

typedef void cache_visit_fn(void *user, const struct cache_entry *entry);

/* As many of the last used as take that much memory, the oldest of them first. */
void cache_each_recent(const struct cache *cache, size_t bytes, cache_visit_fn *visit, void *user);
/* A few entries at a time, as table_scan. */
uint32_t cache_scan(const struct cache *cache, uint32_t cursor, cache_visit_fn *visit, void *user);

uint32_t cache_entry_age_s(const struct cache_entry *entry, uint64_t now_ms);

/* Its age is then only a lower bound. */
static inline bool cache_entry_predates_boot(const struct cache_entry *entry)
{
    return entry->stored_ms > INT64_MAX;
}

#endif
