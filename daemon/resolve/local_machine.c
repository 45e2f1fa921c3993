#include "daemon/resolve/local_machine.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/address.h"

enum { GATEWAYS_MAX = 16, DUMP_BUFFER_LEN = 8192 };

struct gateways {
    struct gateway {
        struct address address;
        uint32_t metric;
    } items[GATEWAYS_MAX]; /* by metric */
    size_t count;
};

static void print_line(FILE *out, const struct address *address, const char *name)
{
    const void *bytes = &address->in6.sin6_addr;
    char text[INET6_ADDRSTRLEN];

    if (address->sa.sa_family == AF_INET)
        bytes = &address->in.sin_addr;
    (void)fprintf(out, "%s %s\n", inet_ntop(address->sa.sa_family, bytes, text, sizeof text), name);
}

/* A link-local IPv6 address is of no use without its interface, which no answer can carry. */
static bool read_usable(struct address *out, const struct sockaddr *address)
{
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return false;
    memcpy(out, address, address->sa_family == AF_INET ? sizeof out->in : sizeof out->in6);
    return !address_is_loopback(out) &&
           !(address->sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&out->in6.sin6_addr));
}

static bool is_ipv4_link_local(const struct address *address)
{
    return address->sa.sa_family == AF_INET && ntohl(address->in.sin_addr.s_addr) >> 16 == 0xa9fe;
}

static void print_own_addresses(FILE *out, const char *own_name)
{
    struct ifaddrs *list;
    struct address address;

    if (getifaddrs(&list) != 0)
        return;
    for (int link_local = 0; link_local <= 1; link_local++)
        for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
            if (read_usable(&address, entry->ifa_addr) &&
                is_ipv4_link_local(&address) == link_local)
                print_line(out, &address, own_name);
    freeifaddrs(list);
}

static const struct rtattr *find_attribute(const void *start, size_t len, unsigned type)
{
    for (size_t pos = 0; pos + sizeof(struct rtattr) <= len;) {
        const struct rtattr *attribute = (const void *)((const char *)start + pos);

        if (attribute->rta_len < sizeof *attribute)
            break;
        if (attribute->rta_type == type)
            return attribute;
        pos += RTA_ALIGN(attribute->rta_len);
    }
    return NULL;
}

static uint32_t find_number(const void *attributes, size_t len, unsigned type)
{
    const struct rtattr *attribute = find_attribute(attributes, len, type);

    return attribute ? *(const uint32_t *)(attribute + 1) : 0;
}

static void add_next_hop(struct gateways *gateways, const void *attributes, size_t len,
                         uint32_t interface, uint32_t metric)
{
    const struct rtattr *via = find_attribute(attributes, len, RTA_GATEWAY);

    if (!via || gateways->count == GATEWAYS_MAX)
        return;
    struct address address =
        address_from_bytes((const uint8_t *)(via + 1), via->rta_len - sizeof *via, 53);
    size_t i = gateways->count++;

    if (address.sa.sa_family == AF_INET6)
        address.in6.sin6_scope_id = interface;
    for (; i > 0 && gateways->items[i - 1].metric > metric; i--)
        gateways->items[i] = gateways->items[i - 1];
    gateways->items[i] = (struct gateway){ address, metric };
}

static void read_route(struct gateways *gateways, const struct nlmsghdr *message)
{
    const struct rtmsg *route = (const void *)(message + 1);
    const void *attributes = route + 1;
    size_t len = message->nlmsg_len - sizeof *message - sizeof *route;

    if (route->rtm_dst_len != 0 || route->rtm_src_len != 0 || route->rtm_table != RT_TABLE_MAIN)
        return;
    uint32_t metric = find_number(attributes, len, RTA_PRIORITY);
    const struct rtattr *hops = find_attribute(attributes, len, RTA_MULTIPATH);

    add_next_hop(gateways, attributes, len, find_number(attributes, len, RTA_OIF), metric);
    for (size_t pos = sizeof *hops; hops && pos < hops->rta_len;) {
        const struct rtnexthop *hop = (const void *)((const char *)hops + pos);

        add_next_hop(gateways, hop + 1, hop->rtnh_len - sizeof *hop, (uint32_t)hop->rtnh_ifindex,
                     metric);
        pos += RTA_ALIGN(hop->rtnh_len);
    }
}

/* False at the end of the dump. The kernel has each part ready when it is asked for. */
static bool read_routes(struct gateways *gateways, int fd)
{
    _Alignas(struct nlmsghdr) char buf[DUMP_BUFFER_LEN];
    ssize_t len = recv(fd, buf, sizeof buf, MSG_DONTWAIT);

    for (ssize_t pos = 0; pos < len;) {
        const struct nlmsghdr *message = (const void *)(buf + pos);

        if (message->nlmsg_type != RTM_NEWROUTE || message->nlmsg_len > (size_t)(len - pos))
            return false;
        read_route(gateways, message);
        pos += (ssize_t)NLMSG_ALIGN(message->nlmsg_len);
    }
    return len > 0;
}

static void find_gateways(struct gateways *gateways)
{
    const struct {
        struct nlmsghdr header;
        struct rtmsg route;
    } request = { .header = { .nlmsg_len = sizeof request,
                              .nlmsg_type = RTM_GETROUTE,
                              .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP } };
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

    if (fd < 0)
        return;
    if (send(fd, &request, sizeof request, 0) > 0)
        while (read_routes(gateways, fd))
            continue;
    close(fd);
}

/* Connecting a UDP socket sends nothing, but makes the kernel choose a source address. */
static void print_outbound(FILE *out, const struct address *gateway)
{
    int fd = socket(gateway->sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct address source = { 0 };
    socklen_t len = sizeof source;

    if (fd < 0)
        return;
    if (connect(fd, &gateway->sa, address_len(gateway)) == 0 &&
        getsockname(fd, &source.sa, &len) == 0)
        print_line(out, &source, "_outbound");
    close(fd);
}

char *machine_hosts_lines(const char *own_name, size_t *own_len)
{
    struct gateways gateways = { 0 };
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);

    if (!out)
        return NULL;
    print_own_addresses(out, own_name);
    *own_len = (size_t)ftell(out);
    find_gateways(&gateways);
    for (size_t i = 0; i < gateways.count; i++)
        print_line(out, &gateways.items[i].address, "_gateway");
    for (size_t i = 0; i < gateways.count; i++)
        print_outbound(out, &gateways.items[i].address);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}
