#include "daemon/net/dtls_context.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/format/dtls_record.h"
#include "daemon/keys/tls_policy.h"
#include "src/hash/siphash.h"

enum {
    DATAGRAM_MAX = 1232, /* fits IPv6's smallest MTU */
    RECORD_MAX = 2048,
    CHAIN_MAX = 16384,        /* OpenSSL makes room for ten messages this long, on a peer's word */
    COOKIE_PERIOD_MS = 60000, /* a cookie is good for between one and two of these */
};

struct dtls_context {
    SSL_CTX *ctx;
    struct dtls_keys keys;
    const char *alpn;
};

static struct dtls_pipe *pipe_of(const SSL *ssl)
{
    return BIO_get_data(SSL_get_rbio(ssl));
}

/*
 * The ServerHello must have its ClientHello's record number (RFC 6347 section 4.2.1). OpenSSL 3.5
 * gives it 1, which a client that has repeated its hello drops as a replayed HelloVerifyRequest.
 * Nothing authenticates the numbers of epoch 0, so they can be moved.
 */
static void renumber(struct dtls_pipe *pipe, uint8_t *datagram, size_t len)
{
    struct doc_reader r = { .buf = datagram, .len = len };
    struct dtls_record record;

    while (dtls_record_next(&r, &record) && record.epoch == 0 && record.number_high == 0) {
        if (pipe->hello_number > record.number)
            pipe->number_shift = pipe->hello_number - record.number;
        pipe->hello_number = 0;
        doc_store_u32(datagram + record.number_pos, record.number + pipe->number_shift);
    }
}

static int pipe_write(BIO *bio, const char *data, int len)
{
    struct dtls_pipe *pipe = BIO_get_data(bio);
    const uint8_t *datagram = (const uint8_t *)data;
    uint8_t copy[DATAGRAM_MAX];

    if ((pipe->hello_number || pipe->number_shift) && len <= DATAGRAM_MAX) {
        datagram = memcpy(copy, data, (size_t)len);
        renumber(pipe, copy, (size_t)len);
    }
    udp_socket_send(pipe->socket, &pipe->peer, datagram, (size_t)len);
    return len;
}

static int pipe_read(BIO *bio, char *out, int cap)
{
    struct dtls_pipe *pipe = BIO_get_data(bio);
    const uint8_t *input = pipe->input;

    pipe->input = NULL;
    BIO_clear_retry_flags(bio);
    if (!input || pipe->input_len > (size_t)cap) {
        BIO_set_retry_read(bio);
        return -1;
    }
    memcpy(out, input, pipe->input_len);
    return (int)pipe->input_len;
}

static long pipe_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Made once and kept, since sessions outlive their context. */
static const BIO_METHOD *pipe_method(void)
{
    static BIO_METHOD *method;

    if (method)
        return method;
    method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "udp_socket");
    if (method) {
        BIO_meth_set_write(method, pipe_write);
        BIO_meth_set_read(method, pipe_read);
        BIO_meth_set_ctrl(method, pipe_control);
    }
    return method;
}

/* RFC 6347 section 4.2.1. Clients see the hash, so it has a key of its own. */
static uint64_t cookie_for(const SSL *ssl, unsigned periods_ago)
{
    static uint8_t secret[DOC_SIPHASH_KEY_LEN];
    static bool has_secret;
    uint64_t period = now_ms() / COOKIE_PERIOD_MS - periods_ago;
    uint8_t input[ADDRESS_KEY_LEN + sizeof period];

    if (!has_secret)
        random_bytes(secret, sizeof secret);
    has_secret = true;
    address_key(&pipe_of(ssl)->peer.remote, input);
    memcpy(input + ADDRESS_KEY_LEN, &period, sizeof period);
    return doc_siphash(secret, input, sizeof input);
}

static int make_cookie(SSL *ssl, unsigned char *out, unsigned *len)
{
    uint64_t cookie = cookie_for(ssl, 0);

    memcpy(out, &cookie, sizeof cookie);
    *len = sizeof cookie;
    return 1;
}

static int check_cookie(SSL *ssl, const unsigned char *bytes, unsigned len)
{
    uint64_t cookie;

    if (len != sizeof cookie)
        return 0;
    memcpy(&cookie, bytes, sizeof cookie);
    return cookie == cookie_for(ssl, 0) || cookie == cookie_for(ssl, 1);
}

static unsigned find_psk(SSL *ssl, const char *identity, unsigned char *out, unsigned cap)
{
    const struct dtls_context *context = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    const struct psk *psk = identity ? psk_keys_find(context->keys.psk, identity) : NULL;
    struct dtls_pipe *pipe = pipe_of(ssl);

    if (!psk || psk->key_len > cap)
        return 0;
    pipe->psk = *psk;
    pipe->psk.path = NULL;
    memcpy(out, psk->key, psk->key_len);
    return (unsigned)psk->key_len;
}

