/* The dtls:// upstream (RFC 8094). */
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/format/edns.h"
#include "daemon/keys/tls_policy.h"
#include "daemon/net/tls_client.h"
#include "daemon/upstream/encrypted.h"
#include "daemon/upstream/transports.h"

enum { DATAGRAM_MAX = 1232, FLIGHT_MARGIN_MS = 100 };

/* Noise can spoil a handshake for good, and must not keep it alive as well. */
enum { FLIGHT_REPLIES_MAX = 8 };

struct dtls_upstream {
    struct encrypted e;
    SSL_CTX *ctx;
    SSL *ssl;
    struct timer flight;
    unsigned flight_tries, flight_replies;
    uint8_t hello[DATAGRAM_MAX]; /* the first datagram, which OpenSSL repeats only on its timer */
    size_t hello_len;
    const uint8_t *writing; /* the message that SSL_write has, or NULL */
    size_t writing_len;
};

static struct dtls_upstream *dtls_of(struct encrypted *e)
{
    return CONTAINER_OF(e, struct dtls_upstream, e);
}

static void trace(struct dtls_upstream *dtls, bool sent, size_t len, const uint8_t *msg,
                  size_t msg_len)
{
    struct trace datagram = { sent, .summary = msg ? "DTLS record" : "DTLS handshake" };

    datagram.dns = msg ? msg_len : 0;
    datagram.dtls = len > datagram.dns ? len - datagram.dns : 0;
    requests_trace(&dtls->e, &datagram, msg ? doc_load_u16(msg) : 0);
}

/* OpenSSL writes each datagram to a null BIO, and we look on. */
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's
static long on_write(BIO *bio, int operation, const char *data, size_t len, int number, long size,
                     int result, size_t *processed)
{
    struct dtls_upstream *dtls = (struct dtls_upstream *)(void *)BIO_get_callback_arg(bio);

    (void)number;
    (void)size;
    (void)processed;
    if (operation == (BIO_CB_WRITE | BIO_CB_RETURN)) {
        if (dtls->hello_len == 0 && len <= sizeof dtls->hello) {
            memcpy(dtls->hello, data, len);
            dtls->hello_len = len;
        }
        encrypted_transmit(&dtls->e, (const uint8_t *)data, len);
        trace(dtls, true, len, dtls->writing, dtls->writing_len);
    }
    return result;
}

static void on_info(const SSL *ssl, int where, int value)
{
    struct dtls_upstream *dtls = SSL_get_app_data(ssl);
    struct error why;

    if (!(where & SSL_CB_ALERT) || value >> 8 != SSL3_AL_FATAL)
        return;
    bool untrusted = tls_client_explain_alert(ssl, &dtls->e.upstream.config->uri,
                                              (where & SSL_CB_WRITE) != 0, value, &why);

    encrypted_break(&dtls->e, untrusted, why.text);
}

static unsigned flight_wait_us(SSL *ssl, unsigned previous_us)
{
    struct dtls_upstream *dtls = SSL_get_app_data(ssl);

    dtls->flight_tries = previous_us ? dtls->flight_tries + 1 : 1;
    if (previous_us != 0)
        dtls->e.upstream.traffic.retransmissions++;
    else
        dtls->flight_replies = 0;
    return 1000 * (doc_pacing_wait_ms(&dtls->e.pacing, dtls->flight_tries, 0) + FLIGHT_MARGIN_MS);
}

/* After an OpenSSL call that did not succeed. */
static void break_unless_waiting(struct dtls_upstream *dtls, int result)
{
    int kind = SSL_get_error(dtls->ssl, result);
    struct error why = { "the server closed the session" };

    if (kind == SSL_ERROR_WANT_READ)
        return;
    if (kind != SSL_ERROR_ZERO_RETURN)
        tls_fail(&why, "the DTLS session failed");
    encrypted_break(&dtls->e, false, why.text);
}

