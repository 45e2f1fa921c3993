#include "daemon/upstream/coap/session_tls.h"

#include <string.h>

#include "daemon/keys/tls_policy.h"
#include "daemon/net/tls_client.h"

enum { CONTEXTS_PER_LIBCOAP = 2 }; /* one for DTLS, one for TLS */

/* Noise can spoil a DTLS handshake for good, and must not keep it alive as well. */
enum { FLIGHT_REPLIES_MAX = 8 };

/* libcoap keeps its SSL_CTXs to itself, but OpenSSL tells ex_data owners of each new one. */
struct capture {
    SSL_CTX *contexts[CONTEXTS_PER_LIBCOAP];
    size_t count;
};

static struct capture *capture;
static int slot = -1;

static void note_context(void *parent, void *value, CRYPTO_EX_DATA *data, int index, long number,
                         void *pointer)
{
    (void)value;
    (void)data;
    (void)index;
    (void)number;
    (void)pointer;
    if (capture && capture->count < CONTEXTS_PER_LIBCOAP)
        capture->contexts[capture->count++] = parent;
}

static struct session_tls *tls_of(const SSL *ssl)
{
    return SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), slot);
}

static void count_bytes(struct session_tls *tls, bool sent, size_t len)
{
    const struct session_settings *settings = tls->settings;
    bool datagrams = settings->uri->scheme == SCHEME_COAPS;
    struct traffic *traffic = settings->traffic;

    *(sent ? &traffic->bytes_sent : &traffic->bytes_received) += len;
    if (datagrams)
        *(sent ? &traffic->datagrams_sent : &traffic->datagrams_received) += 1;
    if (tls->established) {
        size_t *pending = sent ? &tls->written : &tls->read;

        *pending = datagrams ? len : *pending + len;
        return;
    }
    struct trace trace = { sent, .dtls = len,
                           .summary = datagrams ? "DTLS handshake" : "TLS handshake" };

    settings->events->handshake(settings->user, &trace);
    if (!sent && (!datagrams || tls->flight_replies++ < FLIGHT_REPLIES_MAX))
        settings->events->heard(settings->user, tls->session);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's
static long on_bio(BIO *bio, int operation, const char *data, size_t cap, int number, long size,
                   int result, size_t *processed)
{
    struct session_tls *tls = (struct session_tls *)(void *)BIO_get_callback_arg(bio);
    bool sent = operation == (BIO_CB_WRITE | BIO_CB_RETURN);

    (void)number;
    (void)size;
    if (sent && tls->hello_len == 0 && cap <= sizeof tls->hello) {
        memcpy(tls->hello, data, cap);
        tls->hello_len = cap;
    }
    if (result <= 0 || (!sent && operation != (BIO_CB_READ | BIO_CB_RETURN)))
        return result;
    count_bytes(tls, sent, *processed);
    if (!sent && SSL_is_dtls(tls->ssl) &&
        tls_has_short_record(tls->ssl, (const uint8_t *)data, *processed)) {
        BIO_set_retry_read(bio);
        return -1;
    }
    return result;
}

static unsigned next_flight_wait_us(SSL *ssl, unsigned previous_us)
{
    struct session_tls *tls = tls_of(ssl);
    const struct session_settings *settings = tls->settings;

    tls->flight_tries = previous_us == 0 ? 1 : tls->flight_tries + 1;
    if (previous_us != 0)
        settings->traffic->retransmissions++;
    else
        tls->flight_replies = 0;
    return 1000 * settings->events->wait_ms(settings->user, tls->flight_tries);
}

static int keep_verdict(int verdict, X509_STORE_CTX *store)
{
    (void)store;
    return verdict;
}

/* The first moment at which the SSL that libcoap made can be reached. */
static void begin_handshake(struct session_tls *tls, SSL *ssl)
{
    BIO *bio = SSL_get_rbio(ssl); /* libcoap writes through the same one */

    /* Whatever a version of libcoap does about a session without keys, this has the last word. */
    SSL_set_verify(ssl, SSL_VERIFY_PEER, keep_verdict);
    tls_client_set_server_name(ssl, tls->settings->uri);
    tls->ssl = ssl;
    BIO_set_callback_arg(bio, (char *)tls);
    BIO_set_callback_ex(bio, on_bio);
    if (SSL_is_dtls(ssl))
        DTLS_set_timer_cb(ssl, next_flight_wait_us);
}

static void on_info(const SSL *ssl, int where, int value)
{
    struct session_tls *tls = tls_of(ssl);

    if (where == SSL_CB_HANDSHAKE_START && !BIO_get_callback_arg(SSL_get_rbio(ssl)))
        begin_handshake(tls, (SSL *)ssl);
    if (where == SSL_CB_HANDSHAKE_DONE && !tls->established) {
        tls->established = true;
        tls->settings->traffic->handshakes++;
    }
    if ((where & SSL_CB_ALERT) && value >> 8 == SSL3_AL_FATAL && !tls->alert.text[0])
        tls->untrusted = tls_client_explain_alert(ssl, tls->settings->uri,
                                                  (where & SSL_CB_WRITE) != 0, value, &tls->alert);
    if (tls->libcoap_info)
        tls->libcoap_info(ssl, where, value);
}

static bool configure(struct session_tls *tls, const struct capture *found, bool datagrams,
                      struct error *error)
{
    for (size_t i = 0; i < found->count; i++) {
        SSL_CTX *ctx = found->contexts[i];

        if (SSL_CTX_get_ssl_method(ctx) != (datagrams ? DTLS_method() : TLS_method()))
            continue;
        if (SSL_CTX_set_ex_data(ctx, slot, tls) != 1)
            return fail(error, "out of memory");
        tls->libcoap_info = SSL_CTX_get_info_callback(ctx);
        SSL_CTX_set_info_callback(ctx, on_info);
        /* RFC 9952 and RFC 8323 section 11.7. */
        return tls_client_configure(ctx, tls->settings->uri, tls->settings->security,
                                    datagrams ? "co" : "coap", error);
    }
    return fail(error, "this libcoap does not use OpenSSL, so its sessions cannot be secured");
}

coap_context_t *session_tls_new_context(struct session_tls *tls, bool datagrams,
                                        struct error *error)
{
    struct capture found = { .count = 0 };

    if (slot < 0)
        slot = SSL_CTX_get_ex_new_index(0, NULL, note_context, NULL, NULL);
    capture = &found;
    coap_context_t *context = coap_new_context(NULL);

    capture = NULL;
    if (!context) {
        fail(error, "libcoap cannot start");
    } else if (!configure(tls, &found, datagrams, error)) {
        coap_free_context(context);
        context = NULL;
    }
    return context;
}

void session_tls_repeat_hello(struct session_tls *tls, SSL *ssl)
{
    if (ssl && BIO_write(SSL_get_rbio(ssl), tls->hello, (int)tls->hello_len) > 0)
        tls->settings->traffic->retransmissions++;
}
