/* The machine's network interfaces, as they are at one moment. */
#ifndef DOCD_NETIF_H
#define DOCD_NETIF_H

#include <net/if.h>
#include <string.h>

#include "daemon/base/address.h"

enum { NETIF_SUBNETS_MAX = 16 };

struct netif {
    char name[IF_NAMESIZE];
    unsigned index;
    bool is_up, has_carrier;
    /* Its first addresses, whole, each with its prefix length. None is loopback or link-local. */
    struct network subnets[NETIF_SUBNETS_MAX];
    size_t subnet_count;
};

struct netifs {
    struct netif *items; /* the caller frees them, after a failure too */
    size_t count;
};

bool netifs_read(struct netifs *netifs, struct error *error);

/* NULL if there is none of that name. */
static inline const struct netif *netifs_find(const struct netifs *netifs, const char *name)
{
    for (size_t i = 0; i < netifs->count; i++)
        if (strcmp(netifs->items[i].name, name) == 0)
            return &netifs->items[i];
    return NULL;
}

#endif
