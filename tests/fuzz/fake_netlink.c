/* A machine whose network never changes. */
#include "daemon/net/netlink.h"

void netlink_subscribe(struct netlink_watch *watch)
{
    watch->subscribed = true;
}

void netlink_unsubscribe(struct netlink_watch *watch)
{
    watch->subscribed = false;
}
