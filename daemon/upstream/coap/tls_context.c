#include "daemon/upstream/coap/tls_context.h"

#include "daemon/net/tls_client.h"

enum { CONTEXTS_PER_LIBCOAP = 2 }; /* one for DTLS, one for TLS */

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

static void on_info(const SSL *ssl, int where, int value)
{
    struct coap_tls *tls = SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), slot);

    /* The first moment at which the SSL that libcoap made can be reached. */
    if (where == SSL_CB_HANDSHAKE_START && !tls->session.ssl)
        tls_session_attach(&tls->session, (SSL *)ssl);
    tls_session_on_info(ssl, where, value);
    if (tls->libcoap_info)
        tls->libcoap_info(ssl, where, value);
}

static bool configure(struct coap_tls *tls, const struct capture *found, bool datagrams,
                      struct error *error)
{
    const struct upstream_config *config = tls->session.connection->upstream->config;

    for (size_t i = 0; i < found->count; i++) {
        SSL_CTX *ctx = found->contexts[i];

        if (SSL_CTX_get_ssl_method(ctx) != (datagrams ? DTLS_method() : TLS_method()))
            continue;
        if (SSL_CTX_set_ex_data(ctx, slot, tls) != 1)
            return fail(error, "out of memory");
        tls->libcoap_info = SSL_CTX_get_info_callback(ctx);
        SSL_CTX_set_info_callback(ctx, on_info);
        /* RFC 9952 and RFC 8323 section 11.7. */
        return tls_client_configure(ctx, upstream_config_next_hop(config), &config->security,
                                    datagrams ? "co" : "coap", error);
    }
    return fail(error, "this libcoap does not use OpenSSL, so its sessions cannot be secured");
}

coap_context_t *coap_tls_new_context(struct coap_tls *tls, bool datagrams, struct error *error)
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
