#include "daemon/links/derive.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/nat64.h"
#include "daemon/config/names.h"

static bool add_address(struct addresses *list, const struct address *address)
{
    for (size_t i = 0; i < list->count; i++)
        if (address_equal(&list->items[i], address))
            return true;
    struct address *items = reallocarray(list->items, list->count + 1, sizeof *items);

    if (!items)
        return false;
    items[list->count++] = *address;
    list->items = items;
    return true;
}

/* After the others, since IPv4 may work too, and fails at once where it does not. */
static bool add_translated(struct addresses *list, const struct network *prefix)
{
    struct address translated;

    for (size_t i = 0, count = list->count; i < count; i++)
        if (nat64_map(prefix, &list->items[i], &translated) && !add_address(list, &translated))
            return false;
    return true;
}

static void follow_zones(struct addresses *list)
{
    for (size_t i = 0; i < list->count; i++)
        address_follow_zone(&list->items[i]);
}

static struct address scoped(const struct link *link, const struct link_server *server)
{
    struct address address = server->address;

    if (address.sa.sa_family == AF_INET6 && address_is_link_local(&address))
        address.in6.sin6_scope_id = link->ifindex;
    return address;
}

static bool add_bootstrap(struct upstream_config *upstream, const struct link_table *table)
{
    for (const struct link *link = table->items; link && link < table->items + table->count;
         link++) {
        if (link->state != LINK_USED ||
            (upstream->interface[0] && strcmp(upstream->interface, link->name) != 0))
            continue;
        for (size_t i = 0; i < link->server_count; i++) {
            struct address address = scoped(link, &link->servers[i]);

            if (!add_address(&upstream->bootstrap, &address))
                return false;
        }
    }
    return true;
}

static bool add_upstream(struct config *config, const struct link *link,
                         const struct link_server *server, const struct names *domains)
{
    struct upstream_config *upstream = &config->upstreams[config->upstream_count++];
    struct address address = scoped(link, server);
    char host[ADDRESS_TEXT_MAX], uri[URI_MAX];
    struct error error;

    *upstream = (struct upstream_config){ .owner = config };
    memcpy(upstream->link, link->name, sizeof link->name);
    if (link->ifindex != 0 && !server->is_local)
        memcpy(upstream->interface, link->name, sizeof link->name);
    text_format(uri, sizeof uri, "dns://%s", address_format(&server->address, host));
    if (!uri_parse(&upstream->uri, uri, &error))
        return false;
    upstream->uri.address = address;
    return add_address(&upstream->addresses, &address) &&
           names_add_all(&upstream->domains, domains);
}

/* One server of each link, then the next of each, so that a full table leaves out spares first. */
static size_t servers_per_link(const struct config *config, const struct link_table *table)
{
    size_t each = LINK_SERVERS_MAX;

    for (; each > 1; each--) {
        size_t total = config->upstream_count;

        for (const struct link *link = table->items; link && link < table->items + table->count;
             link++)
            if (link->state == LINK_USED)
                total += link->server_count < each ? link->server_count : each;
        if (total <= CONFIG_UPSTREAMS_MAX)
            break;
    }
    return each;
}

/* No domains would mean all names. */
static bool add_link(struct config *config, const struct link *link, size_t server_count,
                     bool finds_prefix)
{
    struct names domains = { 0 };
    bool ok = names_add_all(&domains, &link->domains) &&
              (!finds_prefix || names_add(&domains, NAT64_DISCOVERY_NAME)) &&
              names_add_all(&config->resolver.link_domains, &link->domains) &&
              names_add_all(&config->resolver.link_search, &link->search);

    for (size_t i = 0; ok && domains.count > 0 && i < link->server_count && i < server_count; i++) {
        if (config->upstream_count < CONFIG_UPSTREAMS_MAX)
            ok = add_upstream(config, link, &link->servers[i], &domains);
        else
            log_limited(LOG_WARNING, "%s is left out: docd has %d upstreams, which is the most",
                        link->name, CONFIG_UPSTREAMS_MAX);
    }
    names_fini(&domains);
    return ok;
}

