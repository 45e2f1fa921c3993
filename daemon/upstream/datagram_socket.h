/* A connection's UDP socket. Its errors go to the connection, and its datagrams are counted. */
#ifndef DOCD_UPSTREAM_DATAGRAM_SOCKET_H
#define DOCD_UPSTREAM_DATAGRAM_SOCKET_H

#include "daemon/upstream/connections.h"

/* A zeroed one is closed. It must not move in memory while it is open. */
struct datagram_socket {
    struct connection *connection;
    /* Must not close the socket. Returns whether it is worth looking for another at once. */
    bool (*receive)(struct datagram_socket *socket, const uint8_t *datagram, size_t len);
    int fd;
    struct watch watch;
};

/* To the connection's address, from a port that the kernel draws at random. */
bool datagram_socket_open(struct datagram_socket *socket, struct connection *connection,
                          bool (*receive)(struct datagram_socket *, const uint8_t *, size_t));
void datagram_socket_close(struct datagram_socket *socket);
void datagram_socket_send(struct datagram_socket *socket, const uint8_t *datagram, size_t len);

#endif
