#include "daemon/resolve/failure_cache.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/counters.h"

enum { RECENT_MS = 5 * 60 * 1000 };

struct failure_entry {
    struct table_node node;
    TAILQ_ENTRY(failure_entry) link;
    struct cache_key key;
    struct cached_failure failure;
    uint64_t until_ms, hold_ms;
    char reason[];
};

static struct failure_entry *find(const struct failure_cache *cache, const struct cache_key *key)
{
    for (struct table_node *n = table_first(&cache->table, key->hash); n; n = table_next(n))
        if (cache_key_equal(&CONTAINER_OF(n, struct failure_entry, node)->key, key))
            return CONTAINER_OF(n, struct failure_entry, node);
    return NULL;
}

static void drop(struct failure_cache *cache, struct failure_entry *entry)
{
    if (!entry)
        return;
    table_remove(&cache->table, &entry->node);
    TAILQ_REMOVE(&cache->entries, entry, link);
    free(entry);
}

void failure_cache_init(struct failure_cache *cache)
{
    cache->table = (struct table){ 0 };
    TAILQ_INIT(&cache->entries);
}

void failure_cache_clear(struct failure_cache *cache)
{
    for (struct failure_entry *entry = TAILQ_FIRST(&cache->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        free(entry);
    }
    table_fini(&cache->table);
    failure_cache_init(cache);
}

const struct cached_failure *failure_cache_find(const struct failure_cache *cache,
                                                const struct cache_key *key, uint64_t now_ms)
{
    const struct failure_entry *entry = find(cache, key);

    return entry && now_ms < entry->until_ms ? &entry->failure : NULL;
}

static struct failure_entry *entry_new(const struct cache_key *key,
                                       const struct cached_failure *failure)
{
    const char *reason = failure->from.reason;
    size_t reason_size = reason ? strlen(reason) + 1 : 0;
    struct failure_entry *entry = malloc(sizeof *entry + reason_size);

    if (!entry)
        return NULL;
    entry->key = *key;
    entry->failure = *failure;
    entry->failure.from.source = SOURCE_CACHE;
    entry->failure.from.is_cached_failure = true;
    entry->failure.from.upstream = entry->failure.from.protection = NULL;
    entry->failure.from.reason = reason ? memcpy(entry->reason, reason, reason_size) : NULL;
    return entry;
}

void failure_cache_add(struct failure_cache *cache, const struct cache_key *key,
                       const struct cached_failure *failure, bool back_off, uint64_t now_ms)
{
    struct failure_entry *old = find(cache, key);
    uint64_t hold_ms = FAILURE_HOLD_MIN_MS;

    if (old && now_ms < old->until_ms)
        return;
    if (old && back_off && now_ms < old->until_ms + RECENT_MS)
        hold_ms = 2 * old->hold_ms < FAILURE_HOLD_MAX_MS ? 2 * old->hold_ms : FAILURE_HOLD_MAX_MS;
    if (!old && cache->table.count == FAILURE_CACHE_MAX) {
        old = TAILQ_FIRST(&cache->entries);
        counter_add(COUNT_DROPPED_FAILURES, now_ms < old->until_ms);
    }
    struct failure_entry *entry = entry_new(key, failure);

    drop(cache, old);
    if (!entry || !table_insert(&cache->table, &entry->node, key->hash)) {
        free(entry);
        return;
    }
    entry->hold_ms = hold_ms;
    entry->until_ms = now_ms + hold_ms;
    TAILQ_INSERT_TAIL(&cache->entries, entry, link);
}

void failure_cache_remove(struct failure_cache *cache, const struct cache_key *key)
{
    drop(cache, find(cache, key));
}
