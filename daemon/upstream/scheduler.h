/*
 * The request scheduler: when each request to one server is sent and sent again, how many may be
 * under way, whose turn it is, and what that shows of the path. What a request holds is its owner's
 * business.
 */
#ifndef DOCD_UPSTREAM_SCHEDULER_H
#define DOCD_UPSTREAM_SCHEDULER_H

#include "daemon/base/table.h"
#include "daemon/upstream/connections.h"

enum { REQUESTS_MAX = 4096, TRANSMISSIONS_KEPT = 16 };

/* One try of a request. The first member of the owner's struct, whose rest starts as zeros. */
struct transmission {
    uint32_t id; /* its token or DNS ID, which no other has */
    struct request *request;
    struct connection *connection; /* NULL once that is closed */
    bool is_answered;
    bool is_kept; /* the owner's: further responses will come, so it is forgotten last */

    struct table_node node;
    TAILQ_ENTRY(transmission) entry;
    uint64_t sent_us;
    unsigned step, number; /* the latter counts from 0, like `unanswered` */
};

enum request_state {
    REQUEST_QUEUED,    /* wants to send */
    REQUEST_HELD,      /* its owner cannot write it yet */
    REQUEST_SENT,      /* its last try is younger than the timeout, and fills the window */
    REQUEST_WAITING,   /* its next try is not due yet */
    REQUEST_DEFERRED,  /* likewise, but the server has said that it is at work on it */
    REQUEST_LISTENING, /* it has its answer, and may get more */
    REQUEST_ENDED,     /* to be freed from the loop */
    REQUEST_STATE_COUNT,
};

/* The first member of a block from malloc, which becomes the scheduler's. */
struct request {
    /* The owner sets these, and zeroes the rest. */
    struct flow flow;
    trace_fn *on_trace; /* or NULL */
    void *user;

    unsigned unanswered; /* tries since the last response */
    size_t bytes;        /* of its datagrams, both ways */

    struct scheduler *scheduler;
    enum request_state state;
    TAILQ_ENTRY(request) in_state;
    LIST_ENTRY(request) in_scheduler;
    TAILQ_HEAD(transmissions, transmission) transmissions; /* the oldest first */
    unsigned transmission_count, step, backoffs;
    bool was_deferred, is_reliable;
    struct timer timer;
    uint64_t retry_ms, wanted_ms;
};

enum send_result {
    SEND_DONE,
    SEND_RELIABLE, /* done, and the transport repeats it by itself */
    SEND_HELD,     /* not before scheduler_resume; or the request has ended */
    SEND_BLOCKED,  /* the connection takes nothing more before scheduler_wake */
};

enum id_kind {
    ID_COUNTED, /* 16 bits, for responses that are authenticated */
    ID_RANDOM_16,
    ID_RANDOM_32,
};

/* Callbacks come from the loop, and may start and end any request. */
struct scheduler_settings {
    const struct connection_ops *connection_ops;
    size_t transmission_size;
    enum id_kind id_kind;
    uint32_t repeat_ms; /* how long the transport's own retransmissions may take */
    bool is_plain;      /* the server is an ordinary resolver on an ordinary network: no window */
    /* It cannot say that it is at work, but answers every try: no early retry without loss. */
    bool never_defers;
    uint32_t deferral_ms; /* how long it may take to say so, beyond the round trip */

    enum send_result (*send)(struct transmission *transmission);
    /* Or NULL. No response to it can come any more, or none is wanted. Must end no request. */
    void (*forget)(struct transmission *transmission);
    /* The server cannot be reached now. Tries go on unless this ends the request. */
    void (*on_failure)(struct request *request, enum failure failure, const char *why);
    void (*on_silence)(struct scheduler *scheduler); /* or NULL */
};

struct scheduler {
    struct scheduler_settings settings;
    struct pacing pacing;
    struct connections connections;
    struct fair_queue fair_queue;
    struct table by_id;
    uint16_t last_id;
    uint64_t newest_answered_us; /* when the latest transmission that has an answer was sent */
    struct timer pump;
    LIST_HEAD(, request) requests;
    TAILQ_HEAD(request_queue, request) queues[REQUEST_STATE_COUNT];
    unsigned counts[REQUEST_STATE_COUNT], open_count;
};

/* Takes a zeroed one. False when out of memory; call scheduler_fini in either case. */
bool scheduler_init(struct scheduler *scheduler, struct upstream *upstream,
                    const struct scheduler_settings *settings);
/* End every request first. Not from within a callback. */
void scheduler_fini(struct scheduler *scheduler);

/* Sends, from the loop, what is queued; what was held; or also what waits for an answer. */
void scheduler_wake(struct scheduler *scheduler);
void scheduler_resume(struct scheduler *scheduler);
void scheduler_resend(struct scheduler *scheduler);
/* Sends what is queued now. Only from a transport's own callback. */
void scheduler_flush(struct scheduler *scheduler);

/* The transmission of an open request, or NULL. It stays valid until the loop's next callback. */
struct transmission *scheduler_find(const struct scheduler *scheduler, uint32_t id);

/* Tries until it is ended. False, with the request freed, when too many are open. */
bool request_start(struct scheduler *scheduler, struct request *request);
/* Safe from within any callback. The request stays readable until the loop's next. */
void request_end(struct request *request);
/* A client has begun to wait for it: in an outage, the next probe comes early and carries it. */
void request_probe_early(struct request *request);
/* Its last try will not be answered: sends it again now, or within that time. */
void request_resend(struct request *request);
void request_distrust_delivery(struct request *request, uint32_t within_ms);
void request_trace(struct request *request, const struct trace *datagram);

enum response_kind {
    RESPONSE_PLAIN,
    RESPONSE_AMBIGUOUS, /* perhaps to a repeat that somebody else made (Karn's rule) */
    RESPONSE_DEFERRAL,  /* the server will answer an earlier try */
};

/* An authentic response came. Follow this with a call below or request_end, or tries go on. */
void transmission_answered(struct transmission *transmission, struct connection *on,
                           uint64_t heard_us, enum response_kind kind);
/* The request has something else to send, now. */
void request_next_step(struct request *request);
/* The server will answer later. It is asked again after wait_ms at the earliest. */
void request_defer(struct request *request, uint64_t wait_ms);
void request_listen(struct request *request);

#endif
