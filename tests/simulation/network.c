#include "tests/simulation/network.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/loop.h"
#include "daemon/net/netlink.h"
#include "daemon/net/udp.h"
#include "daemon/net/uplink.h"
#include "daemon/resolve/local_machine.h"
#include "src/wire/wire.h"
#include "tests/fuzz/fuzz.h"
#include "tests/simulation/dns_server.h"

ssize_t __wrap_send(int fd, const void *bytes, size_t len, int flags);
ssize_t __wrap_recv(int fd, void *out, size_t cap, int flags);

enum { DESCRIPTORS_MAX = 512, HEADERS_LEN = 28, RADIO_IDLE_MS = 5000, DNS_PORT = 53 };

struct packet {
    TAILQ_ENTRY(packet) entry;
    uint64_t due_ms;
    uint16_t port; /* the client's, as the server sees it */
    enum { TO_GATEWAY, TO_DNS, FROM_DNS, TO_CLIENT, ICMP } kind;
    bool crosses_link;
    size_t len;
    uint8_t *bytes; /* follow the struct */
};

struct link link_state;

static struct network_state {
    uint64_t random;
    TAILQ_HEAD(packets, packet) packets; /* the soonest first */
    struct timer timer;
    struct client_socket {
        struct watch *watch;
        bool is_open, crosses_link, is_dns;
        uint8_t source;
        uint16_t port; /* 0 while the NAT has no mapping */
        uint64_t used_ms;
    } sockets[DESCRIPTORS_MAX];
    const struct packet *arrived;
    uint16_t last_port;
    uint8_t source;
    enum outage outage;
    bool lost_last[2];
    uint64_t busy_until_ms[2], active_ms, awake_ms;
    LIST_HEAD(, netlink_watch) watches;
} net;

static struct udp_socket {
    udp_receive_fn *receive;
    void *user;
} gateway;

uint32_t draw(uint32_t bound)
{
    net.random = net.random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(net.random >> 33) % bound;
}

static void enqueue(struct packet header, const void *bytes)
{
    struct packet *packet = malloc(sizeof *packet + header.len);
    struct packet *before = TAILQ_LAST(&net.packets, packets);

    CHECK(packet);
    *packet = header;
    packet->bytes = (uint8_t *)(packet + 1);
    doc_copy(packet->bytes, bytes, header.len);
    while (before && before->due_ms > packet->due_ms)
        before = TAILQ_PREV(before, packets, entry);
    if (before)
        TAILQ_INSERT_AFTER(&net.packets, before, packet, entry);
    else
        TAILQ_INSERT_HEAD(&net.packets, packet, entry);
    timer_at(&net.timer, TAILQ_FIRST(&net.packets)->due_ms);
}

/* When a datagram arrives; 0 if it does not. */
static uint64_t cross_link(bool up, size_t len)
{
    const struct link *l = &link_state;
    uint64_t now = now_ms();

    link_state.datagrams++;
    link_state.bytes += len + HEADERS_LEN;
    if (now > net.active_ms + RADIO_IDLE_MS)
        net.awake_ms = now + l->wake_ms;
    net.active_ms = now;
    uint64_t start_ms = MAX(MAX(now, net.awake_ms), net.busy_until_ms[up]);

    if (l->bits_per_s && net.busy_until_ms[up] > MAX(now, net.awake_ms) + l->queue_ms)
        return 0;
    net.busy_until_ms[up] =
        start_ms + (l->bits_per_s ? 8000 * (len + HEADERS_LEN) / l->bits_per_s : 0);
    net.lost_last[up] =
        draw(100) < (net.lost_last[up] ? MAX(l->burst_percent, l->loss_percent) : l->loss_percent);
    if (net.lost_last[up] || (l->mtu && len > l->mtu) || net.outage == OUTAGE_SILENT ||
        net.outage == OUTAGE_NO_ROUTE)
        return 0;
    return net.busy_until_ms[up] + l->round_trip_ms / 2;
}

