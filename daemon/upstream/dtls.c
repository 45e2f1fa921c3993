/* dtls:// (RFC 8094). */
#include <openssl/err.h>

#include "daemon/format/edns.h"
#include "daemon/keys/tls_policy.h"
#include "daemon/net/tls_client.h"
#include "daemon/net/udp_peer.h"
#include "daemon/upstream/datagram_socket.h"
#include "daemon/upstream/dns_request.h"
#include "daemon/upstream/tls_session.h"
#include "daemon/upstream/transports.h"

enum { DATAGRAM_MAX = 1232 };

struct dtls_upstream {
    struct dns_upstream dns;
    SSL_CTX *ctx;
};

struct dtls_connection {
    struct connection base;
    struct datagram_socket socket;
    struct tls_session tls;
    struct timer flight; /* OpenSSL's */
};

static struct dtls_connection *dtls_of(struct connection *c)
{
    return CONTAINER_OF(c, struct dtls_connection, base);
}

static SSL_CTX **context_of(struct dns_upstream *dns)
{
    return &CONTAINER_OF(dns, struct dtls_upstream, dns)->ctx;
}

/* `t` may be NULL. */
static void trace(struct dtls_connection *c, struct transmission *t, bool sent, size_t dns_len)
{
    size_t *len = sent ? &c->tls.written : &c->tls.read;
    struct trace datagram = { sent, .dtls = *len > dns_len ? *len - dns_len : 0, .dns = dns_len,
                              .summary = "DTLS record" };

    *len = 0;
    if (t)
        request_trace(t->request, &datagram);
    else
        connection_trace(&c->base, &datagram);
}

/* After an OpenSSL call that did not succeed. */
static void fail_unless_waiting(struct dtls_connection *c, int result)
{
    int kind = SSL_get_error(c->tls.ssl, result);
    struct error why = { "the server closed the session" };

    if (kind == SSL_ERROR_WANT_READ)
        return;
    if (kind != SSL_ERROR_ZERO_RETURN)
        tls_fail(&why, "the DTLS session failed");
    connection_fail(&c->base, FAILURE_HANDSHAKE, "%s", why.text);
}

/* SSL_do_handshake also repeats a flight that is overdue. */
static void continue_handshake(void *user)
{
    struct dtls_connection *c = user;
    struct timeval wait;

    timer_stop(&c->flight);
    if (c->base.state == CONNECTION_ENDED)
        return;
    ERR_clear_error();
    int result = SSL_do_handshake(c->tls.ssl);

    if (result == 1) {
        connection_established(&c->base);
        return;
    }
    fail_unless_waiting(c, result);
    if (DTLSv1_get_timeout(c->tls.ssl, &wait))
        timer_after(&c->flight, (uint64_t)(wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1));
}

static void take_message(struct dtls_connection *c, const uint8_t *msg, size_t len)
{
    struct dns_transmission *t = dns_match(&c->base, msg, len);

    trace(c, t ? &t->base : NULL, false, len);
    if (!t) {
        connection_heard(&c->base);
    } else if (!(doc_load_u16(msg + 2) & DOC_DNS_TC)) {
        dns_answer(t, msg, len);
    } else if (!t->has_edns) {
        dns_request_of(&t->base)->was_truncated = true;
        dns_ask_again(t);
    } else {
        /* RFC 8094 section 5 forbids asking in clear. */
        dns_refuse(t, FAILURE_TOO_LARGE, "the answer is too large for DNS over DTLS");
    }
}

static bool on_datagram(struct datagram_socket *socket, const uint8_t *datagram, size_t len)
{
    struct dtls_connection *c = dtls_of(socket->connection);
    BIO *input = SSL_get_rbio(c->tls.ssl);
    uint8_t msg[UDP_DATAGRAM_MAX];
    int result;

    (void)BIO_reset(input);
    if (BIO_write(input, datagram, (int)len) <= 0)
        return true;
    if (!c->tls.is_established) {
        continue_handshake(c);
        return true;
    }
    while (ERR_clear_error(), (result = SSL_read(c->tls.ssl, msg, sizeof msg)) > 0)
        take_message(c, msg, (size_t)result);
    fail_unless_waiting(c, result);
    return true;
}

