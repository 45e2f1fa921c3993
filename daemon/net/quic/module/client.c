/* The client's end, with resumption and 0-RTT (RFC 9250 sections 4.5 and 5.5.3). */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/net/quic/module/connection.h"
#include "daemon/net/quic/module/ends.h"
#include "src/dns/message.h"

enum { FIRST_ID_LEN = 8, PARAMS_MAX = 256, TOKEN_MAX = 256, WINDOW_BYTES = 1 << 20 };

/* What one connection leaves to the next. It is used once, so that nobody can link the two. */
struct resumption {
    struct udp_peer path;
    gnutls_datum_t ticket;
    uint8_t params[PARAMS_MAX], token[TOKEN_MAX];
    size_t params_len, token_len;
};

struct quic_client {
    struct quic_settings settings;
    struct tls_context *context;
    bool datagrams;
    struct resumption resumption;
    time_t certificate_expiry; /* as of the last full handshake, since resuming shows none */
};

struct client_connection {
    struct quic_connection connection;
    struct quic_client *client;
    struct quic_settings settings;
};

static struct quic_client *client_of(struct quic_connection *c)
{
    return CONTAINER_OF(c, struct client_connection, connection)->client;
}

static void forget_ticket(struct resumption *resumption)
{
    OPENSSL_cleanse(resumption->ticket.data, resumption->ticket.size);
    gnutls_free(resumption->ticket.data);
    resumption->ticket = (gnutls_datum_t){ 0 };
}

static int on_ticket(gnutls_session_t session, unsigned type, unsigned when, unsigned incoming,
                     const gnutls_datum_t *message)
{
    struct quic_connection *c = connection_of(session);
    struct resumption *resumption = &client_of(c)->resumption;
    ngtcp2_ssize len =
        ngtcp2_conn_encode_0rtt_transport_params(c->conn, resumption->params, PARAMS_MAX);

    (void)type;
    (void)when;
    (void)incoming;
    (void)message;
    if (!gnutls_session_is_resumed(session))
        client_of(c)->certificate_expiry = gnutls_certificate_expiration_time_peers(session);
    forget_ticket(resumption);
    resumption->params_len = len > 0 ? (size_t)len : 0;
    if (gnutls_session_get_data2(session, &resumption->ticket) != 0)
        resumption->ticket = (gnutls_datum_t){ 0 };
    return 0;
}

static int on_token(ngtcp2_conn *conn, const uint8_t *token, size_t len, void *user)
{
    struct resumption *resumption = &client_of(user)->resumption;

    (void)conn;
    resumption->token_len = len <= TOKEN_MAX ? len : 0;
    memcpy(resumption->token, token, resumption->token_len);
    return 0;
}

/* Each connection has its own socket, so ours are empty, and ngtcp2 never asks for another. */
static int no_connection_id(ngtcp2_conn *conn, ngtcp2_cid *id, uint8_t *token, size_t len,
                            void *user)
{
    (void)conn;
    (void)user;
    (void)len;
    id->datalen = 0;
    random_bytes(token, NGTCP2_STATELESS_RESET_TOKENLEN);
    return 0;
}

/* Before 1.22, ngtcp2 aborts if the server replaces its first ID before that has come into use. */
static int on_servers_id(ngtcp2_conn *conn, ngtcp2_connection_id_status_type type, uint64_t number,
                         const ngtcp2_cid *id, const uint8_t *token, void *user)
{
    struct quic_connection *c = user;

    (void)conn;
    (void)id;
    (void)token;
    if (type != NGTCP2_CONNECTION_ID_STATUS_TYPE_ACTIVATE)
        return 0;
    c->used_first_id |= number == 0;
    if (c->used_first_id || ngtcp2_version(0x011600))
        return 0;
    fail(&c->why, "the server retired its connection ID too early for this version of ngtcp2");
    return NGTCP2_ERR_CALLBACK_FAILURE;
}