static bool add_links(struct config *config, const struct link_table *table)
{
    size_t server_count = servers_per_link(config, table);
    bool any_has_ipv6 = false;

    for (const struct link *link = table->items; link && link < table->items + table->count; link++)
        any_has_ipv6 |= link->state == LINK_USED && link->has_ipv6;
    /* The network's own servers know its prefix, and an IPv4 VPN's do not. */
    for (const struct link *link = table->items; link && link < table->items + table->count; link++)
        if (link->state == LINK_USED &&
            !add_link(config, link, server_count,
                      config->resolver.dns64_auto && link->has_ipv6 == any_has_ipv6))
            return false;
    return true;
}

static bool extend(struct config *config, const struct link_table *table)
{
    const struct network *prefix = &config->resolver.dns64_prefix;

    for (size_t i = 0; i < config->upstream_count; i++) {
        struct upstream_config *upstream = &config->upstreams[i];

        follow_zones(&upstream->addresses);
        follow_zones(&upstream->bootstrap);
        if (!add_translated(&upstream->addresses, prefix) ||
            !add_translated(&upstream->bootstrap, prefix) ||
            (upstream->bootstrap_links && !add_bootstrap(upstream, table)))
            return false;
    }
    return add_links(config, table);
}

/* A portal's answers are lies, so there is no cache to keep them. */
static bool give_all_to(struct config *config, const struct link *link)
{
    config_drop_upstreams(config);
    config->resolver.cache_size = 0;
    for (size_t i = 0; i < link->server_count; i++)
        if (!add_upstream(config, link, &link->servers[i], &(struct names){ 0 }))
            return false;
    return names_add_all(&config->resolver.link_search, &link->search);
}

static bool names_a_zone(const struct addresses *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].zone[0])
            return true;
    return false;
}

bool follows_network(const struct config *config)
{
    for (size_t i = 0; i < config->upstream_count; i++)
        if (names_a_zone(&config->upstreams[i].addresses) ||
            names_a_zone(&config->upstreams[i].bootstrap))
            return true;
    return config->link_count > 0 || config->resolver.dns64_auto;
}

struct config *derive_config(struct config *base, const struct surroundings *around)
{
    if (!follows_network(base) && base->resolver.dns64_prefix.prefix_len == 0)
        return config_ref(base);

    struct config *config = config_derive(base);

    if (!config)
        return NULL;
    if (base->resolver.dns64_auto)
        config->resolver.dns64_prefix = around->found_prefix;
    if (around->unprotected ? give_all_to(config, around->unprotected)
                            : extend(config, around->links))
        return config;
    config_unref(config);
    return NULL;
}

static bool addresses_equal(const struct addresses *a, const struct addresses *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (!address_equal(&a->items[i], &b->items[i]))
            return false;
    return a->count == b->count;
}

static bool upstreams_equal(const struct upstream_config *a, const struct upstream_config *b)
{
    return strcmp(a->link, b->link) == 0 && strcmp(a->interface, b->interface) == 0 &&
           addresses_equal(&a->addresses, &b->addresses) &&
           addresses_equal(&a->bootstrap, &b->bootstrap) && names_equal(&a->domains, &b->domains);
}

bool derived_equal(const struct config *a, const struct config *b)
{
    if (a->upstream_count != b->upstream_count ||
        a->resolver.cache_size != b->resolver.cache_size ||
        !names_equal(&a->resolver.link_search, &b->resolver.link_search) ||
        memcmp(&a->resolver.dns64_prefix, &b->resolver.dns64_prefix, sizeof(struct network)) != 0)
        return false;
    for (size_t i = 0; i < a->upstream_count; i++)
        if (!upstreams_equal(&a->upstreams[i], &b->upstreams[i]))
            return false;
    return true;
}
