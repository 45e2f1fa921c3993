/*
 * The connection manager: keeps a working connection to one server, over any transport.
 *
 * A connection can die without a word, when the server restarts or a NAT forgets it. One that
 * stays silent is pinged, and then another is opened beside it, to the next address. The older ones
 * are still listened to, in case the path is merely slow, and the first to be heard wins. Once
 * every address has failed the server is down, and connections are opened only as rationed probes.
 */
#ifndef DOCD_UPSTREAM_CONNECTIONS_H
#define DOCD_UPSTREAM_CONNECTIONS_H

#include <sys/queue.h>

#include "daemon/base/loop.h"
#include "daemon/net/netlink.h"
#include "daemon/upstream/pacing.h"
#include "daemon/upstream/upstream.h"

enum { CONNECTIONS_MAX = 8 };

enum connection_state {
    CONNECTION_OPENING,
    CONNECTION_READY,       /* takes requests, but has not shown that the path works */
    CONNECTION_ESTABLISHED, /* its handshake has */
    CONNECTION_ENDED,       /* to be closed from the loop */
};

/* The first member of each transport's own struct, whose rest starts as zeros. */
struct connection {
    struct upstream *upstream;
    const struct pacing *pacing;
    struct address remote, local;
    enum connection_state state;

    /* The manager's own. */
    struct connections *owner;
    TAILQ_ENTRY(connection) entry;
    uint64_t opened_ms, first_heard_ms; /* the latter is 0 until then */
    bool has_sent, has_answered, was_refused, is_blocked;
    bool is_owed;         /* something has been sent since the server was last heard */
    enum failure failure; /* why it ended; FAILURE_NONE if that is no news */
    struct error why;
};

/* Only open may be called from within another; none is called after the connection has ended. */
struct connection_ops {
    size_t size;
    /* Calls connection_ready or connection_established, now or later, or else connection_fail. */
    void (*open)(struct connection *connection);
    /* Makes the server say something, if it still knows the connection. */
    void (*ping)(struct connection *connection);
    /* Also after an open that failed. */
    void (*close)(struct connection *connection);
};

/* Each comes from the loop or from a transport's callback, never from a connections_* call. */
struct connections_events {
    /* There may be a connection to send on, or another than before. */
    void (*changed)(struct connections *manager);
    /* The connection is about to be closed. */
    void (*closing)(struct connections *manager, struct connection *connection);
    /* The server has said nothing of use for a while. */
    void (*silent)(struct connections *manager);
    /* No address works. Returns true if that has ended every request. */
    bool (*failed)(struct connections *manager, enum failure failure, const char *why);
    /* A datagram that carries no request. */
    void (*overhead)(struct connections *manager, const struct trace *datagram);
};

struct connections {
    /* Set these in a zeroed one. They are borrowed. */
    struct upstream *upstream;
    const struct connection_ops *ops;
    const struct connections_events *events;
    struct pacing *pacing;
    uint32_t repeat_ms; /* how long the transport's own retransmissions may take */

    /* Kept up to date by the owner. */
    bool is_wanted;  /* a request needs a connection */
    bool is_awaited; /* a request has been sent, and nothing has come for it */

    TAILQ_HEAD(connection_list, connection) all; /* the newest first */
    struct connection *current;
    struct address remote, local; /* of the one that was opened last */
    size_t dtls_overhead;         /* of a record, since the last handshake; or 0 */
    struct bootstrap *bootstrap;
    size_t addresses_failed; /* since the server was last heard */
    bool is_down;
    struct outage outage;
    enum failure failure; /* the latest, while it is down */
    unsigned pings;       /* unanswered, in a row */
    uint64_t silent_since_ms, pinged_us, vouched_until_ms;
    uint64_t oldest_ping_us; /* of those that await their pong; 0 for none */
    uint64_t overtaken_us;   /* what was sent before this has had the time to be answered */
    struct timer silence, probe, sweep;
    struct netlink_watch netlink;
};

/* False when out of memory. Call connections_fini in either case. */
bool connections_init(struct connections *manager);
void connections_fini(struct connections *manager);

/* The connection to send on now. If there is none, one is opened when it is time for that. */
struct connection *connections_get(struct connections *manager);
/* Whether what that gave is a probe, which takes one transmission. */
bool connections_are_probing(const struct connections *manager);
/* A client has begun to wait: in an outage, the next probe comes early. */
void connections_probe_early(struct connections *manager);
/* No request is left, so that a timer would wake the daemon for nothing. */
void connections_idle(struct connections *manager);

/* For the owner. */
void connection_sent(struct connection *connection, bool is_retry);
/* It takes no request, though it carries none. */
void connection_blocked(struct connection *connection);
/* An authentic response came, of whatever content. */
void connection_answered(struct connection *connection);
/* A response came that says that the server does not know our key. Anybody may have sent it. */
void connection_refused(struct connection *connection);

/* For transports. */
void connection_ready(struct connection *connection);
void connection_established(struct connection *connection);
/* A part of the handshake came. Noise must not be reported without bound. */
void connection_progressed(struct connection *connection);
void connection_sample(struct connection *connection, uint64_t round_trip_us);
/* For a transport that measures the path itself: a later answer is a slow name's. */
void connection_bound_round_trip(struct connection *connection, uint64_t most_us);
/* A ping was answered, or something else came that the server alone can have sent. */
void connection_heard(struct connection *connection);
/* Ends it. A connection that has worked is replaced without a word. */
void connection_fail(struct connection *connection, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3);
/* For the errno of a socket call. Ends the connection unless that is loss, or a mere hint. */
void connection_socket_error(struct connection *connection, int cause);
/* False while a handshake must not be repeated, since probes are rationed. */
bool connection_may_repeat(const struct connection *connection);
void connection_trace(struct connection *connection, const struct trace *datagram);

#endif
