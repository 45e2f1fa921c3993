/* The one path from a client's DNS message to its reply, whatever carries the two. */
#ifndef DOCD_LISTEN_REQUEST_H
#define DOCD_LISTEN_REQUEST_H

#include <sys/queue.h>

#include "daemon/base/table.h"
#include "daemon/listen/accounts.h"
#include "daemon/listen/dns_message.h"
#include "daemon/listen/listener.h"
#include "daemon/net/udp_peer.h"

/* Where a message came from, and so where its reply goes. */
struct dns_origin {
    struct udp_peer peer;
    uint64_t tag; /* the DTLS session or the QUIC stream */
    bool is_datagram;
    bool authenticated;      /* if not, its address must be in Allow= */
    struct account *account; /* of its key or certificate, or NULL */
};

struct dns_endpoint;

struct dns_endpoint_kind {
    /* Its clients are devices, and get padding if they send it. TC comes without records. */
    bool is_encrypted;
    bool always_pads;
    /* The most that a reply may take, if it goes as a datagram. */
    size_t (*room)(const struct dns_endpoint *endpoint, const struct client_query *client);
    /* The request no longer counts as open. Must not end the endpoint. */
    void (*send)(struct dns_endpoint *endpoint, const struct dns_origin *to, const uint8_t *reply,
                 size_t len);
    /* Past this a datagram gets TC, so that its question waits for a stream. 0 for no bound. */
    unsigned datagrams_max;
};

/* A socket or a connection, with its open requests. */
struct dns_endpoint {
    const struct dns_endpoint_kind *kind;
    struct listener *listener;
    struct resolver *resolver;
    LIST_HEAD(, dns_request) open; /* the resolver bounds them */
    unsigned open_count;
    struct table datagrams;    /* those of them that their clients may repeat */
    struct dns_request *spare; /* so that a cache hit allocates nothing */
};

struct dns_endpoint dns_endpoint_of(const struct dns_endpoint_kind *kind, struct listener *listener,
                                    struct resolver *resolver);

enum dns_intake { INTAKE_TAKEN, INTAKE_NO_QUERY, INTAKE_NO_MEMORY };

/*
 * What is taken gets one reply, perhaps before this returns. A datagram that repeats an open
 * request shares that one's reply.
 */
enum dns_intake dns_endpoint_take(struct dns_endpoint *endpoint, const struct dns_origin *from,
                                  const uint8_t *msg, size_t len);
void dns_endpoint_cancel_stream(struct dns_endpoint *endpoint, uint64_t tag);
/* Cancels the open requests. */
void dns_endpoint_fini(struct dns_endpoint *endpoint);

#endif
