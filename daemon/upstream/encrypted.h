/*
 * What the dtls:// and quic:// upstreams share: one session to the server on a socket of its own,
 * made anew when it breaks or falls silent, and the requests that wait for it.
 */
#ifndef DOCD_UPSTREAM_ENCRYPTED_H
#define DOCD_UPSTREAM_ENCRYPTED_H

#include <sys/queue.h>

#include "daemon/base/table.h"
#include "daemon/net/udp_peer.h"
#include "daemon/upstream/early_retry.h"
#include "daemon/upstream/upstream.h"
#include "src/coap/pacing.h"

enum {
    REQUESTS_MAX = 4096, /* further ones fail at once */
    REQUEST_LEN_MAX = 384,
    /* A request owns this many IDs in a row, so that an answer can tell which try it is to. */
    REQUEST_IDS = 8,
    EDNS_UDP_SIZE = 1232,
};

struct request {
    struct upstream_request base;
    struct table_node node;
    TAILQ_ENTRY(request) link;
    struct timer retry; /* makes it wait to be sent again */
    uint16_t id;
    bool is_waiting;
    bool was_truncated;
    /* In the present session. */
    unsigned tries;
    bool on_stream;
    uint64_t sent_us[REQUEST_IDS];

    struct upstream_query query;
    uint8_t message[];
};

TAILQ_HEAD(requests, request);

struct encrypted;

struct carrier {
    bool (*connect)(struct encrypted *e, struct error *error);
    /* Also after a connect that failed. */
    void (*disconnect)(struct encrypted *e);
    /* Whether the datagram shows that the session lives, as noise must not. */
    bool (*receive)(struct encrypted *e, const uint8_t *datagram, size_t len);
    /* False if it has to wait. */
    bool (*send)(struct encrypted *e, struct request *request);
    /* Makes the server say something, if it still knows the session. */
    void (*probe)(struct encrypted *e);
    /* Nothing has been heard: asks for a handshake again now, without waiting for a timer. */
    void (*repeat_hello)(struct encrypted *e);
    /* Frees the carrier's struct. */
    void (*free)(struct encrypted *e);
    /* NULL for a carrier without streams. */
    void (*flush)(struct encrypted *e);
    void (*cancel)(struct encrypted *e, const struct request *request);
};

/* The first member of each carrier's struct. */
struct encrypted {
    struct upstream upstream;
    const struct carrier *carrier;
    struct bootstrap *bootstrap;
    struct doc_pacing pacing;
    struct timer work, silence, pause, greeting;
    struct hurry hurry;
    unsigned failures; /* sessions in a row that brought no answer */

    int fd; /* -1 without a session */
    struct watch watch;
    struct udp_peer path;
    uint64_t opened_ms, first_heard_ms; /* the latter is 0 until a datagram comes */
    bool is_hurried;                    /* if this session fails, the next is to come early */
    bool established;                   /* set by the carrier */
    bool answered, probed, broken, untrusted;
    struct error problem;

    struct table by_id;
    struct requests waiting, sent;
    struct fair_queue turns;
    unsigned first_tries; /* requests that have been sent once and not timed out */
    unsigned tracers;
    uint16_t last_id;
};

/* session.c */

/* Takes a zeroed one. After a failure too, free it with its upstream_ops. */
bool encrypted_init(struct encrypted *e, const struct carrier *carrier,
                    const struct upstream_config *config, struct error *error);
/* Sends what waits, from the loop. */
void encrypted_wake(struct encrypted *e);
/* Hands the carrier as many requests as it takes, now. */
void encrypted_send_waiting(struct encrypted *e);
void encrypted_transmit(struct encrypted *e, const uint8_t *datagram, size_t len);
/* An answer came. The round trip is 0 if it is not known. */
void encrypted_answered(struct encrypted *e, uint64_t round_trip_us);
/* Ends the session, from the loop. If the server is not to be trusted, all requests fail. */
void encrypted_break(struct encrypted *e, bool untrusted, const char *why);

/* requests.c */

struct upstream_request *request_start(struct upstream *upstream,
                                       const struct upstream_query *query, struct error *error);
void request_cancel(struct upstream_request *base);
/* The request that was sent under this ID, or NULL. */
struct request *request_find(const struct encrypted *e, uint64_t id);
/* Of those that wait: a retry, or else the one whose client's turn it is. NULL if none waits. */
struct request *requests_next(const struct encrypted *e);
/* The carrier has taken it. */
void request_note_sent(struct request *request);
/* Puts it first among those that wait. */
void request_send_again(struct request *request);
bool request_is_answered_by(const struct request *request, const uint8_t *msg, size_t len);
/* Both end the request. */
void request_answer(struct request *request, const uint8_t *msg, size_t len);
void request_fail(struct request *request, const char *why);

/* The session is gone: all wait for the next, or with a `failure` all end. */
void requests_start_over(struct encrypted *e, const char *failure);
/* Shows a datagram to the request with that ID, or if it holds no DNS, to any that traces. */
void requests_trace(const struct encrypted *e, const struct trace *datagram, uint64_t id);

#endif
