/* One libcoap client session over UDP, DTLS, TCP or TLS, carrying the core's messages. */
#ifndef DOCD_UPSTREAM_COAP_SESSION_H
#define DOCD_UPSTREAM_COAP_SESSION_H

#include "daemon/upstream/scheduler.h"
#include "src/coap/message.h"

/* A message's bytes on the wire. */
struct wire_size {
    size_t coap, tls;
};

/* What the scheduler that opens such sessions must be a part of. */
struct session_owner {
    struct scheduler scheduler;
    /* Returns false for a message that nobody waits for, which may be answered with a reset. */
    bool (*on_message)(struct connection *connection, const struct doc_coap_message *message,
                       struct wire_size size);
};

static inline struct session_owner *session_owner(const struct connection *connection)
{
    return CONTAINER_OF(connection->owner, struct session_owner, scheduler.connections);
}

extern const struct connection_ops session_ops;

/* The message ID is libcoap's. The size is 0 if the message is as good as lost. */
struct wire_size session_send(struct connection *connection,
                              const struct doc_coap_message *message);

#endif
