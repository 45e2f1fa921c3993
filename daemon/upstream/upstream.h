/* What the resolver knows of a server: it carries a question there and brings answers back. */
#ifndef DOCD_UPSTREAM_H
#define DOCD_UPSTREAM_H

#include "daemon/base/failure.h"
#include "daemon/base/traffic.h"
#include "daemon/config/config.h"
#include "daemon/upstream/fair_queue.h"
#include "daemon/upstream/pairs.h"

/* Means something to the upstream that made it, and is kept with the cached answer. */
struct etag {
    uint8_t len; /* 0 for none */
    uint8_t bytes[15];
};

/* Valid during the callback only. */
struct upstream_reply {
    /* A valid DNS response to the question, with its full TTLs and any ID; NULL on failure. */
    const uint8_t *message;
    size_t len;
    const char *failure; /* why there is none, in plain words */
    enum failure code;
    size_t bytes; /* UDP or TCP payload that the request has caused, both ways */
    struct etag etag;
    bool revalidated; /* the server confirmed the cached answer instead of sending it */
    bool more;        /* the request stays open, and more replies may follow */
};

/* upstream_start copies what it needs. */
struct upstream_query {
    const uint8_t *message; /* a DNS query with ID 0 and one question */
    size_t len;
    /* An expired answer that this upstream gave with an ETag, its TTLs not aged; or NULL. */
    const uint8_t *cached;
    size_t cached_len;
    struct etag etag;
    bool observe;     /* ask for changes too, where the transport can */
    bool is_final;    /* to be sent as it is, and not joined with the other family's */
    bool is_slow;     /* its name has had no answer for a while, so a quick repeat is of no use */
    struct flow flow; /* who asks */
    void (*on_reply)(void *user, const struct upstream_reply *reply);
    trace_fn *on_trace; /* or NULL */
    void *user;
};

struct upstream;
struct upstream_request;

struct upstream_ops {
    struct upstream_request *(*start)(struct upstream *upstream, const struct upstream_query *query,
                                      struct error *error);
    void (*cancel)(struct upstream_request *request);
    void (*probe_early)(struct upstream_request *request);
    void (*free)(struct upstream *upstream);
};

/* Of the path to the server. The fate of one question does not change it. */
enum upstream_state { UPSTREAM_UNUSED, UPSTREAM_UP, UPSTREAM_DOWN };

/* The first member of each transport's own struct, which keeps the fields up to date. */
struct upstream {
    const struct upstream_ops *ops;
    const struct upstream_config *config;
    const char *protection; /* "none", "OSCORE", "DTLS-PSK", "OSCORE in DTLS-PSK", ... */
    struct traffic traffic;
    enum upstream_state state;
    uint64_t heard_ms;         /* when the server last showed that it lives */
    uint32_t rtt_ms;           /* smoothed and rounded up; 0 until it is measured */
    uint32_t failover_ms;      /* after this, a request is worth asking elsewhere too */
    struct error last_error;   /* empty if there has been none */
    enum failure last_failure; /* its code */
    uint64_t last_error_ms;
    uint64_t answered_ms; /* as heard_ms, but for an answer to a query; not over CoAP */
    struct pairing pairing;
};

/* The first member of each transport's own request. */
struct upstream_request {
    struct upstream *upstream;
    bool is_paired; /* it is not the transport's, but one of pairs.c */
};

/* Chooses the transport by the URI's scheme. Borrows Domains= and Observe=. Sends nothing. */
struct upstream *upstream_new(const struct upstream_config *config, struct error *error);
/* Cancel every open request first. Not from within one of its callbacks. */
void upstream_free(struct upstream *upstream);
/* For a reload: whether it can go on under that section, and the change to that section. */
bool upstream_can_serve(const struct upstream *upstream, const struct upstream_config *config);
void upstream_adopt(struct upstream *upstream, const struct upstream_config *config);

/*
 * A request keeps trying until it is answered, fails for good or is cancelled: the time limit is
 * the caller's. Callbacks come from the loop, never from within these calls, and on_reply may start
 * and cancel other requests. A reply without `more` ends the request: do not cancel it then.
 */
struct upstream_request *upstream_start(struct upstream *upstream,
                                        const struct upstream_query *query, struct error *error);
void upstream_cancel(struct upstream_request *request);
/* A client has begun to wait for it: in an outage, the next probe comes early. */
void upstream_probe_early(struct upstream_request *request);

/* Records a problem for `docctl status`, and logs it within bounds. */
void upstream_note_failure(struct upstream *upstream, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3);

#endif
