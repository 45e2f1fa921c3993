#include "daemon/net/netlink.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"

enum {
    BURST_MS = 20, /* a new lease is an address and a few routes, each a message of its own */
    READS_PER_TURN = 64,
};

static LIST_HEAD(, netlink_watch) watches;
static int fd = -1;
static struct watch readable;
static struct timer burst_over;

static struct netlink_watch *first_due(void)
{
    struct netlink_watch *watch = LIST_FIRST(&watches);

    while (watch && !watch->due)
        watch = LIST_NEXT(watch, entry);
    return watch;
}

static void notify(void *user)
{
    struct netlink_watch *watch;

    (void)user;
    LIST_FOREACH(watch, &watches, entry)
        watch->due = watch->changed != NULL;
    /* From the start each time, since a callback may change the list. */
    while ((watch = first_due())) {
        watch->due = false;
        watch->changed(watch->user);
    }
}

/* The start of a message, which is all of it for the options that matter. */
struct message {
    struct nlmsghdr header;
    struct nduseroptmsg router;
    uint8_t option[64];
};

static void pass_on_option(const struct message *message, size_t len)
{
    const struct netlink_watch *watch;

    if (len < offsetof(struct message, option) || message->header.nlmsg_type != RTM_NEWNDUSEROPT ||
        message->router.nduseropt_opts_len > len - offsetof(struct message, option))
        return;
    LIST_FOREACH(watch, &watches, entry)
        if (watch->router_option)
            watch->router_option(watch->user, (unsigned)message->router.nduseropt_ifindex,
                                 message->option, message->router.nduseropt_opts_len);
}

static void on_readable(void *user, uint32_t events)
{
    struct message message;

    (void)user;
    (void)events;
    /* ENOBUFS says that messages were lost, which is as good as having read them. */
    for (int i = 0; i < READS_PER_TURN; i++) {
        ssize_t len = recv(fd, &message, sizeof message, 0);

        if (len > 0)
            pass_on_option(&message, (size_t)len);
        else if (errno != ENOBUFS)
            break;
    }
    if (!timer_is_set(&burst_over))
        timer_after(&burst_over, BURST_MS);
}

static uint32_t group_bit(enum rtnetlink_groups group)
{
    return 1U << (group - 1);
}

static bool open_socket(void)
{
    struct sockaddr_nl groups = {
        .nl_family = AF_NETLINK,
        .nl_groups = group_bit(RTNLGRP_LINK) | group_bit(RTNLGRP_IPV4_IFADDR) |
                     group_bit(RTNLGRP_IPV6_IFADDR) | group_bit(RTNLGRP_IPV4_ROUTE) |
                     group_bit(RTNLGRP_IPV6_ROUTE) | group_bit(RTNLGRP_IPV4_RULE) |
                     group_bit(RTNLGRP_IPV6_RULE) | group_bit(RTNLGRP_ND_USEROPT),
    };

    fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    return fd >= 0 && bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0 &&
           timer_init(&burst_over, notify, NULL) &&
           watch_init(&readable, fd, EPOLLIN, on_readable, NULL);
}

static void close_socket(void)
{
    watch_fini(&readable);
    timer_fini(&burst_over);
    if (fd >= 0)
        close(fd);
    fd = -1;
}

void netlink_subscribe(struct netlink_watch *watch)
{
    static bool warned;

    if (watch->subscribed)
        return;
    watch->subscribed = true;
    watch->due = false;
    LIST_INSERT_HEAD(&watches, watch, entry);
    if (fd >= 0 || open_socket())
        return;
    if (!warned)
        log_line(LOG_NOTICE, "cannot follow changes of the network: netlink: %s", strerror(errno));
    warned = true;
    close_socket();
}

void netlink_unsubscribe(struct netlink_watch *watch)
{
    if (!watch->subscribed)
        return;
    watch->subscribed = false;
    LIST_REMOVE(watch, entry);
    if (LIST_EMPTY(&watches))
        close_socket();
}
