#include "daemon/net/dtls_server.h"

#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/base/counters.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/base/table.h"
#include "daemon/format/dtls_record.h"
#include "daemon/keys/tls_policy.h"
#include "daemon/net/dtls_context.h"
#include "daemon/net/handshakes.h"

enum {
    HANDSHAKE_TIMEOUT_MS = 120000,
    EARLY_RECORDS_MAX = 16, /* OpenSSL keeps a buffer for each record that it cannot yet decrypt */
};

/* Places in a datagram's first record (RFC 6347 sections 4.1 and 4.2.2). */
enum {
    EPOCH_POS = 3,
    MESSAGE_TYPE_POS = DTLS1_RT_HEADER_LENGTH,
    FRAGMENT_OFFSET_POS = MESSAGE_TYPE_POS + 6,
    RANDOM_POS = MESSAGE_TYPE_POS + DTLS1_HM_HEADER_LENGTH + 2,
};

enum rank { RANK_STRANGER, RANK_ANONYMOUS, RANK_AUTHENTICATED, RANK_COUNT };

struct session {
    struct table_node node;
    TAILQ_ENTRY(session) link;
    struct dtls_server *server;
    struct pool *pool;           /* NULL until a cookie has come back */
    struct handshake unfinished; /* while it is in the pool of handshakes */
    SSL *ssl;
    struct dtls_pipe pipe;
    uint8_t key[ADDRESS_KEY_LEN];
    uint8_t client_random[SSL3_RANDOM_SIZE];
    uint64_t id, deadline_ms;
    char name[PSK_IDENTITY_MAX + 1];
    enum rank rank; /* RANK_STRANGER until it is established */
    struct timer timer;
};

/* At most one session for an address. */
struct pool {
    struct table table;
    TAILQ_HEAD(, session) oldest_first;
    size_t by_rank[RANK_COUNT];
};

struct dtls_server {
    struct dtls_settings settings;
    struct udp_socket *socket;
    struct dtls_context *context;
    struct session *cookie_exchange; /* answers ClientHellos, and keeps nothing of them */
    struct pool handshakes, established;
    struct handshakes unfinished;
};

static struct session *pool_find(const struct pool *pool, const struct address *address)
{
    uint8_t key[ADDRESS_KEY_LEN];

    address_key(address, key);
    for (struct table_node *node = table_first(&pool->table, hash_bytes(key, sizeof key)); node;
         node = table_next(node)) {
        struct session *session = CONTAINER_OF(node, struct session, node);

        if (memcmp(session->key, key, sizeof key) == 0)
            return session;
    }
    return NULL;
}

static bool pool_add(struct pool *pool, struct session *session)
{
    if (!table_insert(&pool->table, &session->node, hash_bytes(session->key, sizeof session->key)))
        return false;
    TAILQ_INSERT_TAIL(&pool->oldest_first, session, link);
    session->pool = pool;
    if (pool == &session->server->handshakes)
        handshakes_add(&session->server->unfinished, &session->unfinished);
    pool->by_rank[session->rank]++;
    return true;
}

static enum rank rank_of(const struct session *session)
{
    const struct dtls_keys *keys = &session->server->settings.keys;

    if (!SSL_is_init_finished(session->ssl))
        return RANK_STRANGER;
    if (session->pipe.psk.key_len > 0 || SSL_get0_peer_certificate(session->ssl))
        return RANK_AUTHENTICATED;
    return networks_contain(keys->allow, keys->allow_count, &session->pipe.peer.remote)
               ? RANK_ANONYMOUS
               : RANK_STRANGER;
}

static void pool_leave(struct session *session)
{
    if (!session->pool)
        return;
    if (session->pool == &session->server->handshakes)
        handshakes_remove(&session->server->unfinished, &session->unfinished,
                          rank_of(session) != RANK_STRANGER);
    session->pool->by_rank[session->rank]--;
    table_remove(&session->pool->table, &session->node);
    TAILQ_REMOVE(&session->pool->oldest_first, session, link);
    session->pool = NULL;
}

static void session_free(struct session *session)
{
    if (!session)
        return;
    pool_leave(session);
    timer_fini(&session->timer);
    SSL_free(session->ssl);
    ERR_clear_error();
    OPENSSL_cleanse(&session->pipe.psk, sizeof session->pipe.psk);
    free(session);
}

