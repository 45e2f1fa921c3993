/* The server's end: whom it admits, and which connection a packet belongs to. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/table.h"
#include "daemon/net/handshakes.h"
#include "daemon/net/quic/module/ends.h"
#include "daemon/net/quic/module/validation.h"

enum {
    CONNECTIONS_MAX = 512,       /* past it the one that has been silent the longest is closed */
    HANDSHAKES_MAX = 64,         /* past it the oldest is dropped */
    HANDSHAKES_BEFORE_RETRY = 8, /* from then on a client must first prove its address */
    HANDSHAKE_TIMEOUT_S = 60,
    WINDOW_BYTES = 64 * 1024,
};

struct route {
    struct table_node node;
    LIST_ENTRY(route) link;
    ngtcp2_cid id;
    struct session *session;
};

struct session {
    struct quic_connection connection;
    struct quic_server *server;
    struct pool *pool;
    TAILQ_ENTRY(session) link;
    LIST_HEAD(, route) routes;
    bool showed_token;
    struct handshake handshake;
};

struct pool {
    TAILQ_HEAD(, session) oldest_first;
    size_t count;
};

struct quic_server {
    struct quic_server_settings settings;
    const struct listen_config *config;
    struct tls_context *context;
    struct address_validation validation;
    struct table routes;
    struct pool handshakes, established;
    struct rate_table handshake_rates;
};

static struct route *route_find(const struct quic_server *server, const ngtcp2_cid *id)
{
    for (struct table_node *node = table_first(&server->routes, hash_bytes(id->data, id->datalen));
         node; node = table_next(node)) {
        struct route *route = CONTAINER_OF(node, struct route, node);

        if (ngtcp2_cid_eq(&route->id, id))
            return route;
    }
    return NULL;
}

static bool route_add(struct session *session, const ngtcp2_cid *id)
{
    struct route *route = malloc(sizeof *route);

    if (!route ||
        !table_insert(&session->server->routes, &route->node, hash_bytes(id->data, id->datalen))) {
        free(route);
        return false;
    }
    route->id = *id;
    route->session = session;
    LIST_INSERT_HEAD(&session->routes, route, link);
    return true;
}

static void route_free(struct route *route)
{
    table_remove(&route->session->server->routes, &route->node);
    LIST_REMOVE(route, link);
    free(route);
}

static int make_id(ngtcp2_conn *conn, ngtcp2_cid *id, uint8_t *token, size_t len, void *user)
{
    struct session *session = user;

    (void)conn;
    id->datalen = len;
    random_bytes(id->data, len);
    return validation_reset_token(&session->server->validation, id, token) && route_add(session, id)
               ? 0
               : NGTCP2_ERR_CALLBACK_FAILURE;
}

static int retire_id(ngtcp2_conn *conn, const ngtcp2_cid *id, void *user)
{
    struct session *session = user;
    struct route *route = route_find(session->server, id);

    (void)conn;
    if (route && route->session == session)
        route_free(route);
    return 0;
}

/* To the end of a pool, or with NULL out of all. */
static void move_to(struct session *session, struct pool *pool)
{
    if (session->pool) {
        TAILQ_REMOVE(&session->pool->oldest_first, session, link);
        session->pool->count--;
    }
    session->pool = pool;
    if (pool) {
        TAILQ_INSERT_TAIL(&pool->oldest_first, session, link);
        pool->count++;
    }
}

static void session_free(struct session *session)
{
    if (session->connection.user)
        connection_report_end(&session->connection);
    move_to(session, NULL);
    for (struct route *route = LIST_FIRST(&session->routes), *next; route; route = next) {
        next = LIST_NEXT(route, link);
        route_free(route);
    }
    connection_fini(&session->connection);
    free(session);
}

static void session_close(struct session *session, enum doq_error code)
{
    connection_close(&session->connection, code, "");
    session_free(session);
}

/* A host that opens many connections loses its own first. */
static void make_room(struct pool *pool, size_t max, const struct session *newcomer)
{
    struct session *session;

    if (pool->count < max)
        return;
    TAILQ_FOREACH(session, &pool->oldest_first, link)
        if (session->handshake.host == newcomer->handshake.host)
            break;
    session_close(session ? session : TAILQ_FIRST(&pool->oldest_first), DOQ_EXCESSIVE_LOAD);
}

