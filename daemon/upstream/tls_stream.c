#include "daemon/upstream/tls_stream.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/keys/tls_policy.h"
#include "daemon/net/tls_client.h"
#include "daemon/net/uplink.h"

/* OpenSSL's own lists, and from 3.5 on its 1.2 kB key share, would be sent with every hello. */
#define GROUPS "X25519:P-256:P-384"
#define SIGNATURES                                                                                 \
    "ECDSA+SHA256:ECDSA+SHA384:ed25519:rsa_pss_rsae_sha256:rsa_pss_rsae_sha384:RSA+SHA256:"        \
    "RSA+SHA384"
#define TLS13_SUITES "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_256_GCM_SHA384"

static struct tls_upstream *upstream_of(struct dns_upstream *dns)
{
    return CONTAINER_OF(dns, struct tls_upstream, dns);
}

static int keep_ticket(SSL *ssl, SSL_SESSION *ticket)
{
    const struct connection *c = SSL_get_app_data(ssl);
    struct tls_upstream *upstream = upstream_of(dns_upstream_of(c));

    SSL_SESSION_free(upstream->ticket);
    upstream->ticket = ticket;
    upstream->ticket_local = c->local;
    return 1;
}

bool tls_upstream_init(struct dns_upstream *dns, const char *alpn, struct error *error)
{
    const struct upstream_config *config = dns->upstream.config;
    SSL_CTX *ctx = upstream_of(dns)->ctx = SSL_CTX_new(TLS_client_method());

    dns->upstream.protection = tls_client_protection(&config->security, false);
    if (!ctx)
        return tls_fail(error, "cannot set up TLS");
    if (!tls_client_configure(ctx, &config->uri, &config->security, alpn, error))
        return false;
    SSL_CTX_clear_options(ctx, SSL_OP_NO_TICKET | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    /* Every message has a length prefix, so truncation shows without close_notify. */
    SSL_CTX_set_options(ctx, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_info_callback(ctx, tls_session_on_info);
    SSL_CTX_set_session_cache_mode(ctx, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(ctx, keep_ticket);
    return (SSL_CTX_set1_groups_list(ctx, GROUPS) && SSL_CTX_set1_sigalgs_list(ctx, SIGNATURES) &&
            SSL_CTX_set_ciphersuites(ctx, TLS13_SUITES)) ||
           tls_fail(error, "cannot set up TLS");
}

void tls_upstream_fini(struct dns_upstream *dns)
{
    SSL_SESSION_free(upstream_of(dns)->ticket);
    SSL_CTX_free(upstream_of(dns)->ctx);
}

/* Resuming checks no certificate and brings a new ticket, for ever (RFC 8446 section 4.6.1). */
static bool has_valid_certificate(SSL_SESSION *ticket)
{
    const X509 *certificate = SSL_SESSION_get0_peer(ticket);

    return certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) > 0;
}

/* A ticket would show that this is the same device on another network. */
static void resume(struct tls_upstream *upstream, const struct connection *c, SSL *ssl)
{
    if (upstream->ticket && address_equal(&upstream->ticket_local, &c->local) &&
        has_valid_certificate(upstream->ticket))
        SSL_set_session(ssl, upstream->ticket);
}

void tls_stream_open(struct connection *c, const struct stream_client_events *events)
{
    struct tls_stream *s = CONTAINER_OF(c, struct tls_stream, base);
    struct tls_upstream *upstream = upstream_of(dns_upstream_of(c));
    int fd = uplink_connect(c->upstream->config, &c->remote, SOCK_STREAM);

    if (fd < 0) {
        connection_fail(c, errno == ECONNREFUSED ? FAILURE_UNREACHABLE : FAILURE_OVERLOAD,
                        "cannot reach the server: %s", strerror(errno));
        return;
    }
    SSL *ssl = SSL_new(upstream->ctx);

    if (!stream_client_open(&s->stream, fd, ssl, events) || !ssl || !SSL_set_fd(ssl, fd) ||
        !SSL_set_app_data(ssl, c)) {
        connection_fail(c, FAILURE_OVERLOAD, "out of memory");
        stream_client_close(&s->stream);
        return;
    }
    SSL_set_connect_state(ssl);
    resume(upstream, c, ssl);
    s->tls.connection = c;
    tls_session_attach(&s->tls, ssl);
}

/* No close_notify, which would be one more packet. OpenSSL must not void the ticket for that. */
void tls_stream_close(struct connection *c)
{
    struct tls_stream *s = CONTAINER_OF(c, struct tls_stream, base);

    if (s->stream.ssl)
        SSL_set_shutdown(s->stream.ssl, SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
    stream_client_close(&s->stream);
}

void tls_stream_on_ended(struct stream_client *stream, int cause)
{
    struct connection *c = &CONTAINER_OF(stream, struct tls_stream, stream)->base;
    char address[ADDRESS_TEXT_MAX];
    struct error why = { "the server closed the connection" };

    if (cause == EPROTO)
        tls_fail(&why, "the server does not speak TLS, or a portal stands in for it");
    else if (cause != 0)
        fail(&why, "cannot reach the server at %s: %s", address_format(&c->remote, address),
             strerror(cause));
    connection_fail(c, cause == 0 || cause == EPROTO ? FAILURE_HANDSHAKE : FAILURE_UNREACHABLE,
                    "%s", why.text);
}

/* A record may hold several messages, so what it adds to those sent is told apart, later. */
void tls_stream_note(struct tls_stream *s, struct transmission *t, bool sent, size_t len)
{
    struct traffic *traffic = &s->base.upstream->traffic;
    struct trace message = { sent, .dns = len, .summary = sent ? "DNS query" : "DNS response" };

    *(sent ? &traffic->datagrams_sent : &traffic->datagrams_received) += 1;
    if (sent) {
        s->dns_written += len;
    } else {
        if (s->tls.written > s->dns_written)
            connection_trace(&s->base, &(struct trace){ true, s->tls.written - s->dns_written,
                                                        .summary = "TLS framing" });
        message.dtls = s->tls.read - MIN(s->tls.read, len);
        s->tls.written = s->tls.read = s->dns_written = 0;
    }
    if (t)
        request_trace(t->request, &message);
}
