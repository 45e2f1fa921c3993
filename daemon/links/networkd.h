/* systemd-networkd calls no hook, so docd follows its state files, as systemd-resolved does. */
#ifndef DOCD_LINKS_NETWORKD_H
#define DOCD_LINKS_NETWORKD_H

#include "daemon/base/loop.h"
#include "daemon/links/announcement.h"
#include "daemon/net/netif.h"

/* Zero it and set the first two fields. */
struct networkd_watch {
    void (*changed)(void *user);
    void *user;
    sd_event_source *source;
};

/* Call it again when the network changes: the folder may have appeared since. */
void networkd_watch_start(struct networkd_watch *watch);
void networkd_watch_stop(struct networkd_watch *watch);

/* False, with nothing to finish, if networkd has nothing to say of the interface. */
bool networkd_read(struct announcement *announcement, const struct netif *netif);

#endif