static void continue_handshake(struct dtls_upstream *dtls)
{
    struct timeval wait;

    ERR_clear_error();
    int result = SSL_do_handshake(dtls->ssl);

    timer_stop(&dtls->flight);
    if (result == 1) {
        dtls->e.established = true;
        dtls->e.upstream.traffic.handshakes++;
        return;
    }
    break_unless_waiting(dtls, result);
    if (DTLSv1_get_timeout(dtls->ssl, &wait))
        timer_after(&dtls->flight, (uint64_t)(wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1));
}

/* SSL_do_handshake repeats a flight that is overdue. */
static void on_flight_timeout(void *user)
{
    struct dtls_upstream *dtls = user;

    if (!dtls->e.broken)
        continue_handshake(dtls);
}

static bool dtls_connect(struct encrypted *e, struct error *error)
{
    struct dtls_upstream *dtls = dtls_of(e);
    BIO *input = BIO_new(BIO_s_mem()), *output = BIO_new(BIO_s_null());

    dtls->ssl = input && output ? SSL_new(dtls->ctx) : NULL;
    if (!dtls->ssl) {
        BIO_free(input);
        BIO_free(output);
        return tls_fail(error, "cannot start a DTLS session");
    }
    BIO_set_callback_arg(output, (char *)dtls);
    BIO_set_callback_ex(output, on_write);
    SSL_set_bio(dtls->ssl, input, output);
    SSL_set_app_data(dtls->ssl, dtls);
    SSL_set_connect_state(dtls->ssl);
    SSL_set_mtu(dtls->ssl, DATAGRAM_MAX);
    DTLS_set_timer_cb(dtls->ssl, flight_wait_us);
    tls_client_set_server_name(dtls->ssl, &e->upstream.config->uri);
    continue_handshake(dtls);
    return true;
}

static void dtls_disconnect(struct encrypted *e)
{
    struct dtls_upstream *dtls = dtls_of(e);

    if (e->established && !e->broken)
        SSL_shutdown(dtls->ssl);
    SSL_free(dtls->ssl);
    ERR_clear_error();
    dtls->ssl = NULL;
    dtls->hello_len = 0;
    timer_stop(&dtls->flight);
}

static void take_answer(struct encrypted *e, const uint8_t *msg, size_t len)
{
    uint16_t id = doc_load_u16(msg);
    struct request *request = request_find(e, id);
    unsigned try = id % REQUEST_IDS;

    if (!request || try >= request->tries || !request_is_answered_by(request, msg, len))
        return;
    encrypted_answered(e, now_us() - request->sent_us[try]);
    if (!(doc_load_u16(msg + 2) & DOC_DNS_TC)) {
        request_answer(request, msg, len);
    } else if (!request->was_truncated) {
        request->was_truncated = true;
        request_send_again(request);
    } else if (doc_dns_find_opt(msg, len, &(struct doc_dns_record){ 0 }) ||
               (!request->is_waiting && try == (request->tries - 1) % REQUEST_IDS)) {
        /* Not a late reply to a try without EDNS. RFC 8094 section 5 forbids asking in clear. */
        request_fail(request, "the answer is too large for DNS over DTLS");
    }
}

/* False if there was none. */
static bool read_records(struct dtls_upstream *dtls, size_t datagram_len)
{
    uint8_t msg[UDP_DATAGRAM_MAX];
    bool any = false;
    int len;

    while (ERR_clear_error(), (len = SSL_read(dtls->ssl, msg, sizeof msg)) > 0) {
        any = true;
        if (len < DOC_DNS_HEADER_LEN)
            continue;
        trace(dtls, false, datagram_len, msg, (size_t)len);
        datagram_len = 0;
        take_answer(&dtls->e, msg, (size_t)len);
    }
    break_unless_waiting(dtls, len);
    return any;
}

