#include "daemon/net/udp.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/loop.h"
#include "daemon/net/sockets.h"

enum {
    BATCH_LEN = 16,
    BATCHES_PER_WAKE_UP = 4,
    RECEIVE_QUEUE_BYTES = 1 << 20,
    CONTROL_LEN = CMSG_SPACE(sizeof(struct in6_pktinfo)),
};

struct udp_socket {
    int fd;
    struct watch watch;
    struct timer flush;
    struct address bound; /* without the port */
    bool wildcard;        /* only then does the local address differ between datagrams */
    struct traffic *traffic;
    udp_receive_fn *receive;
    void *user;
};

/* What a struct msghdr points to, the payload aside. */
struct envelope {
    struct address remote;
    struct iovec payload;
    alignas(struct cmsghdr) uint8_t control[CONTROL_LEN];
};

/* The loop serves one socket at a time, so all of them share these buffers. */
static struct {
    struct mmsghdr headers[BATCH_LEN];
    struct envelope envelopes[BATCH_LEN];
    uint8_t payloads[BATCH_LEN][UDP_DATAGRAM_MAX];
} inbox;

static struct {
    /* Whose datagrams wait here, until the loop's turn ends at the latest. */
    struct udp_socket *socket;
    struct mmsghdr headers[BATCH_LEN];
    struct envelope envelopes[BATCH_LEN];
    unsigned count;
    uint8_t payloads[2 * UDP_DATAGRAM_MAX];
    size_t payloads_len;
} outbox;

static void set_control(struct msghdr *header, int level, int type, const void *data, size_t len)
{
    header->msg_controllen = CMSG_SPACE(len);
    memset(header->msg_control, 0, CONTROL_LEN);

    struct cmsghdr *control = header->msg_control;

    control->cmsg_level = level;
    control->cmsg_type = type;
    control->cmsg_len = CMSG_LEN(len);
    memcpy(CMSG_DATA(control), data, len);
}