static void transmit(struct tls_session *tls, const uint8_t *datagram, size_t len)
{
    datagram_socket_send(&dtls_of(tls->connection)->socket, datagram, len);
}

static void write_record(struct dtls_connection *c, struct transmission *t, const uint8_t *msg,
                         size_t len)
{
    ERR_clear_error();
    int result = SSL_write(c->tls.ssl, msg, (int)len);

    if (result > 0)
        trace(c, t, true, len);
    else
        fail_unless_waiting(c, result);
}

static enum send_result send_query(struct transmission *sent)
{
    struct dns_transmission *t = CONTAINER_OF(sent, struct dns_transmission, base);
    uint8_t msg[DNS_WRITTEN_MAX];
    size_t len = dns_write_query(sent, msg);

    /* EDNS costs 22 bytes a lookup, and few answers are longer than 512. */
    t->has_edns = dns_request_of(sent)->was_truncated;
    if (t->has_edns)
        len = edns_ensure_opt(msg, len, sizeof msg, DNS_UDP_SIZE);
    write_record(dtls_of(sent->connection), sent, msg, len);
    return SEND_DONE;
}

static void ping(struct connection *c)
{
    uint8_t msg[DNS_WRITTEN_MAX];

    write_record(dtls_of(c), NULL, msg, dns_write_ping(c, 1, msg));
}

/* OpenSSL reads each datagram from memory and writes to nowhere, while the session looks on. */
static void open_connection(struct connection *base)
{
    struct dtls_connection *c = dtls_of(base);

    if (!datagram_socket_open(&c->socket, base, on_datagram))
        return;
    BIO *input = BIO_new(BIO_s_mem()), *output = BIO_new(BIO_s_null());
    bool has_parts = input && output && timer_init(&c->flight, continue_handshake, c);
    SSL *ssl = has_parts ? SSL_new(*context_of(dns_upstream_of(base))) : NULL;

    if (!ssl) {
        BIO_free(input);
        BIO_free(output);
        connection_fail(base, FAILURE_OVERLOAD, "out of memory");
        return;
    }
    SSL_set_bio(ssl, input, output);
    SSL_set_connect_state(ssl);
    SSL_set_mtu(ssl, DATAGRAM_MAX);
    c->tls = (struct tls_session){ .connection = base, .transmit = transmit };
    tls_session_attach(&c->tls, ssl);
    continue_handshake(c);
}

static void close_connection(struct connection *base)
{
    struct dtls_connection *c = dtls_of(base);

    if (c->tls.is_established && !base->why.text[0])
        SSL_shutdown(c->tls.ssl);
    SSL_free(c->tls.ssl);
    ERR_clear_error();
    timer_fini(&c->flight);
    datagram_socket_close(&c->socket);
}

static bool init(struct dns_upstream *dns, struct error *error)
{
    const struct upstream_config *config = dns->upstream.config;
    SSL_CTX *ctx = *context_of(dns) = SSL_CTX_new(DTLS_client_method());

    dns->upstream.protection = tls_client_protection(&config->security, true);
    if (!ctx)
        return tls_fail(error, "cannot set up DTLS");
    SSL_CTX_set_options(ctx, SSL_OP_NO_QUERY_MTU);
    SSL_CTX_set_info_callback(ctx, tls_session_on_info);
    return tls_client_configure(ctx, &config->uri, &config->security, NULL, error);
}

static void fini(struct dns_upstream *dns)
{
    SSL_CTX_free(*context_of(dns));
}

struct upstream *dtls_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct dns_transport transport = {
        .upstream_size = sizeof(struct dtls_upstream),
        .init = init,
        .fini = fini,
        .connection = { sizeof(struct dtls_connection), open_connection, ping, close_connection },
        .send = send_query,
    };

    return dns_upstream_new_over(&transport, config, error);
}
