/* Handshakes in memory between a context under our policy and a plain OpenSSL one. */
#include <string.h>

#include "daemon/keys/tls_policy.h"
#include "tests/unit/support/support.h"

static unsigned give_key(SSL *ssl, const char *identity, unsigned char *key, unsigned cap)
{
    (void)ssl;
    (void)identity;
    (void)cap;
    memset(key, 7, 16);
    return 16;
}

static unsigned give_identity(SSL *ssl, const char *hint, char *identity, unsigned identity_cap,
                              unsigned char *key, unsigned cap)
{
    text_format(identity, identity_cap, "sensor");
    return give_key(ssl, hint, key, cap);
}

/* With NULL suites, ours. */
static SSL *new_end(const SSL_METHOD *method, const char *suites)
{
    SSL_CTX *ctx = SSL_CTX_new(method);
    struct error error;

    SSL_CTX_set_security_level(ctx, suites ? 0 : 2);
    if (suites)
        assert_true(SSL_CTX_set_cipher_list(ctx, suites));
    else
        assert_true(tls_policy_apply(ctx, true, false, &error));
    assert_int_equal(SSL_CTX_get_security_level(ctx), suites ? 0 : 2);
    SSL_CTX_set_psk_client_callback(ctx, give_identity);
    SSL_CTX_set_psk_server_callback(ctx, give_key);
    SSL *ssl = SSL_new(ctx);
    SSL_CTX_free(ctx);
    SSL_set_options(ssl, SSL_OP_NO_QUERY_MTU);
    SSL_set_mtu(ssl, 1200);
    return ssl;
}

/* Frees both ends, and returns the suite or "none". */
static const char *shake(SSL *client, SSL *server, size_t *hello_len)
{
    BIO *near, *far;

    assert_true(BIO_new_bio_pair(&near, 0, &far, 0));
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    SSL_connect(client);
    *hello_len = BIO_ctrl_pending(far);
    for (int flight = 0; flight < 4; flight++) {
        SSL_accept(server);
        SSL_connect(client);
    }
    const char *suite = SSL_is_init_finished(client) ? SSL_get_cipher_name(client) : "none";
    SSL_free(client);
    SSL_free(server);
    return suite;
}

static void suites_are_aead_and_the_cheapest_comes_first(void **state)
{
    static const char *const cases[][2] = {
        { "PSK-AES128-CCM8", "PSK-AES128-CCM8" },
        { "PSK-AES128-GCM-SHA256:PSK-AES128-CCM8", "PSK-AES128-CCM8" },
        { "PSK-AES128-GCM-SHA256", "PSK-AES128-GCM-SHA256" },
        { "PSK-AES128-CBC-SHA256:PSK-NULL-SHA256", "none" },
    };
    const SSL_METHOD *dtls = DTLS_method();
    size_t hello_len;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(shake(new_end(dtls, cases[i][0]), new_end(dtls, NULL), &hello_len),
                            cases[i][1]);
        assert_string_equal(shake(new_end(dtls, NULL), new_end(dtls, cases[i][0]), &hello_len),
                            cases[i][1]);
        assert_in_range(hello_len, 60, 100);
    }
}

static void both_kinds_of_context_need_version_1_2(void **state)
{
    SSL *tls = new_end(TLS_method(), NULL), *dtls = new_end(DTLS_method(), NULL);
    size_t hello_len;

    (void)state;
    assert_int_equal(SSL_get_min_proto_version(tls), TLS1_2_VERSION);
    assert_int_equal(SSL_get_min_proto_version(dtls), DTLS1_2_VERSION);
    assert_string_not_equal(shake(tls, new_end(TLS_method(), "PSK"), &hello_len), "none");
    SSL_free(dtls);
}

static void other_short_tags_are_still_rated_as_before(void **state)
{
    SSL *ssl = new_end(DTLS_method(), NULL);
    const SSL_CIPHER *other = SSL_CIPHER_find(ssl, (const uint8_t *)"\xc0\xa9");
    const SSL_CIPHER *ours = SSL_CIPHER_find(ssl, (const uint8_t *)"\xc0\xa8");
    int op = SSL_SECOP_CIPHER_SUPPORTED;

    (void)state;
    assert_true(SSL_get_security_callback(ssl)(ssl, NULL, op, 64, 0, (void *)ours, NULL));
    assert_false(SSL_get_security_callback(ssl)(ssl, NULL, op, 64, 0, (void *)other, NULL));
    SSL_free(ssl);
}

static void refusals_name_the_clock_or_the_host(void **state)
{
    struct error error;

    (void)state;
    tls_explain_certificate(X509_V_ERR_CERT_NOT_YET_VALID, "doc.test", &error);
    assert_non_null(strstr(error.text, "clock"));
    tls_explain_certificate(X509_V_ERR_HOSTNAME_MISMATCH, "doc.test", &error);
    assert_non_null(strstr(error.text, "not for doc.test"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(suites_are_aead_and_the_cheapest_comes_first),
        cmocka_unit_test(both_kinds_of_context_need_version_1_2),
        cmocka_unit_test(other_short_tags_are_still_rated_as_before),
        cmocka_unit_test(refusals_name_the_clock_or_the_host),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
