#include "daemon/net/quic/module/tls.h"

#include <ngtcp2/ngtcp2_crypto_gnutls.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/keys/tls_policy.h"
#include "daemon/net/tls_client.h"

#define ALPN "doq"
#define PRIORITIES                                                                                 \
    "%DISABLE_TLS13_COMPAT_MODE:NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:"           \
    "+CHACHA20-POLY1305:+AES-256-GCM:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:+GROUP-SECP384R1"

/* Within GnuTLS's replay window of 10 s. Further clients wait for their handshake to end. */
enum { EARLY_HELLOS_MAX = 512 };

struct early_hello {
    uint64_t hash;
    time_t expires;
};

struct tls_context {
    unsigned references;
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
    SSL_CTX *judge; /* has the authorities and the host name; NULL if peers are anonymous */
    bool is_server;
    char host[256];
    bool host_is_name;

    gnutls_datum_t ticket_key;
    gnutls_anti_replay_t anti_replay;
    struct early_hello *hellos;
};

static bool check(int result, const char *what, struct error *error)
{
    return result >= 0 || fail(error, "%s: %s", what, gnutls_strerror(result));
}

static bool use_own_certificate(struct tls_context *context, const struct credentials *own,
                                struct error *error)
{
    BIO *pem = BIO_new(BIO_s_mem()); /* wiped when freed */
    bool ok = pem && PEM_write_bio_PrivateKey(pem, own->private_key, NULL, NULL, 0, NULL, NULL);
    long key_len = ok ? BIO_pending(pem) : 0;
    unsigned char *text;

    for (int i = 0; ok && i < sk_X509_num(own->chain); i++)
        ok = PEM_write_bio_X509(pem, sk_X509_value(own->chain, i));
    if (ok) {
        long len = BIO_get_mem_data(pem, &text);
        gnutls_datum_t key = { text, (unsigned)key_len };
        gnutls_datum_t chain = { text + key_len, (unsigned)(len - key_len) };

        ok = check(gnutls_certificate_set_x509_key_mem(context->credentials, &chain, &key,
                                                       GNUTLS_X509_FMT_PEM),
                   "cannot use Certificate= for QUIC", error);
    } else {
        tls_fail(error, "cannot use Certificate= for QUIC");
    }
    BIO_free(pem);
    return ok;
}

static struct tls_context *context_new(const struct credentials *own, struct error *error)
{
    struct tls_context *context = calloc(1, sizeof *context);

    if (!context) {
        fail(error, "out of memory");
        return NULL;
    }
    context->references = 1;
    if (check(gnutls_certificate_allocate_credentials(&context->credentials), "GnuTLS", error) &&
        check(gnutls_priority_init(&context->priorities, PRIORITIES, NULL), "GnuTLS", error) &&
        (!own->chain || use_own_certificate(context, own, error)))
        return context;
    tls_context_unref(context);
    return NULL;
}

static bool make_judge(struct tls_context *context, struct error *error)
{
    context->judge = SSL_CTX_new(TLS_method());
    return context->judge || tls_fail(error, "cannot set up TLS");
}

struct tls_context *tls_context_for_client(const struct upstream_config *config,
                                           struct error *error)
{
    struct tls_context *context = context_new(&config->security.credentials, error);

    if (!context)
        return NULL;
    text_format(context->host, sizeof context->host, "%s", config->uri.host);
    context->host_is_name = config->uri.address.sa.sa_family == AF_UNSPEC;
    if (make_judge(context, error) &&
        tls_client_configure(context->judge, &config->uri, &config->security, NULL, error))
        return context;
    tls_context_unref(context);
    return NULL;
}

/* RFC 8446 section 8.2. */
static int record_hello(void *user, time_t expires, const gnutls_datum_t *key,
                        const gnutls_datum_t *data)
{
    struct early_hello *hellos = user, *free_slot = NULL;
    uint64_t hash = hash_bytes(key->data, key->size);
    time_t now = time(NULL);

    (void)data;
    for (size_t i = 0; i < EARLY_HELLOS_MAX; i++) {
        if (hellos[i].hash == hash)
            return GNUTLS_E_DB_ENTRY_EXISTS;
        if (hellos[i].expires < now)
            free_slot = &hellos[i];
    }
    if (!free_slot)
        return GNUTLS_E_DB_ENTRY_EXISTS;
    *free_slot = (struct early_hello){ hash, expires };
    return 0;
}

static bool allow_resumption(struct tls_context *context, struct error *error)
{
    context->hellos = calloc(EARLY_HELLOS_MAX, sizeof *context->hellos);
    if (!context->hellos)
        return fail(error, "out of memory");
    if (!check(gnutls_session_ticket_key_generate(&context->ticket_key), "GnuTLS", error) ||
        !check(gnutls_anti_replay_init(&context->anti_replay), "GnuTLS", error))
        return false;
    gnutls_anti_replay_set_add_function(context->anti_replay, record_hello);
    gnutls_anti_replay_set_ptr(context->anti_replay, context->hellos);
    return true;
}

struct tls_context *tls_context_for_server(const struct listen_config *config, struct error *error)
{
    const struct credentials *own = &config->security.credentials;
    struct tls_context *context = context_new(own, error);

    if (!context)
        return NULL;
    context->is_server = true;
    text_format(context->host, sizeof context->host, "the client");
    /* A ticket would let a client in after its certificate has expired. */
    if (own->authorities
            ? make_judge(context, error) && credentials_apply(own, context->judge, error)
            : allow_resumption(context, error))
        return context;
    tls_context_unref(context);
    return NULL;
}

struct tls_context *tls_context_ref(struct tls_context *context)
{
    context->references++;
    return context;
}

