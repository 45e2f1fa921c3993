/* The DTLS server's bounds, with small limits and OpenSSL clients on loopback. */
#include <string.h>
#include <unistd.h>

#include "daemon/base/counters.h"
#include "daemon/base/loop.h"
#include "daemon/net/dtls_server.h"
#include "tests/unit/support/support.h"

enum { LIMIT = 2, CLIENTS = 6, PATIENCE_MS = 30000 };

struct bench {
    struct address address;
    struct traffic traffic;
    struct dtls_server *server;
    struct credentials credentials;
    SSL_CTX *ctx;
    SSL *clients[CLIENTS];
};

static struct psk psk = { .identity = "sensor", .key = "0123456789abcdef", .key_len = 16 };
static const struct psk_keys keys = { .items = &psk, .count = 1 };

static unsigned give_psk(SSL *ssl, const char *hint, char *identity, unsigned identity_cap,
                         unsigned char *key, unsigned key_cap)
{
    (void)ssl;
    (void)hint;
    (void)key_cap;
    text_format(identity, identity_cap, "%s", psk.identity);
    memcpy(key, psk.key, psk.key_len);
    return (unsigned)psk.key_len;
}

/* So that a slow machine causes no repeats, and each step is one flight. */
static unsigned wait_long(SSL *ssl, unsigned previous_us)
{
    (void)ssl;
    (void)previous_us;
    return PATIENCE_MS * 1000U;
}

static void echo(void *user, const struct dtls_peer *peer, uint8_t *record, size_t len)
{
    struct bench *bench = user;

    dtls_server_send(bench->server, peer, record, len);
}

static SSL *new_client(struct bench *bench)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    BIO *bio = BIO_new_dgram(fd, BIO_CLOSE);
    SSL *ssl = SSL_new(bench->ctx);

    assert_int_equal(connect(fd, &bench->address.sa, address_len(&bench->address)), 0);
    BIO_ctrl_set_connected(bio, &bench->address);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_connect_state(ssl);
    DTLS_set_timer_cb(ssl, wait_long);
    return ssl;
}

static void choose_port(struct address *address)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    socklen_t len = sizeof *address;

    assert_true(address_parse(address, "127.0.0.1", 0));
    assert_int_equal(bind(fd, &address->sa, address_len(address)), 0);
    assert_int_equal(getsockname(fd, &address->sa, &len), 0);
    close(fd);
}

static int set_up(void **state)
{
    static const struct credentials none;
    static struct bench bench;
    struct error error;
    struct dtls_settings settings = {
        &bench.address, { &keys, &none, NULL, 0 }, NULL, LIMIT, LIMIT, &bench.traffic, echo, &bench,
    };

    bench = (struct bench){ .ctx = SSL_CTX_new(DTLS_client_method()) };
    assert_true(loop_init(&error));
    choose_port(&bench.address);
    bench.server = dtls_server_new(&settings, &error);
    assert_non_null(bench.server);
    SSL_CTX_set_psk_client_callback(bench.ctx, give_psk);
    for (size_t i = 0; i < CLIENTS; i++)
        bench.clients[i] = new_client(&bench);
    *state = &bench;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    dtls_server_free(bench->server);
    for (size_t i = 0; i < CLIENTS; i++)
        SSL_free(bench->clients[i]);
    SSL_CTX_free(bench->ctx);
    credentials_fini(&bench->credentials);
    loop_fini();
    return 0;
}

/* Runs the server until it has read one more datagram than `received`, and all behind that. */
static void let_server_read(struct bench *bench, uint64_t received)
{
    uint64_t deadline_ms = now_ms() + PATIENCE_MS;

    while (bench->traffic.datagrams_received == received) {
        assert_true(now_ms() < deadline_ms);
        sd_event_run(loop_get(), 1000);
    }
    while (sd_event_run(loop_get(), 10000) > 0)
        continue;
}

/* Flight 1 asks for a cookie, flight 2 starts the handshake, and flight 3 ends it. */
static void send_flights(struct bench *bench, size_t client, unsigned count)
{
    for (; count > 0; count--) {
        uint64_t received = bench->traffic.datagrams_received;

        SSL_do_handshake(bench->clients[client]);
        let_server_read(bench, received);
    }
}