static void session_close(struct session *session)
{
    if (SSL_is_init_finished(session->ssl))
        SSL_shutdown(session->ssl);
    session_free(session);
}

/* Closes the sessions that `context` does not admit, or all if it is NULL. */
static void pool_sweep(struct pool *pool, const struct dtls_context *context)
{
    struct session *next;

    for (struct session *session = TAILQ_FIRST(&pool->oldest_first); session; session = next) {
        next = TAILQ_NEXT(session, link);
        if (!context || !dtls_context_admits(context, session->ssl))
            session_close(session);
    }
}

static void give_up_handshake(struct session *session, const char *why)
{
    char address[ADDRESS_TEXT_MAX];

    log_limited(LOG_NOTICE, "DTLS client %s: %s",
                address_format(&session->pipe.peer.remote, address), why);
    session_free(session);
}

static void fail_handshake(struct session *session)
{
    long verdict = SSL_get_verify_result(session->ssl);
    struct error error;

    if (verdict != X509_V_OK)
        tls_explain_certificate((int)verdict, "the client", &error);
    else
        tls_fail(&error, "handshake failed");
    give_up_handshake(session, error.text);
}

/* A Finished message under the wrong key is dropped as noise, so this is how that shows. */
static void give_up_waiting(struct session *session, const char *what)
{
    struct error why;

    fail(&why, "%s%s", what, session->pipe.psk.key_len > 0 ? "; its PSK may differ from ours" : "");
    give_up_handshake(session, why.text);
}

static void arm_handshake_timer(struct session *session)
{
    uint64_t when_ms = session->deadline_ms;
    struct timeval wait;

    if (DTLSv1_get_timeout(session->ssl, &wait))
        when_ms = now_ms() + (uint64_t)wait.tv_sec * 1000 + (uint64_t)wait.tv_usec / 1000 + 1;
    timer_at(&session->timer, when_ms < session->deadline_ms ? when_ms : session->deadline_ms);
}

static void on_handshake_timer(void *user)
{
    struct session *session = user;

    if (now_ms() >= session->deadline_ms) {
        give_up_waiting(session, "handshake timed out");
        return;
    }

    long resent = DTLSv1_handle_timeout(session->ssl);

    if (resent < 0) {
        fail_handshake(session);
        return;
    }
    session->server->settings.traffic->retransmissions += resent > 0;
    arm_handshake_timer(session);
}

static struct session *session_new(struct dtls_server *server)
{
    struct session *session = calloc(1, sizeof *session);

    if (!session)
        return NULL;
    session->server = server;
    session->pipe.socket = server->socket;
    session->ssl = dtls_context_open(server->context, &session->pipe);
    if (session->ssl && timer_init(&session->timer, on_handshake_timer, session))
        return session;
    session_free(session);
    return NULL;
}

static void read_records(struct session *session)
{
    const struct dtls_settings *settings = &session->server->settings;
    struct dtls_peer peer = { session->pipe.peer,
                              session->id,
                              session->rank == RANK_AUTHENTICATED,
                              session->name,
                              session->pipe.psk.key_len > 0,
                              dtls_record_overhead(session->ssl) };
    uint8_t record[UDP_DATAGRAM_MAX];
    int len;

    while ((len = SSL_read(session->ssl, record, sizeof record)) > 0) {
        TAILQ_REMOVE(&session->pool->oldest_first, session, link);
        TAILQ_INSERT_TAIL(&session->pool->oldest_first, session, link);
        settings->receive(settings->user, &peer, record, (size_t)len);
        ERR_clear_error();
    }
    session->pipe.input = NULL;
    if (SSL_get_error(session->ssl, len) != SSL_ERROR_WANT_READ)
        session_close(session);
}

