#include "daemon/upstream/dns_sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/base/loop.h"

enum { DNS_DATAGRAM_MAX = 4096 };

struct dns_socket {
    LIST_ENTRY(dns_socket) link;
    struct dns_sockets *owner;
    int fd;
    bool is_tcp;
    struct watch watch;
};

/* The one datagram that c-ares is given in each turn. */
static struct {
    uint8_t bytes[DNS_DATAGRAM_MAX];
    size_t len;
} arrived;

static struct dns_socket *find(const struct dns_sockets *sockets, int fd)
{
    struct dns_socket *socket = LIST_FIRST(&sockets->open);

    while (socket && socket->fd != fd)
        socket = LIST_NEXT(socket, link);
    return socket;
}

static void on_ready(void *user, uint32_t events)
{
    const struct dns_socket *socket = user;

    socket->owner->on_ready(socket->owner->user,
                            (events & ~(uint32_t)EPOLLOUT) ? socket->fd : ARES_SOCKET_BAD,
                            (events & EPOLLOUT) ? socket->fd : ARES_SOCKET_BAD);
    arrived.len = 0;
}

const uint8_t *dns_sockets_datagram(size_t *len)
{
    *len = arrived.len;
    return arrived.len > 0 ? arrived.bytes : NULL;
}

/* Newer versions of c-ares retry from a new socket, and would lose a slow server's answer. */
static int make_descriptor(const struct dns_sockets *sockets, int type)
{
    const struct dns_socket *other;

    LIST_FOREACH(other, &sockets->open, link)
        if (type == SOCK_DGRAM && !other->is_tcp)
            return fcntl(other->fd, F_DUPFD_CLOEXEC, 0);
    return socket(sockets->server.sa.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static ares_socket_t open_socket(int family, int type, int protocol, void *user)
{
    struct dns_sockets *sockets = user;
    struct dns_socket *socket = malloc(sizeof *socket);
    int fd = socket ? make_descriptor(sockets, type) : -1;

    (void)family;
    (void)protocol;
    if (fd >= 0) {
        *socket = (struct dns_socket){ .owner = sockets, .fd = fd, .is_tcp = type == SOCK_STREAM };
        if (watch_init(&socket->watch, fd, EPOLLIN, on_ready, socket)) {
            LIST_INSERT_HEAD(&sockets->open, socket, link);
            return fd;
        }
        close(fd);
    }
    sockets->last_errno = errno;
    free(socket);
    return ARES_SOCKET_BAD;
}

static int close_socket(ares_socket_t fd, void *user)
{
    struct dns_socket *socket = find(user, fd);

    if (socket) {
        watch_fini(&socket->watch);
        LIST_REMOVE(socket, link);
        free(socket);
    }
    return close(fd);
}

static int connect_socket(ares_socket_t fd, const struct sockaddr *nominal, ares_socklen_t len,
                          void *user)
{
    struct dns_sockets *sockets = user;

    (void)nominal;
    (void)len;
    if (connect(fd, &sockets->server.sa, address_len(&sockets->server)) == 0)
        return 0;
    if (errno != EINPROGRESS)
        sockets->last_errno = errno;
    return -1;
}

/* Takes note of what send or recv returned, and passes it on. */
static ssize_t count(struct dns_sockets *sockets, int fd, bool sent, ssize_t len)
{
    struct traffic *traffic = sockets->traffic;
    const struct dns_socket *socket = find(sockets, fd);

    if (len < 0 && errno != EAGAIN)
        sockets->last_errno = errno;
    if (len <= 0 || !socket)
        return len;
    *(sent ? &traffic->datagrams_sent : &traffic->datagrams_received) += 1;
    *(sent ? &traffic->bytes_sent : &traffic->bytes_received) += (size_t)len;
    if (sent && !socket->is_tcp && sockets->first_tries_due == 0)
        traffic->retransmissions++;
    else if (sent && !socket->is_tcp)
        sockets->first_tries_due--;

    struct trace datagram = { sent, .dns = (size_t)len, .summary = "DNS over TCP" };

    if (!socket->is_tcp)
        datagram.summary = sent ? "DNS query" : "DNS response";
    sockets->on_trace(sockets->user, &datagram);
    return len;
}

/* The socket is connected, so the kernel has checked the sender. */
static ares_ssize_t receive_bytes(ares_socket_t fd, void *buf, size_t cap, int flags,
                                  struct sockaddr *from, ares_socklen_t *from_len, void *user)
{
    struct dns_sockets *sockets = user;
    const struct dns_socket *socket = find(sockets, fd);

    if (arrived.len > 0) {
        errno = EAGAIN;
        return -1;
    }
    ssize_t len = recv(fd, buf, cap, flags);

    if (len > 0 && (size_t)len <= sizeof arrived.bytes && socket && !socket->is_tcp) {
        arrived.len = (size_t)len;
        memcpy(arrived.bytes, buf, arrived.len);
    }
    if (from) {
        *from_len = address_len(&sockets->nominal_server);
        memcpy(from, &sockets->nominal_server, *from_len);
    }
    if (len > 0)
        disguise_put_on(&sockets->disguise, buf, (size_t)len);
    return count(sockets, fd, false, len);
}

/* A datagram is one part, and fits. Over TCP, c-ares offers again what is left. */
static ares_ssize_t send_bytes(ares_socket_t fd, const struct iovec *parts, int part_count,
                               void *user)
{
    struct dns_sockets *sockets = user;
    uint8_t bytes[DNS_QUERY_MAX];
    size_t len = parts[0].iov_len < sizeof bytes ? parts[0].iov_len : sizeof bytes;

    (void)part_count;
    memcpy(bytes, parts[0].iov_base, len);
    disguise_take_off(&sockets->disguise, bytes, len);
    return count(sockets, fd, true, send(fd, bytes, len, MSG_NOSIGNAL));
}

const struct ares_socket_functions dns_socket_functions = {
    open_socket, close_socket, connect_socket, receive_bytes, send_bytes,
};

void dns_sockets_set_state(void *user, ares_socket_t fd, int readable, int writable)
{
    struct dns_socket *socket = find(user, fd);

    if (socket)
        watch_set(&socket->watch, (readable ? EPOLLIN : 0U) | (writable ? EPOLLOUT : 0U));
}