static bool dtls_receive(struct encrypted *e, const uint8_t *datagram, size_t len)
{
    struct dtls_upstream *dtls = dtls_of(e);

    (void)BIO_reset(SSL_get_rbio(dtls->ssl));
    if (tls_has_short_record(dtls->ssl, datagram, len) ||
        BIO_write(SSL_get_rbio(dtls->ssl), datagram, (int)len) <= 0)
        return false;
    if (e->established)
        return read_records(dtls, len);
    trace(dtls, false, len, NULL, 0);
    continue_handshake(dtls);
    return e->established || dtls->flight_replies++ < FLIGHT_REPLIES_MAX;
}

static void write_record(struct dtls_upstream *dtls, const uint8_t *msg, size_t len)
{
    dtls->writing = msg;
    dtls->writing_len = len;
    ERR_clear_error();
    int result = SSL_write(dtls->ssl, msg, (int)len);

    dtls->writing = NULL;
    if (result <= 0)
        break_unless_waiting(dtls, result);
}

static bool dtls_send(struct encrypted *e, struct request *request)
{
    uint8_t msg[2 * REQUEST_LEN_MAX];
    size_t len = request->query.len;

    if (!e->established || (request->tries == 0 && e->first_tries >= e->pacing.window))
        return false;
    memcpy(msg, request->message, len);
    doc_store_u16(msg, (uint16_t)(request->id + request->tries % REQUEST_IDS));
    /* EDNS costs 22 bytes a lookup, and few answers are longer than 512. */
    if (request->was_truncated)
        len = edns_ensure_opt(msg, len, sizeof msg, EDNS_UDP_SIZE);
    write_record(dtls_of(e), msg, len);
    timer_after(&request->retry,
                doc_pacing_wait_ms(&e->pacing, request->tries + 1, (uint8_t)random_u32()));
    return true;
}

/* DTLS has no ping, but resolvers answer this without asking anybody (RFC 6761 section 6.3). */
static void dtls_probe(struct encrypted *e)
{
    static const uint8_t localhost_a[] = "\0\1\1\0\0\1\0\0\0\0\0\0\11localhost\0\0\1\0\1";

    write_record(dtls_of(e), localhost_a, sizeof localhost_a - 1);
}

static void dtls_repeat_hello(struct encrypted *e)
{
    struct dtls_upstream *dtls = dtls_of(e);

    if (BIO_write(SSL_get_wbio(dtls->ssl), dtls->hello, (int)dtls->hello_len) > 0)
        e->upstream.traffic.retransmissions++;
}

static void dtls_free(struct encrypted *e)
{
    struct dtls_upstream *dtls = dtls_of(e);

    timer_fini(&dtls->flight);
    SSL_CTX_free(dtls->ctx);
    free(dtls);
}

static bool configure(struct dtls_upstream *dtls, const struct upstream_config *config,
                      struct error *error)
{
    dtls->e.upstream.protection = tls_client_protection(&config->security, true);
    dtls->ctx = SSL_CTX_new(DTLS_client_method());
    if (!dtls->ctx || !timer_init(&dtls->flight, on_flight_timeout, dtls))
        return tls_fail(error, "cannot set up DTLS");
    SSL_CTX_set_options(dtls->ctx, SSL_OP_NO_QUERY_MTU);
    SSL_CTX_set_info_callback(dtls->ctx, on_info);
    return tls_client_configure(dtls->ctx, &config->uri, &config->security, NULL, error);
}

struct upstream *dtls_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct carrier carrier = { dtls_connect,     dtls_disconnect, dtls_receive,
                                            dtls_send,        dtls_probe,      dtls_repeat_hello,
                                            .free = dtls_free };
    struct dtls_upstream *dtls = calloc(1, sizeof *dtls);

    if (!dtls) {
        fail(error, "out of memory");
        return NULL;
    }
    if (encrypted_init(&dtls->e, &carrier, config, error) && configure(dtls, config, error))
        return &dtls->e.upstream;
    dtls->e.upstream.ops->free(&dtls->e.upstream);
    return NULL;
}
