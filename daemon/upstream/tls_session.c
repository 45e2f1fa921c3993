#include "daemon/upstream/tls_session.h"

#include <sys/param.h>

#include "daemon/keys/tls_policy.h"
#include "daemon/net/tls_client.h"

enum {
    /* Later pieces of a flight are no sign of life, or junk could keep a handshake open. */
    FLIGHT_REPLIES_MAX = 8,
    FLIGHT_MARGIN_MS = 100, /* the server has more to compute than for a lookup */
    FLIGHT_WAIT_MAX_MS = 60000,
    NEVER_MS = 3600000,
    READS_PER_TURN = 8,
    FRAGMENT_POS = 17, /* of message_seq and fragment_offset (RFC 6347 section 4.2.2) */
    FRAGMENT_LEN = 5,
};

static struct tls_session *session_of_bio(const BIO *bio)
{
    return (struct tls_session *)(void *)BIO_get_callback_arg(bio);
}

static const struct uri *server_of(const struct tls_session *tls)
{
    return upstream_config_next_hop(tls->connection->upstream->config);
}

/* A server that has missed our flight repeats its own, which brings the handshake no further. */
static bool is_progress(struct tls_session *tls, const uint8_t *datagram, size_t len)
{
    uint64_t fragment = 0;

    if (!SSL_is_dtls(tls->ssl))
        return tls->flight_replies++ < FLIGHT_REPLIES_MAX;
    if (len < FRAGMENT_POS + FRAGMENT_LEN || datagram[0] != SSL3_RT_HANDSHAKE ||
        datagram[4] != 0 /* the epoch */)
        return false;
    for (size_t i = 0; i < FRAGMENT_LEN; i++)
        fragment = fragment << 8 | datagram[FRAGMENT_POS + i];
    if (fragment < tls->fragments_seen)
        return false;
    tls->fragments_seen = fragment + 1;
    return tls->flight_replies++ < FLIGHT_REPLIES_MAX;
}

/* After a repeat, the time since it is the least that the round trip can be. */
static void note_handshake_reply(struct tls_session *tls)
{
    struct connection *c = tls->connection;
    uint64_t waited_us = now_us() - tls->flight_sent_us;

    if (tls->flight_sent_us &&
        (tls->flight_tries <= 1 || waited_us / 1000 > pacing_timeout_ms(c->pacing)))
        tls->reply_us = waited_us;
    tls->flight_sent_us = 0;
    connection_progressed(c);
}

/* Only a reply that has moved the handshake on is known not to be noise. */
static void end_flight(struct tls_session *tls)
{
    if (tls->reply_us)
        connection_sample(tls->connection, tls->reply_us);
    tls->reply_us = tls->flight_replies = 0;
}

static void count_bytes(struct tls_session *tls, bool sent, const uint8_t *bytes, size_t len)
{
    struct traffic *traffic = &tls->connection->upstream->traffic;
    bool datagrams = SSL_is_dtls(tls->ssl);
    size_t *records = sent ? &tls->written : &tls->read;

    if (!tls->transmit) {
        *(sent ? &traffic->bytes_sent : &traffic->bytes_received) += len;
        *(sent ? &traffic->datagrams_sent : &traffic->datagrams_received) += datagrams;
    }
    if (tls->is_established) {
        *records = datagrams ? len : *records + len;
        return;
    }
    connection_trace(tls->connection,
                     &(struct trace){ sent, .dtls = len,
                                      .summary = datagrams ? "DTLS handshake" : "TLS handshake" });
    if (sent)
        tls->flight_sent_us = now_us();
    else if (is_progress(tls, bytes, len))
        note_handshake_reply(tls);
}