static void on_established(struct quic_connection *c)
{
    struct session *session = CONTAINER_OF(c, struct session, connection);
    struct quic_server *server = session->server;

    make_room(&server->established, CONNECTIONS_MAX, session);
    move_to(session, &server->established);
    handshake_rate_refund(&server->handshake_rates, &session->handshake);
    if (tls_context_authenticates(c->context))
        return;
    (void)gnutls_session_ticket_send(c->tls, 1, 0);
    if (session->showed_token)
        validation_give_token(&server->validation, c->conn);
}

static void on_ended(struct quic_connection *c)
{
    char address[ADDRESS_TEXT_MAX];

    if (!c->is_established || c->broke_protocol)
        log_limited(LOG_NOTICE, "QUIC client %s: %s",
                    address_format(connection_status(c).peer, address), c->why.text);
    session_free(CONTAINER_OF(c, struct session, connection));
}

static void choose_parameters(struct connection_parameters *plan, const struct hello *hello,
                              bool datagrams)
{
    connection_parameters_init(plan, datagrams);
    plan->callbacks.recv_client_initial = ngtcp2_crypto_recv_client_initial_cb;
    plan->callbacks.get_new_connection_id = make_id;
    plan->callbacks.remove_connection_id = retire_id;
    plan->settings.handshake_timeout = HANDSHAKE_TIMEOUT_S * NGTCP2_SECONDS;
    plan->params.initial_max_streams_bidi = STREAMS_MAX;
    plan->params.initial_max_stream_data_bidi_remote = LENGTH_LEN + QUERY_MAX;
    plan->params.initial_max_data = WINDOW_BYTES;
    plan->params.stateless_reset_token_present = 1;
    plan->params.original_dcid = hello->original_id;
    plan->params.original_dcid_present = 1;
    plan->params.retry_scid = hello->header.dcid;
    plan->params.retry_scid_present = hello->proof == NGTCP2_TOKEN_TYPE_RETRY;
    /* Without a token, ngtcp2 sends at most three times what came (RFC 9000 section 8.1). */
    if (hello->proof != NGTCP2_TOKEN_TYPE_UNKNOWN) {
        plan->settings.token = hello->header.token;
        plan->settings.tokenlen = hello->header.tokenlen;
        plan->settings.token_type = hello->proof;
    }
}

static bool open_connection(struct session *session, const struct hello *hello)
{
    struct quic_server *server = session->server;
    struct quic_connection *c = &session->connection;
    ngtcp2_path path = path_of(hello->from);
    struct connection_parameters plan;
    ngtcp2_cid id;

    choose_parameters(&plan, hello, server->config->datagrams);
    if (make_id(NULL, &id, plan.params.stateless_reset_token, SERVER_ID_LEN, session) != 0 ||
        !route_add(session, &hello->header.dcid))
        return false;
    if (ngtcp2_conn_server_new(&c->conn, &hello->header.scid, &id, &path, hello->header.version,
                               &plan.callbacks, &plan.settings, &plan.params, NULL, c) != 0) {
        c->conn = NULL;
        return false;
    }
    if (connection_init(c, server->context))
        c->user = server->settings.open(server->settings.common.user, c);
    return c->user != NULL;
}

static struct session *session_new(struct quic_server *server, const struct hello *hello)
{
    struct handshake handshake = handshake_from(&hello->from->remote, now_us());

    /* An address without proof must not use up its owner's allowance. Retry bounds those. */
    if (hello->proof != NGTCP2_TOKEN_TYPE_UNKNOWN &&
        !handshake_rate_take(&server->handshake_rates, &handshake))
        return NULL;

    struct session *session = calloc(1, sizeof *session);

    if (!session)
        return NULL;
    session->handshake = handshake;
    session->server = server;
    session->showed_token = hello->header.tokenlen > 0;
    session->connection.settings = &server->settings.common;
    session->connection.established = on_established;
    session->connection.ended = on_ended;
    if (!open_connection(session, hello)) {
        session_free(session);
        return NULL;
    }
    make_room(&server->handshakes, HANDSHAKES_MAX, session);
    move_to(session, &server->handshakes);
    return session;
}

static bool is_allowed(const struct quic_server *server, const struct address *address)
{
    return networks_contain(server->config->allow.items, server->config->allow.count, address);
}

