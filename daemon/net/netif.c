#include "daemon/net/netif.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

static struct netif *find_or_add(struct netifs *netifs, const struct ifaddrs *item)
{
    struct netif netif = { .is_up = item->ifa_flags & IFF_UP,
                           .has_carrier = item->ifa_flags & IFF_RUNNING };

    /* An IPv4 address may carry a label, as in eth0:1. */
    text_format(netif.name, sizeof netif.name, "%.*s", (int)strcspn(item->ifa_name, ":"),
                item->ifa_name);
    for (size_t i = 0; i < netifs->count; i++)
        if (strcmp(netifs->items[i].name, netif.name) == 0)
            return &netifs->items[i];

    struct netif *items = reallocarray(netifs->items, netifs->count + 1, sizeof *items);

    if (!items)
        return NULL;
    netif.index = if_nametoindex(netif.name);
    netifs->items = items;
    items[netifs->count] = netif;
    return &items[netifs->count++];
}

static bool read_address(struct address *address, const struct sockaddr *from)
{
    if (!from || (from->sa_family != AF_INET && from->sa_family != AF_INET6))
        return false;
    *address = (struct address){ .sa.sa_family = from->sa_family };
    memcpy(address, from, address_len(address));
    return true;
}

static void add_subnet(struct netif *netif, const struct ifaddrs *item)
{
    struct address address, mask;
    uint8_t key[ADDRESS_KEY_LEN];

    if (netif->subnet_count == NETIF_SUBNETS_MAX || !read_address(&address, item->ifa_addr) ||
        !read_address(&mask, item->ifa_netmask) || address_is_loopback(&address) ||
        address_is_link_local(&address))
        return;

    struct network *subnet = &netif->subnets[netif->subnet_count++];

    address_key(&address, key);
    memcpy(subnet->bytes, key, sizeof subnet->bytes);
    address_key(&mask, key);
    subnet->prefix_len = 128;
    for (size_t i = address.sa.sa_family == AF_INET ? 12 : 0; i < 16; i++)
        subnet->prefix_len -= (uint8_t)__builtin_popcount(key[i] ^ 0xffU);
}

bool netifs_read(struct netifs *netifs, struct error *error)
{
    struct ifaddrs *list;
    const struct ifaddrs *item;

    *netifs = (struct netifs){ 0 };
    if (getifaddrs(&list) != 0)
        return fail(error, "cannot list the interfaces: %s", strerror(errno));
    for (item = list; item; item = item->ifa_next) {
        struct netif *netif = find_or_add(netifs, item);

        if (!netif)
            break;
        add_subnet(netif, item);
    }
    bool whole = item == NULL;

    freeifaddrs(list);
    return whole || fail(error, "out of memory");
}
