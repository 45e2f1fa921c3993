/* The state of one coap:// or coaps:// listener, shared by the files of this folder. */
#ifndef DOCD_GATEWAY_GATEWAY_H
#define DOCD_GATEWAY_GATEWAY_H

#include "daemon/gateway/keyring.h"
#include "daemon/gateway/messages.h"
#include "daemon/gateway/proxy/cache.h"
#include "daemon/gateway/sessions.h"
#include "daemon/gateway/transfers.h"
#include "daemon/listen/accounts.h"
#include "daemon/listen/listener.h"

enum { CLIENT_SLOTS = 1024 };

struct call_counts {
    size_t total;
    uint16_t by_client[CLIENT_SLOTS]; /* clients whose IDs collide share a count */
};

enum { PADDING_SLOTS = 4096 };

struct gateway {
    struct listener listener;
    struct resolver *resolver;
    struct udp_socket *udp; /* one of these two is NULL */
    struct dtls_server *dtls;
    struct message_layer *messages;
    struct keyring *keyring;
    struct proxy *proxy; /* NULL without ProxyTo= */
    struct transfers authenticated_transfers, anonymous_transfers;
    struct proxy_cache signatures;
    struct rate_table diagnostics; /* how often each peer has been told why it is refused */

    struct sessions sessions;
    struct {
        struct doc_guard guard; /* for its Echo values */
        uint64_t since_ms;
        unsigned handshakes; /* begun since then */
    } load;

    LIST_HEAD(, call) calls;
    struct table pending; /* the calls that wait for an answer, for their retries to find */
    struct call_counts authenticated_calls, anonymous_calls;

    bool padded_last[PADDING_SLOTS]; /* by client ID */

    LIST_HEAD(, observer) observers;
    uint32_t notifications;
};

/* Who asked, and all that it takes to send them a response. */
struct client {
    struct peer peer;
    struct doc_coap_header header;     /* for its token */
    struct device *device;             /* NULL without OSCORE */
    struct doc_oscore_binding binding; /* with OSCORE */
    uint64_t id;                       /* of the device, or else of the peer */
    struct account *account;           /* set by call_new; NULL if the client has no name */
    bool pads;                         /* its requests, and so we pad its responses */

    /* For a deterministic request. `device` then stands for the whole group. */
    const struct doc_group *group;
    struct doc_group_binding group_binding;
};

#endif
