/* Who may do what: Allow=, Unprotected= and the listener's keys. */
#ifndef DOCD_GATEWAY_ACCESS_H
#define DOCD_GATEWAY_ACCESS_H

#include "daemon/gateway/gateway.h"

/* Whether the client has shown a key of its own. */
bool access_is_authenticated(const struct client *client);
/* Whether the client has authenticated, or is within Allow=. Others get nothing but errors. */
bool access_is_known(const struct listen_config *config, const struct client *client);
/* Whether it has authenticated, or is within HandshakeFrom=. */
bool access_may_handshake(const struct listen_config *config, const struct client *client);
/* Whether the client is known, and its request protected as the listener demands. */
bool access_may_resolve(const struct listen_config *config, const struct client *client);
/* Whether we may send more than three times what came from its address (RFC 9175 section 2.4). */
bool access_is_verified(const struct listen_config *config, const struct client *client);

struct doc_arrival access_arrival_of(const struct peer *peer);

#endif
