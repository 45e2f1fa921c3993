/* The client's side of (D)TLS: what it offers, and whom it believes. */
#ifndef DOCD_NET_TLS_CLIENT_H
#define DOCD_NET_TLS_CLIENT_H

#include "daemon/config/config.h"

/*
 * Sets a context up for the PSK of `security` if it has one. Otherwise the server must show a
 * certificate for the URI's host, from the configured authorities or else the system's. alpn may be
 * NULL. Borrows `security` for the context's life.
 */
bool tls_client_configure(SSL_CTX *ctx, const struct uri *uri, const struct security *security,
                          const char *alpn, struct error *error);

/* Names the server in the ClientHello, which must not have been written yet. */
void tls_client_set_server_name(SSL *ssl, const struct uri *uri);

/*
 * Explains a fatal alert, as an info callback gets it. True if we sent it because the server's
 * certificate is not to be trusted.
 */
bool tls_client_explain_alert(const SSL *ssl, const struct uri *uri, bool sent, int alert,
                              struct error *why);

/* "DTLS-PSK", "TLS-certificate" and so on. */
const char *tls_client_protection(const struct security *security, bool datagrams);

#endif
