/* The client's end, with resumption and 0-RTT (RFC 9250 sections 4.5 and 5.5.3). */
#include <stdlib.h>
#include <string.h>

#include "daemon/net/quic/module/connection.h"
#include "daemon/net/quic/module/ends.h"
#include "src/dns/message.h"

enum { FIRST_ID_LEN = 8, PARAMS_MAX = 256, TOKEN_MAX = 256, WINDOW_BYTES = 1 << 20 };

/* What one connection leaves to the next. It is used once, so that nobody can link the two. */
struct keepsake {
    struct udp_peer path;
    gnutls_datum_t ticket;
    uint8_t params[PARAMS_MAX], token[TOKEN_MAX];
    size_t params_len, token_len;
};

struct quic_client {
    struct quic_settings settings;
    struct tls_context *context;
    bool datagrams;
    struct quic_connection connection; /* zeroed while there is none */
    struct keepsake keepsake;
};

static struct quic_client *client_of(struct quic_connection *c)
{
    return CONTAINER_OF(c, struct quic_client, connection);
}

static void forget_ticket(struct keepsake *keepsake)
{
    OPENSSL_cleanse(keepsake->ticket.data, keepsake->ticket.size);
    gnutls_free(keepsake->ticket.data);
    keepsake->ticket = (gnutls_datum_t){ 0 };
}

static int on_ticket(gnutls_session_t session, unsigned type, unsigned when, unsigned incoming,
                     const gnutls_datum_t *message)
{
    struct quic_connection *c = connection_of(session);
    struct keepsake *keepsake = &client_of(c)->keepsake;
    ngtcp2_ssize len =
        ngtcp2_conn_encode_0rtt_transport_params(c->conn, keepsake->params, PARAMS_MAX);

    (void)type;
    (void)when;
    (void)incoming;
    (void)message;
    forget_ticket(keepsake);
    keepsake->params_len = len > 0 ? (size_t)len : 0;
    if (gnutls_session_get_data2(session, &keepsake->ticket) != 0)
        keepsake->ticket = (gnutls_datum_t){ 0 };
    return 0;
}

static int on_token(ngtcp2_conn *conn, const uint8_t *token, size_t len, void *user)
{
    struct keepsake *keepsake = &client_of(user)->keepsake;

    (void)conn;
    keepsake->token_len = len <= TOKEN_MAX ? len : 0;
    memcpy(keepsake->token, token, keepsake->token_len);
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
    const struct keepsake *keepsake = &client->keepsake;

    connection_parameters_init(plan, client->datagrams);
    plan->callbacks.client_initial = ngtcp2_crypto_client_initial_cb;
    plan->callbacks.recv_retry = ngtcp2_crypto_recv_retry_cb;
    plan->callbacks.get_new_connection_id = no_connection_id;
    plan->callbacks.dcid_status = on_servers_id;
    plan->callbacks.recv_new_token = on_token;
    plan->params.initial_max_data = WINDOW_BYTES;
    plan->params.initial_max_stream_data_bidi_local = LENGTH_LEN + DOC_DNS_MESSAGE_MAX;
    if (keepsake->ticket.data && keepsake->token_len) {
        plan->settings.token = keepsake->token;
        plan->settings.tokenlen = keepsake->token_len;
    }
}

static void resume(struct quic_connection *c, const struct keepsake *keepsake)
{
    c->sent_early =
        keepsake->ticket.data &&
        gnutls_session_set_data(c->tls, keepsake->ticket.data, keepsake->ticket.size) == 0 &&
        keepsake->params_len &&
        ngtcp2_conn_decode_and_set_0rtt_transport_params(c->conn, keepsake->params,
                                                         keepsake->params_len) == 0;
}

static bool open_connection(struct quic_client *client, const struct udp_peer *peer)
{
    struct quic_connection *c = &client->connection;
    ngtcp2_cid theirs = { .datalen = FIRST_ID_LEN }, ours = { .datalen = 0 };
    ngtcp2_path path = path_of(peer);
    struct connection_parameters plan;

    choose_parameters(&plan, client);
    random_bytes(theirs.data, theirs.datalen);
    c->settings = &client->settings;
    c->user = client->settings.user;
    c->ended = connection_report_end;
    if (ngtcp2_conn_client_new(&c->conn, &theirs, &ours, &path, NGTCP2_PROTO_VER_V1,
                               &plan.callbacks, &plan.settings, &plan.params, NULL, c) != 0) {
        c->conn = NULL;
        return false;
    }
    return connection_init(c, client->context);
}

static void drop_connection(struct quic_client *client)
{
    connection_fini(&client->connection);
    client->connection = (struct quic_connection){ 0 };
}

struct quic_connection *client_connect(struct quic_client *client, const struct udp_peer *path,
                                       struct error *error)
{
    struct quic_connection *c = &client->connection;
    struct keepsake *keepsake = &client->keepsake;

    /* A ticket would show that this is the same device on another network. */
    if (!address_equal(&keepsake->path.local, &path->local) ||
        !address_equal(&keepsake->path.remote, &path->remote))
        forget_ticket(keepsake);
    if (!open_connection(client, path)) {
        drop_connection(client);
        fail(error, "out of memory");
        return NULL;
    }
    resume(c, keepsake);
    forget_ticket(keepsake);
    *keepsake = (struct keepsake){ .path = *path };
    gnutls_handshake_set_hook_function(c->tls, GNUTLS_HANDSHAKE_NEW_SESSION_TICKET,
                                       GNUTLS_HOOK_POST, on_ticket);
    connection_wake(c);
    return c;
}

void client_disconnect(struct quic_client *client)
{
    if (!client->connection.conn)
        return;
    if (client->connection.is_established)
        connection_close(&client->connection, DOQ_NO_ERROR, "");
    drop_connection(client);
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
    client_disconnect(client);
    forget_ticket(&client->keepsake);
    tls_context_unref(client->context);
    free(client);
}