/* OpenSSL reads on for as long as a stream has messages that it skips, such as HelloRequest. */
static bool must_yield(struct tls_session *tls)
{
    return !SSL_is_dtls(tls->ssl) && ++tls->reads % READS_PER_TURN == 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's
static long on_bio(BIO *bio, int operation, const char *data, size_t cap, int number, long size,
                   int result, size_t *processed)
{
    struct tls_session *tls = session_of_bio(bio);
    bool sent = operation == (BIO_CB_WRITE | BIO_CB_RETURN) && bio == SSL_get_wbio(tls->ssl);

    (void)cap;
    (void)number;
    (void)size;
    if (operation == BIO_CB_READ && must_yield(tls)) {
        BIO_set_retry_read(bio);
        return -1;
    }
    if (result <= 0 || (!sent && operation != (BIO_CB_READ | BIO_CB_RETURN)))
        return result;
    if (sent && tls->transmit)
        tls->transmit(tls, (const uint8_t *)data, *processed);
    count_bytes(tls, sent, (const uint8_t *)data, *processed);
    if (!sent && SSL_is_dtls(tls->ssl) &&
        dtls_is_malformed(tls->ssl, (const uint8_t *)data, *processed)) {
        BIO_set_retry_read(bio);
        return -1;
    }
    return result;
}

static unsigned next_flight_wait_us(SSL *ssl, unsigned previous_us)
{
    struct tls_session *tls = session_of_bio(SSL_get_rbio(ssl));
    struct connection *c = tls->connection;

    tls->flight_tries = previous_us == 0 ? 1 : tls->flight_tries + 1;
    if (previous_us != 0)
        c->upstream->traffic.retransmissions++;
    else
        end_flight(tls);
    if (!connection_may_repeat(c) || (!c->first_heard_ms && tls->flight_tries > 2))
        return 1000U * NEVER_MS;
    uint32_t wait_ms = pacing_timeout_ms(c->pacing) + FLIGHT_MARGIN_MS;

    /* A fast link has time for a few tries that cost little; a slow one must not be filled. */
    for (unsigned i = wait_ms < PACING_FIRST_RTO_MS ? 3 : 1; i < tls->flight_tries; i++)
        wait_ms = MIN(2 * wait_ms, FLIGHT_WAIT_MAX_MS);
    return 1000 * wait_ms;
}

static int keep_verdict(int verdict, X509_STORE_CTX *store)
{
    (void)store;
    return verdict;
}

void tls_session_attach(struct tls_session *tls, SSL *ssl)
{
    BIO *bios[] = { SSL_get_rbio(ssl), SSL_get_wbio(ssl) };

    tls->ssl = ssl;
    /* Whatever a version of libcoap does about a session without keys, this has the last word. */
    SSL_set_verify(ssl, SSL_VERIFY_PEER, keep_verdict);
    /* 4.3.5b asks for revocation lists then, and there are none to be had. */
    X509_VERIFY_PARAM_clear_flags(SSL_get0_param(ssl), X509_V_FLAG_CRL_CHECK);
    tls_client_set_server_name(ssl, server_of(tls));
    for (size_t i = 0; i < COUNT_OF(bios); i++) {
        BIO_set_callback_arg(bios[i], (char *)tls);
        BIO_set_callback_ex(bios[i], on_bio);
    }
    if (SSL_is_dtls(ssl))
        DTLS_set_timer_cb(ssl, next_flight_wait_us);
}

void tls_session_on_info(const SSL *ssl, int where, int value)
{
    struct tls_session *tls = session_of_bio(SSL_get_rbio(ssl));
    struct error why;

    if (!tls)
        return;
    if (where == SSL_CB_HANDSHAKE_DONE && !tls->is_established) {
        tls->is_established = true;
        end_flight(tls);
        tls->connection->upstream->traffic.handshakes++;
        tls->connection->owner->dtls_overhead = SSL_is_dtls(ssl) ? dtls_record_overhead(ssl) : 0;
    }
    if ((where & SSL_CB_ALERT) && value >> 8 == SSL3_AL_FATAL) {
        bool is_untrusted =
            tls_client_explain_alert(ssl, server_of(tls), (where & SSL_CB_WRITE) != 0, value, &why);

        connection_fail(tls->connection, is_untrusted ? FAILURE_CERTIFICATE : FAILURE_HANDSHAKE,
                        "%s", why.text);
    }
}
