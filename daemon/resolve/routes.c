#include "daemon/resolve/routes.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { TYPE_DS = 43 };

static_assert(CONFIG_UPSTREAMS_MAX <= 8 * sizeof(server_set), "a bit for each upstream");

/* A key or an authority may be replaced because it was stolen, so its answers go with it. */
static bool is_same_server(const struct server *a, const struct server *b)
{
    const struct upstream_config *first = a->config, *second = b->config;

    return strcmp(first->uri.text, second->uri.text) == 0 &&
           strcmp(first->link, second->link) == 0 &&
           strcmp(first->interface, second->interface) == 0 && a->is_protected == b->is_protected &&
           a->is_trusted == b->is_trusted &&
           security_trusts_alike(&first->security, &second->security);
}

/* One URI may stand in several sections, so each old server hands its counters on just once. */
static void take_over(struct routes *routes, const struct routes *previous)
{
    server_set heirs = 0;

    for (size_t old = 0; old < previous->count; old++) {
        for (size_t i = 0; i < routes->count; i++)
            if (is_same_server(&previous->servers[old], &routes->servers[i]))
                routes->successors[old] |= server_bit(i);

        struct server *heir = routes_pick(routes, routes->successors[old] & ~heirs);

        if (heir) {
            server_inherit(heir, &previous->servers[old]);
            heirs |= server_bit(heir->index);
        }
    }
}

/* The first of the previous servers that is the same as this one, and is not lent yet. */
static struct server *find_lender(struct routes *previous, const struct upstream_config *config,
                                  server_set *lent)
{
    for (size_t i = 0; previous && i < previous->count; i++) {
        if (!(*lent & server_bit(i)) && upstream_can_serve(previous->servers[i].upstream, config)) {
            *lent |= server_bit(i);
            return &previous->servers[i];
        }
    }
    return NULL;
}

struct routes *routes_new(struct config *config, struct routes *previous, struct error *error)
{
    size_t count = config->upstream_count;
    server_set lent = 0;
    struct routes *routes = calloc(1, sizeof *routes + count * sizeof routes->servers[0]);

    if (!routes) {
        fail(error, "out of memory");
        return NULL;
    }
    routes->config = config_ref(config);
    routes->count = count;
    for (size_t i = 0; i < count; i++) {
        struct server *lender = find_lender(previous, &config->upstreams[i], &lent);

        if (!server_init(&routes->servers[i], &config->upstreams[i], (uint8_t)i, lender, error)) {
            routes_free(routes);
            return NULL;
        }
    }
    if (previous)
        take_over(routes, previous);
    return routes;
}

void routes_free(struct routes *routes)
{
    if (!routes)
        return;
    for (size_t i = 0; i < routes->count; i++)
        server_fini(&routes->servers[i]);
    config_unref(routes->config);
    free(routes);
}

/* The length of the longest domain that holds the name, or 0. No Domains= stands for the root. */
static size_t match_len(const struct names *domains, const uint8_t *name)
{
    size_t longest = domains->count == 0 ? 1 : 0;

    for (size_t i = 0; i < domains->count; i++) {
        size_t len = doc_dns_name_len(domains->items[i]);

        if (len > longest && doc_dns_name_is_under(name, domains->items[i]))
            longest = len;
    }
    return longest;
}

struct route routes_find(const struct routes *routes, const uint8_t *name)
{
    struct special_zone special =
        special_zone_find(name, routes->config->resolver.private_is_local);
    /* Any domain but the root overrides PrivateZones=. Other zones have to be named. */
    size_t longest = special.kind == SPECIAL_NONE      ? 1
                     : special.kind == SPECIAL_PRIVATE ? 2
                                                       : special.len;
    server_set servers = 0;

    for (size_t i = 0; i < routes->count; i++) {
        size_t len = match_len(&routes->config->upstreams[i].domains, name);

        if (len > longest) {
            longest = len;
            servers = 0;
        }
        if (len == longest)
            servers |= server_bit(i);
    }
    return servers ? (struct route){ .servers = servers } : (struct route){ .special = special };
}

struct route routes_find_for(const struct routes *routes, const struct doc_dns_question *question)
{
    const uint8_t *name = question->name;
    struct route route = routes_find(routes, name);

    /* A validator needs the parent's proof that a private zone is unsigned (RFC 8375 section 4). */
    if (question->type != TYPE_DS || *name == 0 ||
        (route.servers == 0 && route.special.kind != SPECIAL_PRIVATE))
        return route;
    struct route parent = routes_find(routes, name + *name + 1);

    return parent.servers ? parent : route;
}

struct server *routes_pick(struct routes *routes, server_set set)
{
    struct server *first = NULL;

    for (size_t i = 0; i < routes->count; i++) {
        if (!(set & server_bit(i)))
            continue;
        if (!server_is_down(&routes->servers[i]))
            return &routes->servers[i];
        if (!first)
            first = &routes->servers[i];
    }
    return first;
}

struct server *routes_successor(struct routes *routes, uint8_t previous_index, const uint8_t *name)
{
    return routes_pick(routes,
                       routes->successors[previous_index] & routes_find(routes, name).servers);
}
