/* News of the machine's interfaces, addresses, routes and rules, from one rtnetlink socket. */
#ifndef DOCD_NETLINK_H
#define DOCD_NETLINK_H

#include <sys/queue.h>

#include "daemon/base/base.h"

/* Zero it and set `user` and a callback. It must not move in memory while it is subscribed. */
struct netlink_watch {
    /*
     * Called from the loop, once for a burst of changes. It says only that something may have
     * changed: look again at what concerns you. It may subscribe and unsubscribe any watch.
     */
    void (*changed)(void *user);
    void *user;
    /* A whole option that the kernel passes on from a router advertisement. Unsubscribe nothing. */
    void (*router_option)(void *user, unsigned ifindex, const uint8_t *option, size_t len);

    LIST_ENTRY(netlink_watch) entry;
    bool subscribed, due;
};

/* Where netlink is not to be had, this logs that once, and `changed` is never called. */
void netlink_subscribe(struct netlink_watch *watch);
/* Safe on a watch that is not subscribed. */
void netlink_unsubscribe(struct netlink_watch *watch);

#endif
