#include "daemon/upstream/datagram_socket.h"

#include <errno.h>
#include <unistd.h>

#include "daemon/net/udp_peer.h"
#include "daemon/net/uplink.h"

enum { DATAGRAMS_PER_WAKE_UP = 64 };

static bool receive_one(struct datagram_socket *s)
{
    struct traffic *traffic = &s->connection->upstream->traffic;
    uint8_t datagram[UDP_DATAGRAM_MAX];
    ssize_t len = recv(s->fd, datagram, sizeof datagram, MSG_TRUNC);

    if (len < 0) {
        connection_socket_error(s->connection, errno);
        return false;
    }
    traffic->datagrams_received++;
    traffic->bytes_received += (size_t)len;
    if (len == 0 || (size_t)len > sizeof datagram || s->connection->state == CONNECTION_ENDED)
        return true;
    return s->receive(s, datagram, (size_t)len);
}

static void on_readable(void *user, uint32_t events)
{
    (void)events;
    for (unsigned count = 0; count < DATAGRAMS_PER_WAKE_UP && receive_one(user); count++)
        continue;
}

bool datagram_socket_open(struct datagram_socket *s, struct connection *c,
                          bool (*receive)(struct datagram_socket *, const uint8_t *, size_t))
{
    int fd = uplink_connect(c->upstream->config, &c->remote, SOCK_DGRAM);

    if (fd < 0) {
        connection_socket_error(c, errno);
        return false;
    }
    *s = (struct datagram_socket){ c, receive, .fd = fd };
    if (watch_init(&s->watch, fd, EPOLLIN, on_readable, s))
        return true;
    datagram_socket_close(s);
    connection_fail(c, FAILURE_OVERLOAD, "out of memory");
    return false;
}

void datagram_socket_close(struct datagram_socket *s)
{
    if (!s->connection)
        return;
    watch_fini(&s->watch);
    close(s->fd);
    s->connection = NULL;
}

void datagram_socket_send(struct datagram_socket *s, const uint8_t *datagram, size_t len)
{
    struct traffic *traffic = &s->connection->upstream->traffic;

    if (send(s->fd, datagram, len, 0) < 0) {
        connection_socket_error(s->connection, errno);
        return;
    }
    traffic->datagrams_sent++;
    traffic->bytes_sent += len;
}
