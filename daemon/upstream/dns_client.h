/* Plain DNS exchanges through c-ares, for dns:// upstreams and for Bootstrap=. */
#ifndef DOCD_UPSTREAM_DNS_CLIENT_H
#define DOCD_UPSTREAM_DNS_CLIENT_H

#include <sys/queue.h>

#include "daemon/base/address.h"
#include "daemon/base/traffic.h"

/* Zero it and set `traffic`. It holds nothing once every call has ended. */
struct dns_client {
    struct traffic *traffic;
    LIST_HEAD(, dns_channel) channels; /* the newest first */
    unsigned channel_count;
};

/* Valid during the callback only. */
struct dns_result {
    const uint8_t *message; /* a valid response to the question, whatever its RCODE; or NULL */
    size_t len;
    const char *failure; /* why there is none */
    bool timed_out;      /* every try went unanswered */
    bool retransmitted;  /* so the time taken is no round trip */
};

struct dns_query {
    const struct address *server;
    const uint8_t *message; /* with one question; it is sent with a random ID and with EDNS */
    size_t len;
    void (*on_result)(void *user, const struct dns_result *result);
    trace_fn *on_trace; /* or NULL */
    void *user;
};

struct dns_call;

/*
 * on_result is called once, from the loop, and that ends the call. It may start and cancel other
 * calls, but not free the client. A truncated answer is fetched again over TCP.
 */
struct dns_call *dns_call_start(struct dns_client *client, const struct dns_query *query,
                                struct error *error);
/* Does nothing with NULL. */
void dns_call_cancel(struct dns_call *call);

#endif
