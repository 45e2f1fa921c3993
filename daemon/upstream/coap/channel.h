/*
 * CoAP requests to one server: the scheduler's tries as messages with tokens, carried by libcoap.
 * What a request holds is its owner's business.
 */
#ifndef DOCD_UPSTREAM_COAP_CHANNEL_H
#define DOCD_UPSTREAM_COAP_CHANNEL_H

#include "daemon/upstream/scheduler.h"
#include "src/exchange/exchange.h"

enum { CHANNEL_MESSAGE_MAX = 1180 };

struct channel;

enum channel_verdict {
    CHANNEL_IGNORED,   /* as if it had not come: retries go on */
    CHANNEL_UNTRUSTED, /* likewise, and it suggests that the server lacks our key */
    CHANNEL_DEFERRED,  /* the server will answer later; see channel_request.wait_s */
    CHANNEL_NEXT,      /* send the next request of this exchange now */
    CHANNEL_LISTENING, /* no more retries, but further responses are welcome */
    CHANNEL_ENDED,     /* the callback has ended the request */
};

/* Callbacks come from the loop, never from within a channel_* call. */
struct channel_request_ops {
    /*
     * Writes one try with this header's type and token, and returns its length; `attempt` comes
     * back with responses to it. 0: not now; call scheduler_resume later, or end the request.
     * `layers` may be given the OSCORE and DNS shares of the bytes.
     */
    size_t (*write)(void *user, const struct doc_coap_header *header, uint8_t *out, size_t cap,
                    struct doc_attempt *attempt, struct trace *layers);
    enum channel_verdict (*read)(void *user, const struct doc_attempt *attempt,
                                 const struct doc_coap_message *response);
    /* As in struct scheduler_settings. */
    void (*on_failure)(void *user, enum failure failure, const char *why);
};

/* End it with request_end. */
struct channel_request {
    struct request base;
    const struct channel_request_ops *ops;
    uint32_t wait_s;    /* for CHANNEL_DEFERRED: what the server asks for, or 0 */
    unsigned transfers; /* the channel's own count */
};

/*
 * To the next hop of the upstream's config; it keeps the upstream's traffic and state up to date.
 * on_silence may be NULL. NULL when out of memory.
 */
struct channel *channel_new(struct upstream *upstream, void (*on_silence)(struct upstream *));
/* End every request first. Not from within a callback. */
void channel_free(struct channel *channel);
struct scheduler *channel_scheduler(struct channel *channel);

/* Tries until it is ended. NULL when the channel is full. on_trace may be NULL. */
struct channel_request *channel_request_new(struct channel *channel,
                                            const struct channel_request_ops *ops,
                                            trace_fn *on_trace, void *user);
/* From within `read`: traces the response, given the shares that only the owner can know. */
void channel_trace_response(struct channel_request *request, size_t oscore, size_t dns);

#endif
