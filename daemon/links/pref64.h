/* Finds the network's NAT64 prefix: in router advertisements, or else through the DNS. */
#ifndef DOCD_LINKS_PREF64_H
#define DOCD_LINKS_PREF64_H

#include "daemon/net/netif.h"
#include "daemon/resolve/resolver.h"

struct pref64;

/* `changed` is called from the loop, and must not call back. NULL when out of memory. */
struct pref64 *pref64_new(struct resolver *resolver, void (*changed)(void *user), void *user);
/* Takes NULL. */
void pref64_free(struct pref64 *pref64);

/* Of length 0 while none is known, and for NULL. */
struct network pref64_get(const struct pref64 *pref64);
/* Looks again if the interfaces, or the upstreams of the resolver, are not what they were. */
void pref64_follow(struct pref64 *pref64, const struct netifs *netifs);

#endif
