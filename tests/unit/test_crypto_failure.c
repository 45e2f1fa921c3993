/* When OpenSSL runs out of memory at any point, a call fails or gives the right result. */
#include "tests/unit/support/support.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "src/port/curve.h"

static const uint8_t secret[DOC_CURVE_LEN] = { 1, 2, 3 };
static const struct doc_span text = { secret, sizeof secret };
static struct doc_public_key p256;

static size_t allocations_left = SIZE_MAX;

static void *limited_realloc(void *old, size_t size, const char *file, int line)
{
    (void)file;
    (void)line;
    if (allocations_left == 0)
        return NULL;
    allocations_left--;
    return realloc(old, size);
}

static void *limited_malloc(size_t size, const char *file, int line)
{
    return limited_realloc(NULL, size, file, line);
}

static enum doc_status hash(uint8_t *out)
{
    return doc_crypto_hash(&text, 1, out);
}

static enum doc_status hmac(uint8_t *out)
{
    return doc_crypto_hmac(text, &text, 1, out);
}

static enum doc_status hkdf(uint8_t *out)
{
    return doc_crypto_hkdf(secret, 4, secret, sizeof secret, secret, 2, out, DOC_HASH_LEN);
}

static enum doc_status public_key(uint8_t *out)
{
    struct doc_public_key key;
    enum doc_status status = doc_curve_public_key(DOC_CURVE_P256, secret, &key);

    memcpy(out, key.x, sizeof key.x);
    return status;
}

static enum doc_status agree(uint8_t *out)
{
    return doc_curve_agree(secret, p256.x, out);
}

static enum doc_status sign(uint8_t *out)
{
    return doc_curve_sign(DOC_CURVE_ED25519, secret, &text, 1, out);
}

static void check_with_each_allocation_failing(enum doc_status (*call)(uint8_t *out))
{
    uint8_t want[DOC_SIGNATURE_LEN] = { 0 };
    uint8_t got[DOC_SIGNATURE_LEN] = { 0 };
    enum doc_status status = DOC_CRYPTO_FAILED;
    size_t failures = 0;

    assert_int_equal(call(want), DOC_OK);
    for (; status != DOC_OK && failures < 10000; failures += status != DOC_OK) {
        allocations_left = failures;
        status = call(got);
        allocations_left = SIZE_MAX;
    }
    assert_in_range(failures, 1, 9999);
    assert_memory_equal(got, want, sizeof want);
}

static void no_result_is_wrong(void **state)
{
    enum doc_status (*const calls[])(uint8_t *) = { hash, hmac, hkdf, public_key, agree, sign };

    (void)state;
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, secret, &p256), DOC_OK);
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++)
        check_with_each_allocation_failing(calls[i]);
}

static void no_forgery_passes(void **state)
{
    uint8_t signature[DOC_SIGNATURE_LEN];
    enum doc_status status;

    (void)state;
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, secret, &p256), DOC_OK);
    assert_int_equal(doc_curve_sign(DOC_CURVE_P256, secret, &text, 1, signature), DOC_OK);
    assert_int_equal(doc_curve_verify(&p256, &text, 1, signature), DOC_OK);
    signature[40] ^= 1;
    for (size_t limit = 0, left = 0; left == 0; limit++) {
        allocations_left = limit;
        status = doc_curve_verify(&p256, &text, 1, signature);
        left = allocations_left;
        allocations_left = SIZE_MAX;
        assert_int_not_equal(status, DOC_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_result_is_wrong),
        cmocka_unit_test(no_forgery_passes),
    };

    if (!CRYPTO_set_mem_functions(limited_malloc, limited_realloc, NULL))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
