/* A caching CoAP forward proxy (RFC 7252 section 5.7). It knows no DNS and holds no keys. */
#ifndef DOCD_GATEWAY_PROXY_PROXY_H
#define DOCD_GATEWAY_PROXY_PROXY_H

#include "daemon/config/config.h"
#include "src/coap/message.h"

/* Past the first a request gets 5.03; after the second, 5.04. */
enum { PROXY_FETCHES_MAX = 512, PROXY_TIMEOUT_MS = 30000 };

struct proxy;
struct proxy_wait;

/* Only the response's code, options and payload count. It is valid during the callback only. */
typedef void proxy_response_fn(void *user, const struct doc_coap_message *response);

/* Copies the origins, each coap:// with an IP address. Their paths are ignored. */
struct proxy *proxy_new(const struct uris *origins, struct error *error);
/* Answers those who still wait with 5.03. */
void proxy_free(struct proxy *proxy);
bool proxy_has_origins(const struct proxy *proxy, const struct uris *origins);

/*
 * Takes a request with Proxy-Uri or Proxy-Scheme and its whole body. Calls on_response once,
 * perhaps before it returns; *handle is NULL by then.
 */
void proxy_forward(struct proxy *proxy, const struct doc_coap_message *request,
                   proxy_response_fn *on_response, void *user, struct proxy_wait **handle);
/* Does nothing if *handle is NULL. */
void proxy_cancel(struct proxy_wait **handle);

#endif
