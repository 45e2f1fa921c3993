#include "daemon/resolve/inspect.h"

#include "daemon/resolve/observe.h"
#include "daemon/resolve/pending.h"
#include "daemon/resolve/respond.h"

void resolver_read_gauges(const struct resolver *resolver, struct counts *counts)
{
    counts->of[COUNT_IN_FLIGHT] = resolver->pending_by_key.count;
    counts->of[COUNT_CACHE_ENTRIES] = resolver->cache.entry_count;
    counts->of[COUNT_CACHE_BYTES] = resolver->cache.bytes;
    counts->of[COUNT_CACHE_MAX_BYTES] = resolver_settings(resolver)->cache_size;
}

bool resolver_get_upstream(const struct resolver *resolver, size_t index,
                           struct upstream_status *status)
{
    if (index >= resolver->routes->count)
        return false;

    const struct server *server = &resolver->routes->servers[index];

    *status = (struct upstream_status){
        .upstream = server->upstream,
        .state = server->upstream->state,
        .queries = server->health.queries,
        .answers = server->health.answers,
        .failures = server->health.failures,
    };
    return true;
}

struct cache_walk {
    const struct resolver *resolver;
    void (*visit)(void *user, const struct cached_answer *entry);
    void *user;
};

static void visit_entry(void *user, const struct cache_entry *entry)
{
    const struct cache_walk *walk = user;
    struct cached_answer answer = {
        .message = entry->item.message,
        .len = entry->item.len,
        .dnssec_ok = entry->dnssec_ok,
        .checking_disabled = entry->checking_disabled,
        .age_s = cache_entry_age_s(entry, now_ms()),
        .ttl_s = freshness_s(walk->resolver, entry, false),
    };

    walk->visit(walk->user, &answer);
}

uint32_t resolver_scan_cache(const struct resolver *resolver, uint32_t cursor,
                             void (*visit)(void *user, const struct cached_answer *entry),
                             void *user)
{
    return cache_scan(&resolver->cache, cursor, visit_entry,
                      &(struct cache_walk){ resolver, visit, user });
}

const struct costs *resolver_get_costs(const struct resolver *resolver)
{
    return &resolver->costs;
}

void resolver_flush(struct resolver *resolver)
{
    cache_clear(&resolver->cache);
    saved_cache_erase(&resolver->saved);
    pending_note_flush(resolver);
    resolver->costs = (struct costs){ 0 };
    failure_cache_clear(&resolver->failures);
    observers_renew(resolver->observers);
    resolver_invalidate(resolver);
}

void resolver_invalidate(struct resolver *resolver)
{
    const struct resolver_subscriber *subscriber;

    LIST_FOREACH(subscriber, &resolver->subscribers, link)
        if (subscriber->on_invalidate)
            subscriber->on_invalidate(subscriber->user);
}

void resolver_subscribe(struct resolver *resolver, struct resolver_subscriber *subscriber)
{
    LIST_INSERT_HEAD(&resolver->subscribers, subscriber, link);
}

void resolver_unsubscribe(struct resolver_subscriber *subscriber)
{
    LIST_REMOVE(subscriber, link);
}
