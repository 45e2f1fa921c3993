#include "daemon/links/pref64.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/base/nat64.h"
#include "daemon/net/netlink.h"

enum {
    RETRY_FIRST_MS = 2000,
    RETRY_MAX_MS = 3600 * 1000,
    REFRESH_LEAD_S = 10, /* before the TTL ends: RFC 7050 section 3 */
    REFRESH_MIN_S = 300, /* whatever the TTL, for the sake of a metered link */
};

struct pref64 {
    struct resolver *resolver;
    void (*changed)(void *user);
    void *user;

    struct netlink_watch netlink;
    struct network advertised;
    unsigned advertised_on;
    struct timer advertisement_over;

    struct network resolved;
    uint64_t network_hash; /* of what it was looked up on */
    struct lookup *lookup;
    struct timer next_lookup;
    uint64_t retry_ms;
};

struct network pref64_get(const struct pref64 *pref64)
{
    if (!pref64)
        return (struct network){ 0 };
    return pref64->advertised.prefix_len > 0 ? pref64->advertised : pref64->resolved;
}

/* With no prefix in it, the answer holds until the network changes. */
static void on_answer(void *user, const struct answer *answer)
{
    struct pref64 *pref64 = user;
    struct doc_dns_parser parser;
    struct doc_dns_record record;
    struct network prefix;

    doc_dns_parse_begin(&parser, answer->message, answer->len);
    unsigned rcode = parser.flags & DOC_DNS_RCODE_MASK;

    if (answer->from.source == SOURCE_STALE ||
        (rcode != DOC_DNS_NOERROR && rcode != DOC_DNS_NXDOMAIN)) {
        timer_after(&pref64->next_lookup, pref64->retry_ms);
        pref64->retry_ms =
            pref64->retry_ms < RETRY_MAX_MS / 2 ? 2 * pref64->retry_ms : RETRY_MAX_MS;
        return;
    }
    pref64->retry_ms = RETRY_FIRST_MS;
    pref64->resolved = (struct network){ 0 };
    while (pref64->resolved.prefix_len == 0 && doc_dns_parse_next(&parser, &record)) {
        if (record.type != DOC_DNS_AAAA || record.rdata_len != 16 ||
            !nat64_prefix_from_address(&prefix, answer->message + record.rdata_pos))
            continue;
        uint64_t wait_s = record.ttl > REFRESH_MIN_S ? record.ttl - REFRESH_LEAD_S : REFRESH_MIN_S;

        pref64->resolved = prefix;
        timer_after(&pref64->next_lookup, wait_s * 1000);
    }
    pref64->changed(pref64->user);
}

static void look_up(void *user)
{
    struct pref64 *pref64 = user;
    struct query query = {
        .question = { .type = DOC_DNS_AAAA, .rclass = DOC_DNS_CLASS_IN },
        .refresh = true,
        .for_dns64 = true,
        .on_answer = on_answer,
        .user = pref64,
    };

    memcpy(query.question.name, NAT64_DISCOVERY_NAME, doc_dns_name_len(NAT64_DISCOVERY_NAME));
    lookup_cancel(&pref64->lookup);
    if (pref64->advertised.prefix_len == 0)
        resolver_ask(pref64->resolver, &query, &pref64->lookup);
}

static void look_again(struct pref64 *pref64)
{
    lookup_cancel(&pref64->lookup);
    pref64->retry_ms = RETRY_FIRST_MS;
    timer_after(&pref64->next_lookup, 0);
}

static void end_advertisement(void *user)
{
    struct pref64 *pref64 = user;

    timer_stop(&pref64->advertisement_over);
    pref64->advertised = pref64->resolved = (struct network){ 0 };
    look_again(pref64);
    pref64->changed(pref64->user);
}

/* Of several prefixes, the first stays for as long as it is advertised. */
static void on_router_option(void *user, unsigned ifindex, const uint8_t *option, size_t len)
{
    struct pref64 *pref64 = user;
    struct network prefix;
    uint32_t lifetime_s;

    if (!nat64_prefix_from_option(&prefix, &lifetime_s, option, len))
        return;
    if (pref64->advertised.prefix_len == 0 && lifetime_s > 0) {
        pref64->advertised = prefix;
        pref64->advertised_on = ifindex;
        pref64->changed(pref64->user);
    }
    if (ifindex == pref64->advertised_on &&
        memcmp(&prefix, &pref64->advertised, sizeof prefix) == 0)
        timer_after(&pref64->advertisement_over, (uint64_t)lifetime_s * 1000);
}

/* Of the IPv6 subnets that are up, and the servers that links bring. A sum, so in any order. */
static uint64_t hash_network(const struct netifs *netifs, const struct config *config)
{
    uint64_t hash = 1;

    for (const struct netif *netif = netifs->items; netif && netif < netifs->items + netifs->count;
         netif++)
        for (size_t i = 0; netif->has_carrier && i < netif->subnet_count; i++)
            if (!network_is_ipv4(&netif->subnets[i]))
                hash += hash_bytes(&netif->subnets[i], sizeof netif->subnets[i]);
    for (size_t i = 0; i < config->upstream_count; i++)
        hash += hash_bytes(config->upstreams[i].uri.text, strlen(config->upstreams[i].uri.text));
    return hash;
}

void pref64_follow(struct pref64 *pref64, const struct netifs *netifs)
{
    uint64_t hash = hash_network(netifs, resolver_get_config(pref64->resolver));
    bool router_is_there = false;

    for (size_t i = 0; i < netifs->count; i++)
        if (netifs->items[i].index == pref64->advertised_on)
            router_is_there = netifs->items[i].has_carrier;
    if (pref64->advertised.prefix_len > 0 && !router_is_there)
        end_advertisement(pref64);
    if (hash != pref64->network_hash)
        look_again(pref64);
    pref64->network_hash = hash;
}

struct pref64 *pref64_new(struct resolver *resolver, void (*changed)(void *user), void *user)
{
    struct pref64 *pref64 = malloc(sizeof *pref64);

    if (!pref64)
        return NULL;
    *pref64 = (struct pref64){
        .resolver = resolver,
        .changed = changed,
        .user = user,
        .netlink = { .user = pref64, .router_option = on_router_option },
    };
    if (!timer_init(&pref64->advertisement_over, end_advertisement, pref64) ||
        !timer_init(&pref64->next_lookup, look_up, pref64)) {
        pref64_free(pref64);
        return NULL;
    }
    netlink_subscribe(&pref64->netlink);
    return pref64;
}

void pref64_free(struct pref64 *pref64)
{
    if (!pref64)
        return;
    netlink_unsubscribe(&pref64->netlink);
    lookup_cancel(&pref64->lookup);
    timer_fini(&pref64->advertisement_over);
    timer_fini(&pref64->next_lookup);
    free(pref64);
}