static void make_room_for_session(struct dtls_server *server, enum rank newcomer)
{
    const struct pool *pool = &server->established;
    struct session *session = TAILQ_FIRST(&pool->oldest_first);
    enum rank lowest = RANK_STRANGER;
    char address[ADDRESS_TEXT_MAX];

    if (pool->table.count < server->settings.sessions_max &&
        (newcomer != RANK_STRANGER || pool->by_rank[RANK_STRANGER] < DTLS_STRANGERS_MAX))
        return;
    while (pool->by_rank[lowest] == 0)
        lowest++;
    while (session->rank != lowest)
        session = TAILQ_NEXT(session, link);
    counter_add(COUNT_DROPPED_SESSIONS, 1);
    log_limited(LOG_WARNING, "DTLS client %s: closed its session: too many are open",
                address_format(&session->pipe.peer.remote, address));
    session_close(session);
}

static void establish(struct session *session)
{
    static uint64_t last_id;
    struct dtls_server *server = session->server;

    /* RFC 6347 section 4.2.8: only now is an earlier session of this address given up. */
    session_free(pool_find(&server->established, &session->pipe.peer.remote));
    pool_leave(session);
    session->rank = rank_of(session);
    if (session->pipe.psk.key_len > 0)
        text_format(session->name, sizeof session->name, "%s", session->pipe.psk.identity);
    else if (session->rank == RANK_AUTHENTICATED)
        tls_certificate_name(SSL_get0_peer_certificate(session->ssl), session->name,
                             sizeof session->name);
    make_room_for_session(server, session->rank);
    timer_fini(&session->timer);
    session->timer = (struct timer){ 0 };
    SSL_set_msg_callback(session->ssl, NULL); /* it counts only the handshake's records */
    session->id = ++last_id;
    server->settings.traffic->handshakes++;
    if (pool_add(&server->established, session))
        read_records(session);
    else
        session_close(session);
}

static void continue_handshake(struct session *session)
{
    int result = SSL_do_handshake(session->ssl);

    session->pipe.input = NULL;
    if (result == 1)
        establish(session);
    else if (SSL_get_error(session->ssl, result) != SSL_ERROR_WANT_READ)
        fail_handshake(session);
    else if (session->pipe.protected_records > EARLY_RECORDS_MAX)
        give_up_waiting(session, "too many records before the handshake's end");
    else
        arm_handshake_timer(session);
}

static void begin_handshake(struct dtls_server *server, struct session *session)
{
    const struct address *remote = &session->pipe.peer.remote;
    struct handshake *displaced;

    address_key(remote, session->key);
    session->deadline_ms = now_ms() + HANDSHAKE_TIMEOUT_MS;
    session->unfinished = handshake_from(remote, now_us());
    session_free(pool_find(&server->handshakes, remote));
    if (!handshakes_admit(&server->unfinished, &session->unfinished, &displaced)) {
        give_up_handshake(session, "ignored its hello: too many handshakes are unfinished");
        return;
    }
    if (displaced)
        give_up_handshake(CONTAINER_OF(displaced, struct session, unfinished),
                          "dropped its handshake: too many are unfinished");
    if (pool_add(&server->handshakes, session))
        continue_handshake(session);
    else
        session_free(session);
}

static void offer(struct session *session, const uint8_t *datagram, size_t len)
{
    session->pipe.input = dtls_is_malformed(session->ssl, datagram, len) ? NULL : datagram;
    session->pipe.input_len = len;
    ERR_clear_error();
}

static void on_client_hello(struct dtls_server *server, const struct udp_peer *peer,
                            const uint8_t *hello, size_t len)
{
    if (!server->cookie_exchange)
        server->cookie_exchange = session_new(server);

    struct session *session = server->cookie_exchange;
    BIO_ADDR *unused = session ? BIO_ADDR_new() : NULL;

    if (!unused)
        return;
    session->pipe.peer = *peer;
    offer(session, hello, len);

    int result = DTLSv1_listen(session->ssl, unused);

    BIO_ADDR_free(unused);
    session->pipe.input = NULL;
    ERR_clear_error();
    if (result == 0)
        return;
    struct dtls_record record;

    server->cookie_exchange = NULL;
    dtls_record_next(&(struct doc_reader){ .buf = hello, .len = len }, &record);
    session->pipe.hello_number = record.number;
    session->pipe.protected_records = 0; /* other peers' hellos came this way too */
    memcpy(session->client_random, hello + RANDOM_POS, SSL3_RANDOM_SIZE);
    if (result > 0)
        begin_handshake(server, session);
    else
        session_free(session);
}