static bool is_served(struct bench *bench, size_t client)
{
    uint64_t received = bench->traffic.datagrams_received;
    SSL *ssl = bench->clients[client];
    char byte;

    if (SSL_do_handshake(ssl) != 1 || SSL_write(ssl, "x", 1) != 1)
        return false;
    let_server_read(bench, received);
    return SSL_read(ssl, &byte, 1) == 1;
}

static void longest_silent_session_is_closed(void **state)
{
    struct bench *bench = *state;

    send_flights(bench, 0, 3);
    send_flights(bench, 1, 3);
    assert_true(is_served(bench, 0));
    send_flights(bench, 2, 3);
    assert_false(is_served(bench, 1));
    assert_true(SSL_get_shutdown(bench->clients[1]) & SSL_RECEIVED_SHUTDOWN);
    assert_true(is_served(bench, 0));
    assert_true(is_served(bench, 2));
    assert_int_equal(bench->traffic.handshakes, 3);
}

static struct credentials new_credentials(void)
{
    struct credentials made = { .chain = sk_X509_new_null(), .private_key = EVP_EC_gen("P-256") };
    X509 *certificate = X509_new();

    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, made.private_key);
    assert_true(X509_sign(certificate, made.private_key, EVP_sha256()));
    sk_X509_push(made.chain, certificate);
    return made;
}

static void anonymous_session_is_closed_before_a_more_silent_one(void **state)
{
    struct bench *bench = *state;
    struct error error;

    bench->credentials = new_credentials();
    assert_true(dtls_server_reload(
        bench->server, &(struct dtls_keys){ &keys, &bench->credentials, NULL, 0 }, &error));
    for (size_t i = 0; i <= LIMIT; i++) {
        assert_true(SSL_set_cipher_list(bench->clients[i], i == 1 ? "ECDSA" : "PSK"));
        send_flights(bench, i, 3);
        assert_true(is_served(bench, i));
    }
    assert_false(is_served(bench, 1));
    assert_true(is_served(bench, 0));
}

static void session_from_outside_allow_is_closed_before_one_from_within(void **state)
{
    struct bench *bench = *state;
    static struct network loopback;
    struct dtls_keys allowing = { &keys, &bench->credentials, &loopback, 1 };
    struct dtls_keys not_allowing = { &keys, &bench->credentials, NULL, 0 };
    struct error error;

    bench->credentials = new_credentials();
    assert_true(network_parse(&loopback, "127.0.0.1"));
    for (size_t i = 0; i <= LIMIT; i++) {
        assert_true(dtls_server_reload(bench->server, i == 1 ? &not_allowing : &allowing, &error));
        assert_true(SSL_set_cipher_list(bench->clients[i], "ECDSA"));
        send_flights(bench, i, 3);
        assert_true(is_served(bench, i));
    }
    assert_false(is_served(bench, 1));
    assert_true(is_served(bench, 0));
}

static void young_handshakes_and_sessions_do_not_yield_to_a_newcomer(void **state)
{
    struct bench *bench = *state;

    send_flights(bench, 0, 3);
    for (size_t i = 1; i <= LIMIT + 1; i++)
        send_flights(bench, i, 2);
    assert_true(is_served(bench, 0));
    send_flights(bench, 1, 1);
    send_flights(bench, 2, 1);
    assert_true(is_served(bench, 1));
    assert_true(is_served(bench, 2));
    assert_false(is_served(bench, 3));
    assert_int_equal(counters_get()->of[COUNT_DROPPED_HANDSHAKES], 1);
}

static void hello_without_a_cookie_takes_no_room_and_gets_little(void **state)
{
    struct bench *bench = *state;

    send_flights(bench, 0, 2);

    struct traffic before = bench->traffic;

    for (size_t i = 1; i < CLIENTS; i++)
        send_flights(bench, i, 1);
    assert_true(bench->traffic.bytes_sent - before.bytes_sent <
                bench->traffic.bytes_received - before.bytes_received);
    send_flights(bench, 0, 1);
    assert_true(is_served(bench, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(longest_silent_session_is_closed, set_up, tear_down),
        cmocka_unit_test_setup_teardown(anonymous_session_is_closed_before_a_more_silent_one,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(session_from_outside_allow_is_closed_before_one_from_within,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(young_handshakes_and_sessions_do_not_yield_to_a_newcomer,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(hello_without_a_cookie_takes_no_room_and_gets_little,
                                        set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
