/*
 * (D)TLS for a libcoap session. libcoap checks no host names, offers no ALPN over DTLS and lacks
 * CCM-8, so it is given no keys: we set up its OpenSSL context ourselves, and watch the handshake.
 */
#ifndef DOCD_UPSTREAM_COAP_SESSION_TLS_H
#define DOCD_UPSTREAM_COAP_SESSION_TLS_H

#include <coap3/coap.h>
#include <openssl/ssl.h>

#include "daemon/upstream/coap/session.h"

struct session_tls {
    const struct session_settings *settings;
    struct session *session;
    const SSL *ssl; /* for the callback of its BIO */
    void (*libcoap_info)(const SSL *ssl, int where, int value);
    unsigned flight_tries, flight_replies;
    bool established, untrusted;
    struct error alert;   /* empty unless a fatal one went either way */
    size_t written, read; /* record bytes since the session last took them */
    uint8_t hello[1232];  /* the first datagram, which OpenSSL repeats only on its own timer */
    size_t hello_len;
};

/* Makes a libcoap context whose sessions report to `tls`, which must outlive it. */
coap_context_t *session_tls_new_context(struct session_tls *tls, bool datagrams,
                                        struct error *error);
/* `ssl` is the session's, or NULL. */
void session_tls_repeat_hello(struct session_tls *tls, SSL *ssl);

#endif