static bool starts_client_hello(const uint8_t *datagram, size_t len)
{
    static const uint8_t zeros[3];

    return len >= RANDOM_POS + SSL3_RANDOM_SIZE && datagram[0] == SSL3_RT_HANDSHAKE &&
           doc_load_u16(datagram + EPOCH_POS) == 0 &&
           datagram[MESSAGE_TYPE_POS] == SSL3_MT_CLIENT_HELLO &&
           memcmp(datagram + FRAGMENT_OFFSET_POS, zeros, sizeof zeros) == 0;
}

static bool began_with(const struct session *session, const uint8_t *hello)
{
    return session && memcmp(session->client_random, hello + RANDOM_POS, SSL3_RANDOM_SIZE) == 0;
}

static bool belongs_to_handshake(const uint8_t *datagram)
{
    return datagram[0] == SSL3_RT_HANDSHAKE || doc_load_u16(datagram + EPOCH_POS) == 0;
}

static void on_datagram(void *user, const struct udp_peer *peer, uint8_t *datagram, size_t len)
{
    struct dtls_server *server = user;
    struct session *handshake = pool_find(&server->handshakes, &peer->remote);
    struct session *session = pool_find(&server->established, &peer->remote);

    if (len <= DTLS1_RT_HEADER_LENGTH)
        return;
    if (starts_client_hello(datagram, len) && !began_with(handshake, datagram)) {
        if (!began_with(session, datagram))
            on_client_hello(server, peer, datagram, len);
    } else if (handshake && (!session || belongs_to_handshake(datagram))) {
        offer(handshake, datagram, len);
        continue_handshake(handshake);
    } else if (session) {
        offer(session, datagram, len);
        read_records(session);
    }
}

struct dtls_server *dtls_server_new(const struct dtls_settings *settings, struct error *error)
{
    struct dtls_server *server = calloc(1, sizeof *server);

    if (!server) {
        fail(error, "out of memory");
        return NULL;
    }
    server->settings = *settings;
    TAILQ_INIT(&server->handshakes.oldest_first);
    TAILQ_INIT(&server->established.oldest_first);
    handshakes_init(&server->unfinished, settings->handshakes_max);
    server->context = dtls_context_new(&settings->keys, settings->alpn, error);
    if (server->context)
        server->socket =
            udp_socket_new(settings->address, settings->traffic, on_datagram, server, error);
    if (server->socket)
        return server;
    dtls_server_free(server);
    return NULL;
}

/* Handshakes need their context, so they end with it. */
static void replace_context(struct dtls_server *server, struct dtls_context *context)
{
    session_free(server->cookie_exchange);
    server->cookie_exchange = NULL;
    pool_sweep(&server->handshakes, NULL);
    pool_sweep(&server->established, context);
    dtls_context_free(server->context);
    server->context = context;
}

bool dtls_server_reload(struct dtls_server *server, const struct dtls_keys *keys,
                        struct error *error)
{
    struct dtls_context *context = dtls_context_new(keys, server->settings.alpn, error);

    if (!context)
        return false;
    replace_context(server, context);
    server->settings.keys = *keys;
    return true;
}

void dtls_server_free(struct dtls_server *server)
{
    if (!server)
        return;
    replace_context(server, NULL);
    handshakes_fini(&server->unfinished);
    table_fini(&server->handshakes.table);
    table_fini(&server->established.table);
    if (server->socket)
        udp_socket_free(server->socket);
    free(server);
}

static struct session *find_session(const struct dtls_server *server, const struct address *remote,
                                    uint64_t id)
{
    struct session *session = pool_find(&server->established, remote);

    return session && session->id == id ? session : NULL;
}

bool dtls_server_has_session(const struct dtls_server *server, const struct address *remote,
                             uint64_t session)
{
    return find_session(server, remote, session) != NULL;
}

void dtls_server_send(struct dtls_server *server, const struct dtls_peer *peer,
                      const uint8_t *record, size_t len)
{
    struct session *session = find_session(server, &peer->udp.remote, peer->session);

    if (session && SSL_write(session->ssl, record, (int)len) <= 0)
        ERR_clear_error();
}