void tls_context_unref(struct tls_context *context)
{
    if (!context || --context->references > 0)
        return;
    if (context->credentials)
        gnutls_certificate_free_credentials(context->credentials);
    if (context->priorities)
        gnutls_priority_deinit(context->priorities);
    if (context->anti_replay)
        gnutls_anti_replay_deinit(context->anti_replay);
    OPENSSL_cleanse(context->ticket_key.data, context->ticket_key.size);
    gnutls_free(context->ticket_key.data);
    SSL_CTX_free(context->judge);
    free(context->hellos);
    free(context);
}

bool tls_context_authenticates(const struct tls_context *context)
{
    return context->judge != NULL;
}

/* NULL if there is none, or one that cannot be read. */
static STACK_OF(X509) * read_peer_chain(gnutls_session_t session)
{
    unsigned count = 0;
    const gnutls_datum_t *shown = gnutls_certificate_get_peers(session, &count);
    STACK_OF(X509) *chain = shown && count > 0 ? sk_X509_new_null() : NULL;

    for (unsigned i = 0; chain && i < count; i++) {
        const unsigned char *der = shown[i].data;
        X509 *certificate = d2i_X509(NULL, &der, (long)shown[i].size);

        if (!certificate || !sk_X509_push(chain, certificate)) {
            X509_free(certificate);
            sk_X509_pop_free(chain, X509_free);
            chain = NULL;
        }
    }
    return chain;
}

static int verify(const struct tls_context *context, X509_STORE_CTX *check, STACK_OF(X509) * chain)
{
    SSL_CTX *judge = context->judge;

    if (!X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(judge), sk_X509_value(chain, 0),
                             chain) ||
        !X509_STORE_CTX_set_default(check, context->is_server ? "ssl_client" : "ssl_server") ||
        !X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(check), SSL_CTX_get0_param(judge)))
        return X509_V_ERR_OUT_OF_MEM;
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check),
                                     SSL_CTX_get_security_level(judge));
    if (X509_verify_cert(check) == 1)
        return X509_V_OK;
    int verdict = X509_STORE_CTX_get_error(check);

    return verdict != X509_V_OK ? verdict : X509_V_ERR_UNSPECIFIED;
}

bool tls_context_trusts(const struct tls_context *context, gnutls_session_t session,
                        struct error *why)
{
    STACK_OF(X509) *chain = read_peer_chain(session);
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    int verdict = chain && check ? verify(context, check, chain) : X509_V_ERR_UNSPECIFIED;

    if (!chain)
        fail(why, "there is no certificate that can be read");
    else if (verdict != X509_V_OK)
        tls_explain_certificate(verdict, context->host, why);
    X509_STORE_CTX_free(check);
    sk_X509_pop_free(chain, X509_free);
    ERR_clear_error();
    return verdict == X509_V_OK;
}

static bool configure_client(const struct tls_context *context, gnutls_session_t session)
{
    size_t len = strlen(context->host);

    /* RFC 6066 section 3: no address, and no last dot. */
    return ngtcp2_crypto_gnutls_configure_client_session(session) == 0 &&
           (!context->host_is_name ||
            gnutls_server_name_set(session, GNUTLS_NAME_DNS, context->host,
                                   len - (context->host[len - 1] == '.')) == 0);
}

static bool configure_server(const struct tls_context *context, gnutls_session_t session)
{
    if (ngtcp2_crypto_gnutls_configure_server_session(session) != 0)
        return false;
    if (context->judge) {
        gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
        return true;
    }
    gnutls_anti_replay_enable(session, context->anti_replay);
    /* RFC 9001 section 4.6.1 allows no other size. */
    return gnutls_session_ticket_enable_server(session, &context->ticket_key) == 0 &&
           gnutls_record_set_max_early_data_size(session, UINT32_MAX) == 0;
}

gnutls_session_t tls_session_new(struct tls_context *context)
{
    const gnutls_datum_t alpn = { (unsigned char *)ALPN, sizeof ALPN - 1 };
    unsigned flags = context->is_server
                         ? GNUTLS_SERVER | GNUTLS_NO_AUTO_SEND_TICKET
                         : GNUTLS_CLIENT | GNUTLS_KEY_SHARE_TOP | GNUTLS_FORCE_CLIENT_CERT;
    gnutls_session_t session;

    if (!context->is_server || !context->judge)
        flags |= GNUTLS_ENABLE_EARLY_DATA;
    if (gnutls_init(&session, flags | GNUTLS_NO_END_OF_EARLY_DATA) != 0)
        return NULL;
    /* How long a handshake may take is for the connection to say. */
    gnutls_handshake_set_timeout(session, 0);
    if (gnutls_priority_set(session, context->priorities) == 0 &&
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, context->credentials) == 0 &&
        gnutls_alpn_set_protocols(session, &alpn, 1, GNUTLS_ALPN_MANDATORY) == 0 &&
        (context->is_server ? configure_server : configure_client)(context, session))
        return session;
    gnutls_deinit(session);
    return NULL;
}

void tls_session_peer_name(gnutls_session_t session, char *out, size_t cap)
{
    STACK_OF(X509) *chain = read_peer_chain(session);

    if (chain)
        tls_certificate_name(sk_X509_value(chain, 0), out, cap);
    sk_X509_pop_free(chain, X509_free);
}

bool tls_session_speaks_doq(gnutls_session_t session)
{
    gnutls_datum_t chosen;

    return gnutls_alpn_get_selected_protocol(session, &chosen) == 0 &&
           chosen.size == sizeof ALPN - 1 && memcmp(chosen.data, ALPN, chosen.size) == 0;
}
