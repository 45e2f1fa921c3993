/*
 * CoAP requests to one server, through libcoap: the session and its repair, tokens, retries on the
 * measured round trip, and a window. What a request holds is its owner's business.
 */
#ifndef DOCD_UPSTREAM_COAP_CHANNEL_H
#define DOCD_UPSTREAM_COAP_CHANNEL_H

#include "daemon/base/traffic.h"
#include "daemon/config/config.h"
#include "daemon/upstream/fair_queue.h"
#include "src/exchange/exchange.h"

enum { CHANNEL_MESSAGE_MAX = 1180 };

struct channel;
struct channel_request;

/* Everything is borrowed for the channel's life. */
struct channel_settings {
    const struct uri *uri;           /* its scheme, and the host that a certificate must name */
    const struct security *security; /* for (D)TLS; NULL otherwise */
    bool confirmable;                /* on CoAP's standard timers */
    bool to_proxy;                   /* which may repeat a request on those timers */
    bool short_tokens;               /* responses are authenticated, so tokens need not be random */
    struct traffic *traffic;
    /* NULL: not known yet; call channel_resume when it is. `next`: the last one did not answer. */
    const struct address *(*get_address)(void *user, bool next);
    void (*on_problem)(void *user, const char *text); /* or NULL */
    void (*on_answer)(void *user);                    /* or NULL; the round trip may have changed */
    void *user;
};

enum channel_verdict {
    CHANNEL_IGNORED,   /* as if it had not come: retries go on */
    CHANNEL_NEXT,      /* send the next request of this exchange now */
    CHANNEL_LISTENING, /* no more retries, but further responses are welcome */
    CHANNEL_ENDED,     /* the callback has ended the request */
};

/* Callbacks come from the loop, never from within a channel_* call. */
struct channel_request_ops {
    /*
     * Writes one try with this header's type and token, and returns its length; `attempt` comes
     * back with responses to it. 0: not now; call channel_resume later, or end the request.
     * `layers` may be given the OSCORE and DNS shares of the bytes.
     */
    size_t (*write)(void *user, const struct doc_coap_header *header, uint8_t *out, size_t cap,
                    struct doc_attempt *attempt, struct trace *layers);
    enum channel_verdict (*read)(void *user, const struct doc_attempt *attempt,
                                 const struct doc_coap_message *response);
    /* The server cannot be reached now. Retries go on unless the callback ends the request. */
    void (*on_unreachable)(void *user, const char *why); /* or NULL */
};

struct channel *channel_new(const struct channel_settings *settings, struct error *error);
/* End every request first. Not from within a callback. */
void channel_free(struct channel *channel);
void channel_resume(struct channel *channel);
/* Also repeats now what waits for an answer. */
void channel_resend(struct channel *channel);

/* Smoothed; 0 until it is measured. */
uint32_t channel_round_trip_ms(const struct channel *channel);
/* A silence longer than this suggests that the server is down. */
uint32_t channel_failover_ms(const struct channel *channel);
/* For on_unreachable: the cause is an error, such as a closed port, and not mere silence. */
bool channel_was_refused(const struct channel *channel);
/* For on_unreachable: the cause is the server's certificate, which waiting will not mend. */
bool channel_distrusts_server(const struct channel *channel);

/* Tries until it is ended. NULL when the channel is full. on_trace may be NULL. */
struct channel_request *channel_request_new(struct channel *channel,
                                            const struct channel_request_ops *ops,
                                            trace_fn *on_trace, void *user);
/* Says whose turns the request uses while the window is full. */
void channel_request_set_flow(struct channel_request *request, struct flow flow);
/* Somebody has begun to wait for it: in an outage, the next try comes early. */
void channel_request_hurry(struct channel_request *request);
/* From within `read`: traces the response, given the shares that only the owner can know. */
void channel_trace_response(const struct channel_request *request, size_t oscore, size_t dns);
/* Safe from within any callback. */
void channel_request_end(struct channel_request *request);

#endif
