/*
 * TLS 1.3 for QUIC. GnuTLS runs the handshake, but OpenSSL judges certificates, so that every
 * transport trusts the same peers and gives the same reasons.
 */
#ifndef DOCD_NET_QUIC_MODULE_TLS_H
#define DOCD_NET_QUIC_MODULE_TLS_H

#include <gnutls/gnutls.h>

#include "daemon/config/config.h"

enum { TLS_NAME_MAX = PSK_IDENTITY_MAX + 1 };

/* Counts its references: each session holds one. It outlives the config that it was made from. */
struct tls_context;

struct tls_context *tls_context_for_client(const struct upstream_config *config,
                                           struct error *error);
struct tls_context *tls_context_for_server(const struct listen_config *config, struct error *error);
struct tls_context *tls_context_ref(struct tls_context *context);
void tls_context_unref(struct tls_context *context);

/* Whether peers must show a certificate. */
bool tls_context_authenticates(const struct tls_context *context);
/* Whether it trusts the certificate that the peer of this session has shown. */
bool tls_context_trusts(const struct tls_context *context, gnutls_session_t session,
                        struct error *why);

/* NULL when out of memory. */
gnutls_session_t tls_session_new(struct tls_context *context);
void tls_session_peer_name(gnutls_session_t session, char *out, size_t cap);
bool tls_session_speaks_doq(gnutls_session_t session);

#endif
