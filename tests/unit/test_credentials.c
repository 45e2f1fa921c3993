#include "daemon/keys/credentials.h"

#include <errno.h>
#include <openssl/pem.h>
#include <stdlib.h>

#include "tests/unit/support/scratch.h"
#include "tests/unit/support/support.h"

static unsigned allocations, failing;

static void *reallocate(void *old, size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    if (++allocations != failing)
        return realloc(old, size);
    errno = ENOMEM;
    return NULL;
}

static void *allocate(size_t size, const char *file, int line)
{
    return reallocate(NULL, size, file, line);
}

static void write_authority(const char *path)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    BIO *file = BIO_new_file(path, "w");

    assert_true(key && certificate && file && X509_set_pubkey(certificate, key) &&
                X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
                X509_gmtime_adj(X509_getm_notAfter(certificate), 60) &&
                X509_sign(certificate, key, EVP_sha256()) && PEM_write_bio_X509(file, certificate));
    BIO_free(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

/* Returns how many allocations there were. */
static unsigned load_while_failing(unsigned number)
{
    struct credentials loaded = { 0 };
    struct error error;

    allocations = 0;
    failing = number;
    bool ok = credentials_load_authorities(&loaded, "ca", &error);
    unsigned count = allocations;

    failing = 0;
    assert_true(ok || number);
    if (ok && !X509_get0_pubkey(sk_X509_value(loaded.authorities, 0)))
        fail_msg("allocation %u failed, and the authority has no key", number);
    credentials_fini(&loaded);
    return count;
}

/* A reload would succeed, and no server be trusted until the next. */
static void an_authority_is_loaded_whole_or_not_at_all(void **state)
{
    (void)state;
    write_authority("ca");
    load_while_failing(0); /* OpenSSL sets itself up */
    for (unsigned number = load_while_failing(0); number > 0; number--)
        load_while_failing(number);
}

int main(void)
{
    const struct CMUnitTest tests[] = { scratch_test(an_authority_is_loaded_whole_or_not_at_all) };

    if (!CRYPTO_set_mem_functions(allocate, reallocate, NULL))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
