/*
 * Signed responses to a group's requests. Anyone can repeat such a request, and must not cost the
 * gateway a signature and a sequence number each time. So while the answer stays the same, the
 * response that was signed for it is sent again, as a proxy would send it.
 */
#ifndef DOCD_GATEWAY_SIGNATURES_H
#define DOCD_GATEWAY_SIGNATURES_H

#include "daemon/gateway/gateway.h"

/* Writes an earlier response that says the same into MESSAGE_MAX bytes. 0 if there is none. */
size_t signatures_reuse(struct gateway *gateway, const struct client *client,
                        const struct doc_response *response, uint8_t *out);
void signatures_keep(struct gateway *gateway, const struct client *client,
                     const struct doc_response *response, uint8_t *message, size_t len);

#endif