static void set_source(struct msghdr *header, const struct udp_peer *peer)
{
    const struct in6_addr *local6 = &peer->local.in6.sin6_addr;

    if (peer->local.sa.sa_family == AF_INET) {
        struct in_pktinfo info = { .ipi_spec_dst = peer->local.in.sin_addr };

        set_control(header, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else if (peer->local.sa.sa_family == AF_INET6 && !IN6_IS_ADDR_MULTICAST(local6)) {
        struct in6_pktinfo info = { *local6, IN6_IS_ADDR_LINKLOCAL(local6) ? peer->interface : 0 };

        set_control(header, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

static struct msghdr address_to(const struct udp_socket *socket, const struct udp_peer *peer,
                                struct envelope *envelope)
{
    struct msghdr header = {
        .msg_name = &envelope->remote,
        .msg_namelen = address_len(&peer->remote),
        .msg_iov = &envelope->payload,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
    };

    envelope->remote = peer->remote;
    if (socket->wildcard)
        set_source(&header, peer);
    return header;
}

static void send_all(struct udp_socket *socket, struct mmsghdr *headers, unsigned count)
{
    unsigned done = 0;

    while (done < count) {
        int sent = sendmmsg(socket->fd, headers + done, count - done, 0);

        if (sent <= 0)
            done++; /* one unreachable peer must not cost the others their replies */
        for (; sent > 0; sent--, done++) {
            socket->traffic->datagrams_sent++;
            socket->traffic->bytes_sent += headers[done].msg_len;
        }
    }
}

static void flush_outbox(void)
{
    if (!outbox.socket)
        return;
    send_all(outbox.socket, outbox.headers, outbox.count);
    timer_stop(&outbox.socket->flush);
    outbox.socket = NULL;
    outbox.count = 0;
    outbox.payloads_len = 0;
}

static void on_turn_over(void *user)
{
    (void)user;
    flush_outbox();
}

void udp_socket_send(struct udp_socket *socket, const struct udp_peer *peer,
                     const uint8_t *datagram, size_t len)
{
    if (len > sizeof outbox.payloads)
        return;
    if (socket != outbox.socket || outbox.count == BATCH_LEN ||
        len > sizeof outbox.payloads - outbox.payloads_len) {
        flush_outbox();
        outbox.socket = socket;
        timer_at(&socket->flush, 0);
    }
    struct envelope *envelope = &outbox.envelopes[outbox.count];
    uint8_t *payload = outbox.payloads + outbox.payloads_len;

    memcpy(payload, datagram, len);
    outbox.payloads_len += len;
    envelope->payload = (struct iovec){ payload, len };
    outbox.headers[outbox.count++].msg_hdr = address_to(outbox.socket, peer, envelope);
}

static void read_destination(struct msghdr *header, struct udp_peer *peer)
{
    for (struct cmsghdr *c = CMSG_FIRSTHDR(header); c; c = CMSG_NXTHDR(header, c)) {
        if (c->cmsg_level == IPPROTO_IP && c->cmsg_type == IP_PKTINFO) {
            struct in_pktinfo info;

            memcpy(&info, CMSG_DATA(c), sizeof info);
            peer->local.in.sin_addr = info.ipi_spec_dst;
            peer->interface = (unsigned)info.ipi_ifindex;
        } else if (c->cmsg_level == IPPROTO_IPV6 && c->cmsg_type == IPV6_PKTINFO) {
            struct in6_pktinfo info;

            memcpy(&info, CMSG_DATA(c), sizeof info);
            peer->local.in6.sin6_addr = info.ipi6_addr;
            peer->interface = info.ipi6_ifindex;
        }
    }
}

static void hand_over(struct udp_socket *socket, size_t slot)
{
    struct mmsghdr *header = &inbox.headers[slot];
    struct udp_peer peer = { .remote = inbox.envelopes[slot].remote, .local = socket->bound };

    socket->traffic->datagrams_received++;
    socket->traffic->bytes_received += header->msg_len;
    if (header->msg_hdr.msg_flags & MSG_TRUNC)
        return;
    read_destination(&header->msg_hdr, &peer);
    socket->receive(socket->user, &peer, inbox.payloads[slot], header->msg_len);
}

static size_t receive_batch(const struct udp_socket *socket)
{
    for (size_t i = 0; i < BATCH_LEN; i++) {
        struct envelope *envelope = &inbox.envelopes[i];

        envelope->remote = (struct address){ 0 };
        envelope->payload = (struct iovec){ inbox.payloads[i], UDP_DATAGRAM_MAX };
        inbox.headers[i].msg_hdr = (struct msghdr){
            .msg_name = &envelope->remote,
            .msg_namelen = sizeof envelope->remote,
            .msg_iov = &envelope->payload,
            .msg_iovlen = 1,
            .msg_control = envelope->control,
            .msg_controllen = CONTROL_LEN,
        };
    }
    int count = recvmmsg(socket->fd, inbox.headers, BATCH_LEN, MSG_DONTWAIT, NULL);

    return count > 0 ? (size_t)count : 0;
}

static void on_readable(void *user, uint32_t events)
{
    struct udp_socket *socket = user;
    size_t count = BATCH_LEN;

    (void)events;
    for (int batch = 0; batch < BATCHES_PER_WAKE_UP && count == BATCH_LEN; batch++) {
        count = receive_batch(socket);
        for (size_t slot = 0; slot < count; slot++)
            hand_over(socket, slot);
        flush_outbox();
    }
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* A socket from systemd may be bound more widely than was asked, so ask the socket itself. */
static bool configure(struct udp_socket *socket)
{
    struct address *bound = &socket->bound;
    socklen_t len = sizeof *bound;

    if (getsockname(socket->fd, &bound->sa, &len) < 0)
        return false;
    /* Room for bursts, as far as the kernel grants it. */
    (void)set_option(socket->fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_QUEUE_BYTES);
    if (bound->sa.sa_family == AF_INET) {
        bound->in.sin_port = 0;
        socket->wildcard = bound->in.sin_addr.s_addr == INADDR_ANY;
        return !socket->wildcard || set_option(socket->fd, IPPROTO_IP, IP_PKTINFO, 1);
    }
    bound->in6.sin6_port = 0;
    socket->wildcard = IN6_IS_ADDR_UNSPECIFIED(&bound->in6.sin6_addr);
    return !socket->wildcard || set_option(socket->fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
}

struct udp_socket *udp_socket_new(const struct address *address, struct traffic *traffic,
                                  udp_receive_fn *receive, void *user, struct error *error)
{
    struct udp_socket *socket = malloc(sizeof *socket);
    char text[ADDRESS_TEXT_MAX];

    if (!socket) {
        fail(error, "out of memory");
        return NULL;
    }
    *socket = (struct udp_socket){ .traffic = traffic, .receive = receive, .user = user };
    socket->fd = socket_listen(address, SOCK_DGRAM, error);
    if (socket->fd < 0) {
        free(socket);
        return NULL;
    }
    if (!configure(socket) || !timer_init(&socket->flush, on_turn_over, NULL) ||
        !watch_init(&socket->watch, socket->fd, EPOLLIN, on_readable, socket)) {
        const char *cause = strerror(errno);

        fail(error, "cannot listen on %s: %s", address_format(address, text), cause);
        udp_socket_free(socket);
        return NULL;
    }
    return socket;
}

void udp_socket_free(struct udp_socket *socket)
{
    if (!socket)
        return;
    flush_outbox();
    timer_fini(&socket->flush);
    watch_fini(&socket->watch);
    close(socket->fd);
    free(socket);
}
