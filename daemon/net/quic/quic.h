/*
 * DNS messages over QUIC streams (RFC 9250) and datagrams (RFC 9221). The code is a module, so that
 * only a process with a quic:// URI loads ngtcp2 and GnuTLS. The sockets are the caller's.
 */
#ifndef DOCD_NET_QUIC_QUIC_H
#define DOCD_NET_QUIC_QUIC_H

#include "daemon/base/traffic.h"
#include "daemon/config/config.h"
#include "daemon/net/udp_peer.h"

/* RFC 9250 section 4.3. */
enum doq_error {
    DOQ_NO_ERROR,
    DOQ_INTERNAL_ERROR,
    DOQ_PROTOCOL_ERROR,
    DOQ_REQUEST_CANCELLED,
    DOQ_EXCESSIVE_LOAD,
    DOQ_UNSPECIFIED_ERROR,
};

enum { QUIC_DATAGRAM_MAX = 1150 }; /* fits a packet of 1200 bytes, whatever its header */

enum quic_event_kind {
    QUIC_STREAM_MESSAGE,
    QUIC_STREAM_ABANDONED, /* by the peer: no message will come, and none can be sent */
    QUIC_DATAGRAM_MESSAGE,
    QUIC_DATAGRAM_LOST,
    QUIC_DATAGRAM_DELIVERED,
    QUIC_ESTABLISHED,
    QUIC_EARLY_DATA_REFUSED, /* all that was sent so far is forgotten */
    /* Each of these is the last event. */
    QUIC_CLOSED,
    QUIC_CLOSED_WITH_ERROR, /* by the peer */
    QUIC_UNTRUSTED,         /* the peer's certificate was refused */
};

/* Valid during the callback only. */
struct quic_event {
    enum quic_event_kind kind;
    uint64_t tag;           /* names the stream; for a datagram it is the DNS ID */
    const uint8_t *message; /* without its length, and at least a DNS header */
    size_t len;
    const char *why; /* a stream was abandoned, or the connection closed */
};

/* Neither is called from within ask, reply, send_datagram or cancel. */
struct quic_callbacks {
    void (*event)(void *user, const struct quic_event *event);
    /* Or NULL. If the datagram holds DNS, `tag` is that of its first message. */
    void (*trace)(void *user, const struct trace *datagram, uint64_t tag);
};

struct quic_settings {
    struct traffic *traffic; /* for handshakes and retransmissions */
    const struct quic_callbacks *callbacks;
    void (*transmit)(void *user, const struct udp_peer *to, const uint8_t *datagram, size_t len);
    void *user;
};

struct quic_client;
struct quic_server;
struct quic_connection;

struct quic_server_settings {
    struct quic_settings common;
    /* Returns the `user` of that connection's callbacks, or NULL to refuse it. */
    void *(*open)(void *user, struct quic_connection *connection);
};

struct quic_status {
    const struct address *peer; /* it can change */
    bool authenticated;         /* the peer has shown a certificate that we trust */
    const char *peer_name;      /* from that certificate, or "" */
    bool can_send;              /* after the handshake, or with 0-RTT */
    bool nearly_idle;           /* the peer may have timed out before a new question arrives */
    size_t datagram_room;       /* the longest message; 0 unless both ends take datagrams */
    uint64_t round_trip_us;
    uint32_t probe_timeout_ms;
};

struct quic {
    const char *version; /* stays the first member */

    /* A client resumes each connection from the one before. Borrows the config. */
    struct quic_client *(*client_new)(const struct upstream_config *config,
                                      const struct quic_settings *settings, struct error *error);
    /* Disconnect its connections first. */
    void (*client_free)(struct quic_client *client);
    /* `user` takes the place of the settings'. */
    struct quic_connection *(*connect)(struct quic_client *client, const struct udp_peer *path,
                                       void *user, struct error *error);
    /* Tells the server, and causes no event. Not from within a callback. */
    void (*disconnect)(struct quic_connection *connection);
    /* Whether the datagram held a packet that could be decrypted. */
    bool (*receive)(struct quic_connection *connection, const struct udp_peer *from,
                    const uint8_t *datagram, size_t len);

    /* A server frees each connection after its last event. Borrows the config. */
    struct quic_server *(*server_new)(const struct listen_config *config,
                                      const struct quic_server_settings *settings,
                                      struct error *error);
    /* Closes the connections that the new config would not admit. Changes nothing when it fails. */
    bool (*server_reload)(struct quic_server *server, const struct listen_config *config,
                          struct error *error);
    void (*server_free)(struct quic_server *server);
    /* False if it was a client's first packet, and the client was refused. */
    bool (*server_receive)(struct quic_server *server, const struct udp_peer *from,
                           const uint8_t *datagram, size_t len);

    /* These copy the message and send it from the loop. False means: try after the next packet. */
    bool (*ask)(struct quic_connection *connection, uint64_t tag, const uint8_t *msg, size_t len);
    bool (*send_datagram)(struct quic_connection *connection, const uint8_t *msg, size_t len);
    void (*reply)(struct quic_connection *connection, uint64_t tag, const uint8_t *msg, size_t len);
    void (*cancel)(struct quic_connection *connection, uint64_t tag, enum doq_error code);

    /* Sends what waits; with `ping`, something that the peer must acknowledge. */
    void (*flush)(struct quic_connection *connection, bool ping);
    struct quic_status (*status)(const struct quic_connection *connection);
};

#endif
