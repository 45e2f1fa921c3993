/*
 * The upstream for transports that carry plain DNS messages. Such a transport fills in a struct
 * dns_transport: it opens, sends, receives and closes, and leaves retries to the engine.
 */
#ifndef DOCD_UPSTREAM_DNS_REQUEST_H
#define DOCD_UPSTREAM_DNS_REQUEST_H

#include "daemon/upstream/scheduler.h"

enum { DNS_QUERY_MAX = 384, DNS_WRITTEN_MAX = 512, DNS_UDP_SIZE = 1232 };

struct dns_request {
    struct request base;
    struct upstream_request handle;
    void (*on_reply)(void *user, const struct upstream_reply *reply);
    bool was_truncated, avoids_edns;
    unsigned setbacks; /* the transport's to count */
    size_t len;
    uint8_t message[];
};

struct dns_transmission {
    struct transmission base;
    uint16_t sent_id; /* its own, or that of the try which it repeats */
    bool is_repeated;
    /* All the transport's. */
    bool has_edns, has_cookie, on_stream;
    void *sent_on; /* a port, a TCP stream or an HTTP exchange */
};

/* The first member of each transport's own upstream, whose rest starts as zeros. */
struct dns_upstream {
    struct upstream upstream;
    const struct dns_transport *transport;
    struct scheduler scheduler;
};

struct dns_transport {
    size_t upstream_size;
    /* Both may be NULL. fini is also called after an init that failed. */
    bool (*init)(struct dns_upstream *upstream, struct error *error);
    void (*fini)(struct dns_upstream *upstream);

    struct connection_ops connection;
    /* As in struct scheduler_settings. */
    enum send_result (*send)(struct transmission *transmission);
    void (*forget)(struct transmission *transmission);
    /* Unprotected: its IDs are random, and the first refusal fails a request. */
    bool is_plain;
    uint32_t ack_delay_ms; /* within which the server acknowledges a query; 0 if it does not */
    bool pads;             /* if Padding= says so */
};

struct upstream *dns_upstream_new_over(const struct dns_transport *transport,
                                       const struct upstream_config *config, struct error *error);

static inline struct dns_upstream *dns_upstream_of(const struct connection *connection)
{
    return CONTAINER_OF(connection->upstream, struct dns_upstream, upstream);
}

static inline struct dns_request *dns_request_of(const struct transmission *transmission)
{
    return CONTAINER_OF(transmission->request, struct dns_request, base);
}

/* Writes the query with the transmission's ID, and any padding. Returns its length. */
size_t dns_write_query(struct transmission *transmission, uint8_t out[DNS_WRITTEN_MAX]);
/* The same for a query that resolvers answer without asking anybody, to stand in for a ping. */
size_t dns_write_ping(struct connection *connection, uint16_t id, uint8_t out[DNS_WRITTEN_MAX]);
bool dns_is_pong(const uint8_t *msg, size_t len);

/* What was sent on this connection under that ID, if its request is open; or NULL. */
struct dns_transmission *dns_find(struct connection *connection, uint32_t id);
/* The same by the message's ID, if it is a response to that question, be it malformed. */
struct dns_transmission *dns_match(struct connection *connection, const uint8_t *msg, size_t len);

/* The server has responded, but not with the answer: sends the request again, now. */
void dns_ask_again(struct dns_transmission *transmission);
/* The server has responded. These end the request; the first fails it if `msg` is of no use. */
void dns_answer(struct dns_transmission *transmission, const uint8_t *msg, size_t len);
void dns_refuse(struct dns_transmission *transmission, enum failure failure, const char *why);
/* Ends the request without a word from the server. */
void dns_fail(struct dns_request *request, enum failure failure, const char *why);

#endif