/* Outside Allow=, only a certificate can help. */
static bool may_connect(const struct quic_server *server, const struct address *address)
{
    return tls_context_authenticates(server->context) || is_allowed(server, address);
}

static bool on_client_hello(struct quic_server *server, const struct udp_peer *from,
                            const uint8_t *datagram, size_t len)
{
    struct hello hello = { .from = from };
    struct session *session;

    if (ngtcp2_accept(&hello.header, datagram, len) != 0)
        return true;
    if (!may_connect(server, &from->remote)) {
        validation_refuse(&server->validation, &hello, NGTCP2_CONNECTION_REFUSED);
        return false;
    }
    if (!validation_check_token(&server->validation, &hello)) {
        validation_refuse(&server->validation, &hello, NGTCP2_INVALID_TOKEN);
        return false;
    }
    if (hello.proof == NGTCP2_TOKEN_TYPE_UNKNOWN &&
        (server->handshakes.count >= HANDSHAKES_BEFORE_RETRY || !is_allowed(server, &from->remote)))
        validation_retry(&server->validation, &hello);
    else if ((session = session_new(server, &hello)))
        connection_receive(&session->connection, from, datagram, len);
    return true;
}

bool server_receive(struct quic_server *server, const struct udp_peer *from,
                    const uint8_t *datagram, size_t len)
{
    ngtcp2_version_cid ids;
    ngtcp2_cid id;
    int result = len > 0 ? ngtcp2_pkt_decode_version_cid(&ids, datagram, len, SERVER_ID_LEN) : -1;

    if (result == NGTCP2_ERR_VERSION_NEGOTIATION && len >= PACKET_MAX)
        validation_offer_versions(&server->validation, from, &ids);
    if (result != 0 || ids.dcidlen > NGTCP2_MAX_CIDLEN)
        return true;
    ngtcp2_cid_init(&id, ids.dcid, ids.dcidlen);
    struct route *route = route_find(server, &id);

    if (route) {
        if (route->session->pool == &server->established)
            move_to(route->session, &server->established);
        connection_receive(&route->session->connection, from, datagram, len);
    } else if (datagram[0] & LONG_HEADER_BIT) {
        return on_client_hello(server, from, datagram, len);
    } else if (may_connect(server, &from->remote)) {
        validation_reset(&server->validation, from, &id, len);
    }
    return true;
}

static bool admits(const struct tls_context *context, struct quic_connection *c)
{
    struct error why;

    /* A connection that a certificate authenticated would keep rights that it no longer has. */
    if (!tls_context_authenticates(context))
        return !tls_context_authenticates(c->context);
    return tls_context_trusts(context, c->tls, &why);
}

/* Closes the connections that `context` does not admit, or all if it is NULL. */
static void sweep(struct pool *pool, const struct tls_context *context)
{
    struct session *next;

    for (struct session *session = TAILQ_FIRST(&pool->oldest_first); session; session = next) {
        next = TAILQ_NEXT(session, link);
        if (!context || !admits(context, &session->connection))
            session_close(session, DOQ_NO_ERROR);
    }
}

static void replace_context(struct quic_server *server, struct tls_context *context)
{
    sweep(&server->handshakes, NULL);
    sweep(&server->established, context);
    tls_context_unref(server->context);
    server->context = context;
}

bool server_reload(struct quic_server *server, const struct listen_config *config,
                   struct error *error)
{
    struct tls_context *context = tls_context_for_server(config, error);

    if (!context)
        return false;
    replace_context(server, context);
    server->config = config;
    return true;
}

struct quic_server *server_new(const struct listen_config *config,
                               const struct quic_server_settings *settings, struct error *error)
{
    struct quic_server *server = calloc(1, sizeof *server);

    if (!server) {
        fail(error, "out of memory");
        return NULL;
    }
    server->settings = *settings;
    server->validation.settings = &server->settings.common;
    TAILQ_INIT(&server->handshakes.oldest_first);
    TAILQ_INIT(&server->established.oldest_first);
    if (validation_init(&server->validation, config, error) && server_reload(server, config, error))
        return server;
    server_free(server);
    return NULL;
}

void server_free(struct quic_server *server)
{
    replace_context(server, NULL);
    table_fini(&server->routes);
    rate_table_fini(&server->handshake_rates);
    OPENSSL_cleanse(&server->validation, sizeof server->validation);
    free(server);
}
