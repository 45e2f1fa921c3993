/*
 * (D)TLS for a libcoap session. libcoap checks no host names, offers no ALPN over DTLS and lacks
 * CCM-8, so it is given no keys: we set up its OpenSSL context ourselves, and watch the handshake.
 */
#ifndef DOCD_UPSTREAM_COAP_TLS_CONTEXT_H
#define DOCD_UPSTREAM_COAP_TLS_CONTEXT_H

#include <coap3/coap.h>

#include "daemon/upstream/tls_session.h"

struct coap_tls {
    struct tls_session session;
    void (*libcoap_info)(const SSL *ssl, int where, int value);
};

/* Makes a libcoap context whose one session reports to `tls`, which must outlive it. */
coap_context_t *coap_tls_new_context(struct coap_tls *tls, bool datagrams, struct error *error);

#endif
