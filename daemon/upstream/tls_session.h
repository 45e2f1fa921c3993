/*
 * The client's (D)TLS session of a connection, whether libcoap drives it or we do. It watches the
 * handshake, repeats DTLS flights on the path's timeout, and counts the bytes.
 */
#ifndef DOCD_UPSTREAM_TLS_SESSION_H
#define DOCD_UPSTREAM_TLS_SESSION_H

#include <openssl/ssl.h>

#include "daemon/upstream/connections.h"

/* Zero it and set the first fields. It must outlive the SSL. */
struct tls_session {
    struct connection *connection;
    /* Or NULL. Sends what OpenSSL writes, and does the counting in `traffic` too. */
    void (*transmit)(struct tls_session *session, const uint8_t *datagram, size_t len);

    SSL *ssl;
    bool is_established;
    size_t written, read; /* record bytes since the owner last set them to 0 */
    unsigned flight_tries, flight_replies, reads;
    uint64_t fragments_seen; /* one more than the highest message number and offset */
    uint64_t flight_sent_us; /* 0 once something has come since */
    uint64_t reply_us;       /* how long that took; 0 if unknown */
};

/* For an SSL that has its BIOs, before its ClientHello is written. */
void tls_session_attach(struct tls_session *tls, SSL *ssl);
/* Its info callback, or a part of it. A fatal alert fails the connection. */
void tls_session_on_info(const SSL *ssl, int where, int value);

#endif
