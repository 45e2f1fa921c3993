/* A listening UDP socket that answers from the address that was asked. */
#ifndef DOCD_NET_UDP_H
#define DOCD_NET_UDP_H

#include "daemon/base/traffic.h"
#include "daemon/net/udp_peer.h"

struct udp_socket;

/* The datagram may be changed in place. The callback must not free the socket. */
typedef void udp_receive_fn(void *user, const struct udp_peer *peer, uint8_t *datagram, size_t len);

/* Counts into `traffic`. */
struct udp_socket *udp_socket_new(const struct address *address, struct traffic *traffic,
                                  udp_receive_fn *receive, void *user, struct error *error);
void udp_socket_free(struct udp_socket *socket);

/* Goes out with others by the end of the loop's turn, or is lost, as it might be on the link. */
void udp_socket_send(struct udp_socket *socket, const struct udp_peer *peer,
                     const uint8_t *datagram, size_t len);

#endif