static void carry(struct packet header, const void *bytes)
{
    bool up = header.kind == TO_GATEWAY || header.kind == TO_DNS;

    header.due_ms = header.crosses_link ? cross_link(up, header.len) : now_ms();
    if (header.crosses_link && getenv("DOCD_SHOW_DATAGRAMS"))
        printf("%" PRIu64 " port %u %s %zu%s\n", now_ms(), header.port, up ? ">" : "<", header.len,
               header.due_ms ? "" : " lost");
    if (header.due_ms && up && header.crosses_link && net.outage == OUTAGE_CLOSED_PORT) {
        header.kind = ICMP;
        header.due_ms += link_state.round_trip_ms / 2;
    }
    if (header.due_ms)
        enqueue(header, bytes);
}

static bool is_mapped(const struct client_socket *s)
{
    return s->port && !(s->crosses_link && link_state.nat_timeout_ms &&
                        now_ms() > s->used_ms + link_state.nat_timeout_ms);
}

static void deliver_to_client(const struct packet *packet)
{
    for (const struct client_socket *s = net.sockets; s < net.sockets + DESCRIPTORS_MAX; s++) {
        if (s->watch && s->port == packet->port && is_mapped(s)) {
            net.arrived = packet;
            s->watch->ready(s->watch->user, EPOLLIN);
            net.arrived = NULL;
            return;
        }
    }
}

static void deliver(struct packet *packet)
{
    const struct udp_peer from = { address_from_bytes((const uint8_t[]){ 192, 0, 2, 1 }, 4,
                                                      packet->port),
                                   address_from_bytes((const uint8_t[]){ 192, 0, 2, 9 }, 4, 0), 0 };
    struct packet reply = { .port = packet->port, .crosses_link = packet->crosses_link };
    uint8_t bytes[UDP_DATAGRAM_MAX];
    uint32_t delay_ms;

    if (packet->kind == TO_GATEWAY && gateway.receive) {
        gateway.receive(gateway.user, &from, packet->bytes, packet->len);
    } else if (packet->kind == TO_DNS) {
        reply.len = dns_server_answer(packet->bytes, packet->len, bytes, &delay_ms);
        reply.kind = FROM_DNS;
        reply.due_ms = now_ms() + delay_ms;
        if (reply.len > 0)
            enqueue(reply, bytes);
    } else if (packet->kind == FROM_DNS) {
        reply.kind = TO_CLIENT;
        reply.len = packet->len;
        carry(reply, packet->bytes);
    } else if (packet->kind != TO_GATEWAY) {
        deliver_to_client(packet);
    }
}

static void on_due(void *user)
{
    struct packet *packet = TAILQ_FIRST(&net.packets);

    (void)user;
    TAILQ_REMOVE(&net.packets, packet, entry);
    if (!TAILQ_EMPTY(&net.packets))
        timer_at(&net.timer, TAILQ_FIRST(&net.packets)->due_ms);
    deliver(packet);
    free(packet);
}

void network_reset(uint64_t run)
{
    net = (struct network_state){ .random = run * 0x9e3779b97f4a7c15ULL, .source = 1 };
    link_state = (struct link){ 0 };
    TAILQ_INIT(&net.packets);
    CHECK(timer_init(&net.timer, on_due, NULL));
}

void network_end(void)
{
    for (struct packet *packet = TAILQ_FIRST(&net.packets), *next; packet; packet = next) {
        next = TAILQ_NEXT(packet, entry);
        free(packet);
    }
    timer_fini(&net.timer);
    for (size_t fd = 0; fd < DESCRIPTORS_MAX; fd++)
        CHECK(!net.sockets[fd].is_open);
    CHECK(LIST_EMPTY(&net.watches));
}

/* Netlink. */

void netlink_subscribe(struct netlink_watch *watch)
{
    if (!watch->subscribed)
        LIST_INSERT_HEAD(&net.watches, watch, entry);
    watch->subscribed = true;
}

void netlink_unsubscribe(struct netlink_watch *watch)
{
    if (watch->subscribed)
        LIST_REMOVE(watch, entry);
    watch->subscribed = false;
}

char *machine_hosts_lines(const char *own_name, size_t *own_len)
{
    (void)own_name;
    *own_len = 0;
    return strdup("");
}

static void announce_change(void)
{
    struct netlink_watch *watch;

    LIST_FOREACH(watch, &net.watches, entry)
        watch->changed(watch->user);
}

void link_set_outage(enum outage outage)
{
    bool changes_routes = (outage == OUTAGE_NO_ROUTE) != (net.outage == OUTAGE_NO_ROUTE);

    net.outage = outage;
    if (changes_routes)
        announce_change();
}

