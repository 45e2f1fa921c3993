/* A machine with one interface, and no systemd-networkd. */
#include <stdlib.h>

#include "daemon/links/networkd.h"
#include "tests/fuzz/fuzz.h"

bool netifs_read(struct netifs *netifs, struct error *error)
{
    (void)error;
    *netifs = (struct netifs){ malloc(sizeof *netifs->items), 1 };
    CHECK(netifs->items);
    *netifs->items = (struct netif){ "eth0", 2, true, true, .subnet_count = 1 };
    return network_parse(&netifs->items->subnets[0], "10.0.0.2/23");
}

void networkd_watch_start(struct networkd_watch *watch)
{
    (void)watch;
}

void networkd_watch_stop(struct networkd_watch *watch)
{
    (void)watch;
}

bool networkd_read(struct announcement *announcement, const struct netif *netif)
{
    (void)announcement;
    (void)netif;
    return false;
}
