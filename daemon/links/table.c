#include "daemon/links/table.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/check.h"
#include "daemon/config/names.h"

/* What NetworkManager gives resolvconf in place of an interface: all its links, merged. */
#define MERGED_LINKS "NetworkManager"

/* A subnet that is wider than these is no LAN, but a claim on other people's addresses. */
enum { IPV4_SUBNET_MIN = 96 + 8, IPV6_SUBNET_MIN = 32 };

const struct link_config *link_section(const struct config *config, const char *interface)
{
    for (const struct link_config *link = config->links; link < config->links + config->link_count;
         link++)
        for (size_t i = 0; i < link->names.count; i++)
            if (fnmatch(link->names.items[i], interface, 0) == 0)
                return link;
    return NULL;
}

static bool is_private_label(const uint8_t *name)
{
    /* RFC 6762 appendix G, RFC 6761 section 6.2, and what many routers use. */
    static const char *const labels[] = { "\3lan",       "\4home",    "\4corp", "\10internal",
                                          "\10intranet", "\7private", "\4test", "\13localdomain" };

    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (doc_dns_name_equal(name, (const uint8_t *)labels[i]))
            return true;
    return false;
}

/* Domains=. reserves nothing: it is what an upstream has by default. */
static bool reserves(const struct names *domains, const uint8_t *name)
{
    for (size_t i = 0; i < domains->count; i++)
        if (domains->items[i][0] != 0 && doc_dns_name_is_under(name, domains->items[i]))
            return true;
    return false;
}

/* The longest domain wins a name, so what lies under a configured one must be kept from links. */
static bool may_claim(const struct config *config, const uint8_t *domain)
{
    if (domain[0] == 0 || (domain[domain[0] + 1] == 0 && !is_private_label(domain)) ||
        doc_dns_name_is_under(domain, (const uint8_t *)"\5onion"))
        return false;
    for (size_t i = 0; i < config->upstream_count; i++)
        if (reserves(&config->upstreams[i].domains, domain))
            return false;
    for (size_t i = 0; i < config->link_count; i++)
        if (reserves(&config->links[i].domains, domain))
            return false;
    return true;
}

static bool add_reverse_zones(struct link *link, const struct config *config,
                              const struct netif *netif)
{
    struct names zones = { 0 };
    bool ok = true;

    for (size_t i = 0; ok && i < netif->subnet_count; i++) {
        const struct network *subnet = &netif->subnets[i];

        if (subnet->prefix_len >= (network_is_ipv4(subnet) ? IPV4_SUBNET_MIN : IPV6_SUBNET_MIN))
            ok = names_add_reverse_zones(&zones, subnet);
    }
    for (size_t i = 0; ok && i < zones.count; i++)
        ok = !may_claim(config, zones.items[i]) || names_add(&link->domains, zones.items[i]);
    names_fini(&zones);
    return ok;
}

static bool add_domains(struct link *link, const struct announcement *announcement,
                        const struct config *config)
{
    const struct link_config *section = &config->links[link->section];

    for (size_t i = 0; i < announcement->domains.count; i++) {
        const uint8_t *domain = announcement->domains.items[i];
        bool granted = section->has_domains ? domain[0] && names_cover(&section->domains, domain)
                                            : may_claim(config, domain);

        if (!granted && !names_add(&link->refused, domain))
            return false;
        if (granted && !section->has_domains && !names_add(&link->domains, domain))
            return false;
        if (granted && names_have(&announcement->search, domain) &&
            !names_add(&link->search, domain))
            return false;
    }
    return true;
}

static bool is_local(const struct netifs *netifs, const struct address *address)
{
    uint8_t key[ADDRESS_KEY_LEN];

    address_key(address, key);
    for (const struct netif *netif = netifs->items; netif && netif < netifs->items + netifs->count;
         netif++)
        for (size_t i = 0; i < netif->subnet_count; i++)
            if (memcmp(netif->subnets[i].bytes, key, sizeof netif->subnets[i].bytes) == 0)
                return true;
    return address_is_loopback(address);
}

static bool has_server(const struct link *link, const struct address *address)
{
    for (size_t i = 0; i < link->server_count; i++)
        if (address_equal(&link->servers[i].address, address))
            return true;
    return false;
}

static void add_servers(struct link *link, const struct announcement *announcement,
                        const struct config *config, const struct netifs *netifs)
{
    for (size_t i = 0; i < announcement->server_count && link->server_count < LINK_SERVERS_MAX;
         i++) {
        const struct address *address = &announcement->servers[i];

        if (!has_server(link, address) && !config_is_own_listener(config, address))
            link->servers[link->server_count++] =
                (struct link_server){ *address, is_local(netifs, address) };
    }
    if (link->state == LINK_NO_SERVERS && link->server_count > 0)
        link->state = LINK_USED;
}

const struct link *link_table_find(const struct link_table *table, const char *name)
{
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->items[i].name, name) == 0)
            return &table->items[i];
    return NULL;
}

static bool start_link(struct link *link, const struct config *config, const struct netifs *netifs)
{
    const struct link_config *section = link_section(config, link->name);
    const struct netif *netif = netifs_find(netifs, link->name);
    bool is_up = netif ? netif->is_up : strcmp(link->name, MERGED_LINKS) == 0;

    link->state = !section ? LINK_UNNAMED : is_up ? LINK_NO_SERVERS : LINK_DOWN;
    link->section = section ? (size_t)(section - config->links) : config->link_count;
    link->ifindex = netif ? netif->index : 0;
    for (size_t i = 0; netif && i < netif->subnet_count; i++)
        link->has_ipv6 |= !network_is_ipv4(&netif->subnets[i]);
    if (section && section->has_domains)
        return names_add_all(&link->domains, &section->domains);
    return !section || !netif || add_reverse_zones(link, config, netif);
}

bool link_table_add(struct link_table *table, const struct announcement *announcement,
                    const struct config *config, const struct netifs *netifs)
{
    struct link *link = (struct link *)link_table_find(table, announcement->interface);

    if (!link) {
        struct link *items = reallocarray(table->items, table->count + 1, sizeof *items);

        if (!items)
            return false;
        table->items = items;
        link = &items[table->count++];
        *link = (struct link){ .metric = announcement->metric };
        memcpy(link->name, announcement->interface, sizeof link->name);
        if (!start_link(link, config, netifs))
            return false;
    }
    if (announcement->metric < link->metric)
        link->metric = announcement->metric;
    table->has_split_links |= strcmp(announcement->program, MERGED_LINKS) == 0;
    add_servers(link, announcement, config, netifs);
    return link->state == LINK_UNNAMED || add_domains(link, announcement, config);
}

static int by_preference(const void *first, const void *second)
{
    const struct link *a = first, *b = second;

    if (a->section != b->section)
        return a->section < b->section ? -1 : 1;
    if (a->metric != b->metric)
        return a->metric < b->metric ? -1 : 1;
    return strcmp(a->name, b->name);
}

void link_table_finish(struct link_table *table)
{
    struct link *merged = (struct link *)link_table_find(table, MERGED_LINKS);

    /* It would send one link's names to another's servers. */
    if (merged && merged->state == LINK_USED && table->has_split_links)
        merged->state = LINK_SUPERSEDED;
    if (table->count > 0)
        qsort(table->items, table->count, sizeof *table->items, by_preference);
}

void link_table_fini(struct link_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        names_fini(&table->items[i].domains);
        names_fini(&table->items[i].search);
        names_fini(&table->items[i].refused);
    }
    free(table->items);
    *table = (struct link_table){ 0 };
}
