/* The resolver's life: start, reload and end. */
#include "daemon/resolve/resolver.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/resolve/local.h"
#include "daemon/resolve/observe.h"
#include "daemon/resolve/pending.h"
#include "daemon/resolve/respond.h"

static bool has_etag(const struct cache_entry *entry, const struct etag *etag)
{
    return entry && etag->len > 0 && entry->item.etag.len == etag->len &&
           memcmp(entry->item.etag.bytes, etag->bytes, etag->len) == 0;
}

void resolver_store(struct resolver *resolver, const struct cache_key *key,
                    const struct clean_answer *answer, uint8_t origin, struct etag etag)
{
    struct cache_item item = { answer->message, answer->len, answer->ttl_s,
                               origin,          etag,        answer->ede.code };

    /* A revalidation would not repeat the error, and so make a stale answer look fresh. */
    if (item.ede_code != 0)
        item.etag.len = 0;
    saved_cache_note_answer(&resolver->saved,
                            !has_etag(cache_find(&resolver->cache, key), &item.etag));
    /* An answer in its last second has TTL 0. It is never used, but can still be revalidated. */
    if ((lifetime_s(resolver, &item, false) > 0 || item.etag.len > 0) &&
        item.ede_code != EDE_STALE_NXDOMAIN)
        cache_store(&resolver->cache, key, &item, now_ms());
    else
        cache_remove(&resolver->cache, key);
}

static void on_local_change(void *user)
{
    resolver_invalidate(user);
}

/* An answer stays if its name still goes to the server that gave it, protected as it was then. */
static bool reroute_entry(void *user, struct cache_item *item)
{
    const struct server *server =
        routes_successor(user, item->origin, item->message + DOC_DNS_HEADER_LEN);

    if (server)
        item->origin = server->index;
    return server != NULL;
}

static void replace_routes(struct resolver *resolver, struct routes *routes)
{
    struct routes *old = resolver->routes;

    resolver->routes = routes;
    if (!old)
        return;
    cache_prune(&resolver->cache, reroute_entry, routes);
    pending_reroute_all(resolver);
    for (size_t i = 0; i < routes->count; i++)
        server_take_over(&routes->servers[i]);
    routes_free(old);
}

bool resolver_reload(struct resolver *resolver, struct config *config, struct error *error)
{
    struct routes *routes = routes_new(config, resolver->routes, error);
    struct observers *observers = routes ? observers_new(resolver, routes) : NULL;

    if (routes && !observers)
        fail(error, "out of memory");
    if (!observers || !local_names_reload(resolver->local, config->resolver.hosts_file, error)) {
        observers_free(observers);
        routes_free(routes);
        return false;
    }
    resolver->observers = observers_replace(resolver->observers, observers);
    replace_routes(resolver, routes);
    cache_resize(&resolver->cache, config->resolver.cache_size);
    saved_cache_reconfigure(&resolver->saved);
    resolver_invalidate(resolver);
    return true;
}

struct resolver *resolver_new(struct config *config, struct error *error)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);

    if (!resolver) {
        fail(error, "out of memory");
        return NULL;
    }
    cache_init(&resolver->cache, 0);
    failure_cache_init(&resolver->failures);
    resolver->shuffle_state = random_u32() | 1;
    resolver->local = local_names_new(on_local_change, resolver);
    if (!resolver->local)
        fail(error, "out of memory");
    else if (resolver_reload(resolver, config, error))
        return resolver;
    resolver_free(resolver);
    return NULL;
}

bool resolver_restore_cache(struct resolver *resolver, struct error *error)
{
    return saved_cache_start(&resolver->saved, resolver) || fail(error, "out of memory");
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    saved_cache_fini(&resolver->saved);
    pending_free_all(resolver);
    observers_free(resolver->observers);
    routes_free(resolver->routes);
    local_names_free(resolver->local);
    cache_clear(&resolver->cache);
    failure_cache_clear(&resolver->failures);
    free(resolver);
}

const struct config *resolver_get_config(const struct resolver *resolver)
{
    return resolver->routes->config;
}

struct local_names *resolver_get_local_names(const struct resolver *resolver)
{
    return resolver->local;
}
