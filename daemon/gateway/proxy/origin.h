/* A server that the proxy may forward to. */
#ifndef DOCD_GATEWAY_PROXY_ORIGIN_H
#define DOCD_GATEWAY_PROXY_ORIGIN_H

#include "daemon/upstream/coap/channel.h"

/* Zero it, then set the URI. It must not move afterwards. */
struct origin {
    struct uri uri;
    struct origin_hop {
        struct upstream_config config;
        struct upstream upstream;
        struct channel *channel;
    } * hops[2]; /* by whether they are confirmable */
};

/* Compares the scheme, the host and the port. */
bool origin_is(const struct origin *origin, const struct uri *uri);

/*
 * A confirmable channel repeats one message on CoAP's standard timers. The other sends new messages
 * on the measured round trip, which is quicker. NULL when out of memory.
 */
struct channel *origin_channel(struct origin *origin, bool confirmable);

void origin_fini(struct origin *origin);

#endif
