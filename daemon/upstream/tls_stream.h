/* What tls:// and https:// share: a TLS connection that resumes the one before it. */
#ifndef DOCD_UPSTREAM_TLS_STREAM_H
#define DOCD_UPSTREAM_TLS_STREAM_H

#include "daemon/net/stream_client.h"
#include "daemon/upstream/dns_request.h"
#include "daemon/upstream/tls_session.h"

struct tls_upstream {
    struct dns_upstream dns;
    SSL_CTX *ctx;
    SSL_SESSION *ticket; /* or NULL */
    struct address ticket_local;
};

/* The first member of the transport's connection. */
struct tls_stream {
    struct connection base;
    struct stream_client stream;
    struct tls_session tls;
    size_t dns_written; /* the part of tls.written that has been traced */
};

bool tls_upstream_init(struct dns_upstream *dns, const char *alpn, struct error *error);
void tls_upstream_fini(struct dns_upstream *dns);

void tls_stream_open(struct connection *connection, const struct stream_client_events *events);
void tls_stream_close(struct connection *connection);
/* For stream_client_events. */
void tls_stream_on_ended(struct stream_client *stream, int cause);

/* Counts and traces a DNS message. `transmission` may be NULL. */
void tls_stream_note(struct tls_stream *stream, struct transmission *transmission, bool sent,
                     size_t len);

#endif
