/* The client's and the server's part of struct quic, which has the contracts. */
#ifndef DOCD_NET_QUIC_MODULE_ENDS_H
#define DOCD_NET_QUIC_MODULE_ENDS_H

#include "daemon/net/quic/quic.h"

struct quic_client *client_new(const struct upstream_config *config,
                               const struct quic_settings *settings, struct error *error);
void client_free(struct quic_client *client);
struct quic_connection *client_connect(struct quic_client *client, const struct udp_peer *path,
                                       void *user, struct error *error);
void client_disconnect(struct quic_connection *connection);

struct quic_server *server_new(const struct listen_config *config,
                               const struct quic_server_settings *settings, struct error *error);
bool server_reload(struct quic_server *server, const struct listen_config *config,
                   struct error *error);
void server_free(struct quic_server *server);
bool server_receive(struct quic_server *server, const struct udp_peer *from,
                    const uint8_t *datagram, size_t len);

#endif
