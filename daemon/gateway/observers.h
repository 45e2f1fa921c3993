/* Observe (RFC 7641, RFC 9953 section 5.1), by asking the resolver again as answers expire. */
#ifndef DOCD_GATEWAY_OBSERVERS_H
#define DOCD_GATEWAY_OBSERVERS_H

#include "daemon/gateway/call.h"

/* Past these a registration gets no Observe. Clients with and without a key are counted apart. */
enum { OBSERVERS_MAX = 1024, OBSERVERS_PER_CLIENT_MAX = 64 };

/* Registers the call's client, who is about to get `response`, and adds Observe to that. */
void observers_add(const struct call *call, const struct doc_representation *content,
                   struct doc_response *response);
/* Ends the client's observation of the call's question. */
void observers_remove(const struct call *call);

/* Ends the observations that `config` does not permit, or whose session is gone; all if NULL. */
void observers_sweep(struct gateway *gateway, const struct listen_config *config);

#endif