static int choose_alpn(SSL *ssl, const unsigned char **out, unsigned char *out_len,
                       const unsigned char *offers, unsigned offers_len, void *user)
{
    const struct dtls_context *context = user;
    struct doc_reader r = { .buf = offers, .len = offers_len };

    (void)ssl;
    while (r.pos < r.len && !r.failed) {
        uint8_t len = doc_reader_u8(&r);
        const uint8_t *name = doc_reader_take(&r, len);

        if (name && len == strlen(context->alpn) && memcmp(name, context->alpn, len) == 0) {
            *out = name;
            *out_len = len;
            return SSL_TLSEXT_ERR_OK;
        }
    }
    return SSL_TLSEXT_ERR_NOACK;
}

static void count_record(int is_sent, int version, int kind, const void *bytes, size_t len,
                         SSL *ssl, void *user)
{
    struct dtls_record record;

    (void)version;
    (void)user;
    if (is_sent || kind != SSL3_RT_HEADER)
        return;
    dtls_record_next(&(struct doc_reader){ .buf = bytes, .len = len }, &record);
    pipe_of(ssl)->protected_records += record.epoch == 1;
}

static bool configure(struct dtls_context *context, struct error *error)
{
    const struct credentials *credentials = context->keys.credentials;
    bool has_psk = context->keys.psk->count > 0;
    SSL_CTX *ctx = context->ctx;

    if (!tls_policy_apply(ctx, has_psk, credentials->chain != NULL, error) ||
        !credentials_apply(credentials, ctx, error))
        return false;
    SSL_CTX_set_app_data(ctx, context);
    /* No resumption: it would let in a client whose key has since been removed. */
    SSL_CTX_set_options(ctx, SSL_OP_NO_TICKET | SSL_OP_NO_QUERY_MTU);
    SSL_CTX_set_session_cache_mode(ctx, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_max_send_fragment(ctx, RECORD_MAX);
    SSL_CTX_set_max_cert_list(ctx, CHAIN_MAX);
    SSL_CTX_set_msg_callback(ctx, count_record);
    SSL_CTX_set_cookie_generate_cb(ctx, make_cookie);
    SSL_CTX_set_cookie_verify_cb(ctx, check_cookie);
    if (context->alpn)
        SSL_CTX_set_alpn_select_cb(ctx, choose_alpn, context);
    if (has_psk)
        SSL_CTX_set_psk_server_callback(ctx, find_psk);
    if (credentials->authorities)
        SSL_CTX_set_verify(ctx, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return true;
}

struct dtls_context *dtls_context_new(const struct dtls_keys *keys, const char *alpn,
                                      struct error *error)
{
    struct dtls_context *context = malloc(sizeof *context);

    if (!context) {
        fail(error, "out of memory");
        return NULL;
    }
    *context = (struct dtls_context){ SSL_CTX_new(DTLS_server_method()), *keys, alpn };
    if (context->ctx ? configure(context, error) : tls_fail(error, "cannot set up DTLS"))
        return context;
    dtls_context_free(context);
    return NULL;
}

void dtls_context_free(struct dtls_context *context)
{
    if (context)
        SSL_CTX_free(context->ctx);
    free(context);
}

SSL *dtls_context_open(struct dtls_context *context, struct dtls_pipe *pipe)
{
    const BIO_METHOD *method = pipe_method();
    BIO *bio = method ? BIO_new(method) : NULL;
    SSL *ssl = bio ? SSL_new(context->ctx) : NULL;

    if (!ssl) {
        BIO_free(bio);
        ERR_clear_error();
        return NULL;
    }
    BIO_set_data(bio, pipe);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_accept_state(ssl);
    SSL_set_mtu(ssl, DATAGRAM_MAX);
    return ssl;
}

static bool still_has_psk(const struct dtls_context *context, const struct psk *used)
{
    const struct psk *psk = psk_keys_find(context->keys.psk, used->identity);

    return psk && psk->key_len == used->key_len &&
           CRYPTO_memcmp(psk->key, used->key, used->key_len) == 0;
}

static bool still_trusts(const struct dtls_context *context, SSL *ssl)
{
    X509 *certificate = SSL_get0_peer_certificate(ssl);
    X509_STORE_CTX *check = certificate ? X509_STORE_CTX_new() : NULL;
    bool trusted = check &&
                   X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context->ctx), certificate,
                                       SSL_get_peer_cert_chain(ssl)) &&
                   X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(check),
                                          SSL_CTX_get0_param(context->ctx)) &&
                   X509_verify_cert(check) == 1;

    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return trusted;
}

bool dtls_context_admits(const struct dtls_context *context, SSL *ssl)
{
    const struct psk *psk = &pipe_of(ssl)->psk;

    if (psk->key_len > 0)
        return still_has_psk(context, psk);
    if (!context->keys.credentials->chain)
        return false;
    if (context->keys.credentials->authorities)
        return still_trusts(context, ssl);
    /* A session that a certificate authenticated would keep rights that it no longer has. */
    return SSL_get0_peer_certificate(ssl) == NULL;
}
