/* A machine whose network never changes. */
#include <string.h>

#include "daemon/net/netlink.h"
#include "daemon/resolve/local_machine.h"

char *machine_hosts_lines(const char *own_name, size_t *own_len)
{
    (void)own_name;
    *own_len = 0;
    return strdup("198.51.100.1 _gateway\n198.51.100.2 _outbound\n");
}

void netlink_subscribe(struct netlink_watch *watch)
{
    watch->subscribed = true;
}

void netlink_unsubscribe(struct netlink_watch *watch)
{
    watch->subscribed = false;
}
