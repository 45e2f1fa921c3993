/* The (D)TLS versions, suites and checks that clients and listeners share. */
#ifndef DOCD_KEYS_TLS_POLICY_H
#define DOCD_KEYS_TLS_POLICY_H

#include <openssl/ssl.h>

#include "daemon/base/base.h"

/* (D)TLS 1.2 or later, no renegotiation, and AEAD suites of these kinds, CCM-8 among them. */
bool tls_policy_apply(SSL_CTX *ctx, bool psk, bool certificates, struct error *error);

/* How much longer a record is than what it carries. */
size_t dtls_record_overhead(const SSL *ssl);

/*
 * Whether a datagram has, or could hide, a record too short for its nonce and tag. Drop it:
 * OpenSSL 3.0.19 would end the session, for a datagram that anyone can forge.
 */
bool dtls_is_malformed(const SSL *ssl, const uint8_t *datagram, size_t len);

/* Why a certificate was refused, from an X509_V_ERR_* code. Names the clock if that may be why. */
void tls_explain_certificate(int code, const char *host, struct error *error);

/* Its common name, or else its first DNS name, or else "". */
void tls_certificate_name(const X509 *certificate, char *out, size_t cap);

/* Fails with `what` and the reason from OpenSSL's error queue, which it empties. */
bool tls_fail(struct error *error, const char *what);

#endif
