/* The responder's side of EDHOC: /.well-known/edhoc, and message_3 within a request (RFC 9668). */
#ifndef DOCD_GATEWAY_HANDSHAKE_H
#define DOCD_GATEWAY_HANDSHAKE_H

#include "daemon/gateway/gateway.h"

/* With this many unfinished, or begun within a second, a new one must bring an Echo value. */
enum { HANDSHAKES_BUSY = 64 };

/* Answers a request to /.well-known/edhoc. */
void handshake_serve(struct gateway *gateway, const struct inbound *in,
                     const struct doc_request *request);

/*
 * Takes any message_3 off a protected request, and finishes its handshake. False if the request has
 * been refused.
 */
bool handshake_take_message_3(struct gateway *gateway, struct inbound *in,
                              const struct doc_oscore_field *kid);

/* The session whose context may protect this request, or NULL. */
struct edhoc_session *handshake_find_context(const struct gateway *gateway,
                                             const struct doc_oscore_option *option);

#endif