static void choose_parameters(struct connection_parameters *plan, const struct quic_client *client)
{
    const struct resumption *resumption = &client->resumption;

    connection_parameters_init(plan, client->datagrams);
    plan->callbacks.client_initial = ngtcp2_crypto_client_initial_cb;
    plan->callbacks.recv_retry = ngtcp2_crypto_recv_retry_cb;
    plan->callbacks.get_new_connection_id = no_connection_id;
    plan->callbacks.dcid_status = on_servers_id;
    plan->callbacks.recv_new_token = on_token;
    plan->params.initial_max_data = WINDOW_BYTES;
    plan->params.initial_max_stream_data_bidi_local = LENGTH_LEN + DOC_DNS_MESSAGE_MAX;
    if (resumption->ticket.data && resumption->token_len) {
        plan->settings.token = resumption->token;
        plan->settings.tokenlen = resumption->token_len;
    }
}

static void resume(struct quic_connection *c, const struct resumption *resumption)
{
    c->sent_early =
        resumption->ticket.data &&
        gnutls_session_set_data(c->tls, resumption->ticket.data, resumption->ticket.size) == 0 &&
        resumption->params_len &&
        ngtcp2_conn_decode_and_set_0rtt_transport_params(c->conn, resumption->params,
                                                         resumption->params_len) == 0;
}

static bool open_connection(struct client_connection *own, const struct udp_peer *peer)
{
    struct quic_client *client = own->client;
    struct quic_connection *c = &own->connection;
    ngtcp2_cid theirs = { .datalen = FIRST_ID_LEN }, ours = { .datalen = 0 };
    ngtcp2_path path = path_of(peer);
    struct connection_parameters plan;

    choose_parameters(&plan, client);
    random_bytes(theirs.data, theirs.datalen);
    c->settings = &own->settings;
    c->user = own->settings.user;
    c->ended = connection_report_end;
    if (ngtcp2_conn_client_new(&c->conn, &theirs, &ours, &path, NGTCP2_PROTO_VER_V1,
                               &plan.callbacks, &plan.settings, &plan.params, NULL, c) != 0) {
        c->conn = NULL;
        return false;
    }
    return connection_init(c, client->context);
}

void client_disconnect(struct quic_connection *c)
{
    if (c->is_established)
        connection_close(c, DOQ_NO_ERROR, "");
    connection_fini(c);
    free(CONTAINER_OF(c, struct client_connection, connection));
}

struct quic_connection *client_connect(struct quic_client *client, const struct udp_peer *path,
                                       void *user, struct error *error)
{
    struct client_connection *own = malloc(sizeof *own);
    struct resumption *resumption = &client->resumption;

    fail(error, "out of memory");
    if (!own)
        return NULL;
    struct quic_connection *c = &own->connection;

    *own = (struct client_connection){ .client = client, .settings = client->settings };
    own->settings.user = user;
    /* A ticket would show that this is the same device on another network. */
    if (!address_equal(&resumption->path.local, &path->local) ||
        !address_equal(&resumption->path.remote, &path->remote))
        forget_ticket(resumption);
    if (time(NULL) >= client->certificate_expiry)
        forget_ticket(resumption);
    if (!open_connection(own, path)) {
        client_disconnect(c);
        return NULL;
    }
    resume(c, resumption);
    forget_ticket(resumption);
    *resumption = (struct resumption){ .path = *path };
    gnutls_handshake_set_hook_function(c->tls, GNUTLS_HANDSHAKE_NEW_SESSION_TICKET,
                                       GNUTLS_HOOK_POST, on_ticket);
    connection_wake(c);
    return c;
}

struct quic_client *client_new(const struct upstream_config *config,
                               const struct quic_settings *settings, struct error *error)
{
    struct quic_client *client = calloc(1, sizeof *client);

    if (!client) {
        fail(error, "out of memory");
        return NULL;
    }
    client->settings = *settings;
    client->datagrams = config->datagrams;
    client->context = tls_context_for_client(config, error);
    if (client->context)
        return client;
    free(client);
    return NULL;
}

void client_free(struct quic_client *client)
{
    forget_ticket(&client->resumption);
    tls_context_unref(client->context);
    free(client);
}