void link_rebind(void)
{
    for (size_t fd = 0; fd < DESCRIPTORS_MAX; fd++)
        if (net.sockets[fd].crosses_link)
            net.sockets[fd].port = 0;
}

void link_renumber(void)
{
    net.source++;
    link_rebind();
    announce_change();
}

/* The clients' sockets. */

static bool is_beyond_link(const struct address *remote)
{
    return ((const uint8_t *)&remote->in.sin_addr)[3] != DNS_PORT;
}

bool uplink_apply(const struct upstream_config *config, int fd)
{
    return config && fd >= 0;
}

bool uplink_find_source(const struct upstream_config *config, const struct address *remote,
                        struct address *source)
{
    bool crosses_link = is_beyond_link(remote);

    (void)config;
    *source = (struct address){ 0 };
    errno = ENETUNREACH;
    if (crosses_link && net.outage == OUTAGE_NO_ROUTE)
        return false;
    *source =
        address_from_bytes((const uint8_t[]){ 10, 0, 0, crosses_link ? net.source : 0 }, 4, 0);
    return true;
}

/* There is no TCP. The descriptor is real only so that it can be closed. */
int uplink_connect(const struct upstream_config *config, const struct address *remote, int type)
{
    if (!uplink_find_source(config, remote, &(struct address){ 0 }) || type != SOCK_DGRAM)
        return -1;
    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

    CHECK(fd >= 0 && fd < DESCRIPTORS_MAX);
    net.sockets[fd] = (struct client_socket){ .is_open = true,
                                              .crosses_link = is_beyond_link(remote),
                                              .is_dns = address_port(remote) == DNS_PORT,
                                              .source = net.source };
    return fd;
}

ssize_t __wrap_send(int fd, const void *bytes, size_t len, int flags)
{
    struct client_socket *s = &net.sockets[fd];

    CHECK(s->is_open && flags == 0);
    errno = ENETUNREACH;
    if (s->crosses_link && (net.outage == OUTAGE_NO_ROUTE || s->source != net.source))
        return -1;
    if (!is_mapped(s))
        s->port = net.last_port = (uint16_t)(net.last_port % UINT16_MAX + 1);
    s->used_ms = now_ms();
    carry((struct packet){ .port = s->port,
                           .kind = s->is_dns ? TO_DNS : TO_GATEWAY,
                           .crosses_link = s->crosses_link,
                           .len = len },
          bytes);
    return (ssize_t)len;
}

ssize_t __wrap_recv(int fd, void *out, size_t cap, int flags)
{
    const struct packet *packet = net.arrived;

    CHECK(net.sockets[fd].is_open && flags == MSG_TRUNC);
    net.arrived = NULL;
    errno = packet ? ECONNREFUSED : EAGAIN;
    if (!packet || packet->kind == ICMP)
        return -1;
    memcpy(out, packet->bytes, MIN(packet->len, cap));
    return (ssize_t)packet->len;
}

/* No other descriptor ever gets ready. */
bool watch_init(struct watch *watch, int fd, uint32_t events,
                void (*ready)(void *user, uint32_t events), void *user)
{
    (void)events;
    *watch = (struct watch){ .ready = ready, .user = user };
    if (fd >= 0 && fd < DESCRIPTORS_MAX && net.sockets[fd].is_open)
        net.sockets[fd].watch = watch;
    return true;
}

void watch_set(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

void watch_fini(struct watch *watch)
{
    for (size_t fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        if (net.sockets[fd].watch == watch) {
            net.sockets[fd] = (struct client_socket){ 0 };
            return;
        }
    }
}

/* The gateway's socket. */

struct udp_socket *udp_socket_new(const struct address *address, struct traffic *traffic,
                                  udp_receive_fn *receive, void *user, struct error *error)
{
    (void)address;
    (void)traffic;
    (void)error;
    gateway = (struct udp_socket){ receive, user };
    return &gateway;
}

void udp_socket_free(struct udp_socket *socket)
{
    socket->receive = NULL;
}

void udp_socket_send(struct udp_socket *socket, const struct udp_peer *peer,
                     const uint8_t *datagram, size_t len)
{
    CHECK(socket->receive);
    carry((struct packet){ .port = address_port(&peer->remote),
                           .kind = TO_CLIENT,
                           .crosses_link = true,
                           .len = len },
          datagram);
}
