/* The back end that this is linked with, against OpenSSL's EVP interface on random inputs. */
#include "tests/unit/support/support.h"

#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <stdbool.h>
#include <string.h>

#include "src/port/crypto.h"

enum { ROUNDS = 1500, TEXT_MAX = 5000, AAD_MAX = 300, TAG = DOC_AEAD_TAG_LEN };

struct sample {
    uint8_t key[DOC_AEAD_KEY_LEN], nonce[DOC_AEAD_NONCE_LEN];
    uint8_t aad[AAD_MAX], text[TEXT_MAX + TAG];
    size_t aad_len, len;
};

static void fill(uint8_t *bytes, size_t len, uint64_t *seed)
{
    for (size_t i = 0; i < len; i++)
        bytes[i] = (uint8_t)next_random(seed);
}

/* Mostly short, and now and then long enough for the block counter to pass 255. */
static void make_sample(struct sample *s, uint64_t *seed)
{
    bool is_long = next_random(seed) % 32 == 0;

    s->aad_len = next_random(seed) % (is_long ? AAD_MAX : 50);
    s->len = 1 + next_random(seed) % (is_long ? TEXT_MAX : 80);
    fill(s->key, sizeof s->key, seed);
    fill(s->nonce, sizeof s->nonce, seed);
    fill(s->aad, s->aad_len, seed);
    fill(s->text, s->len, seed);
}

static void reference_seal(const struct sample *s, uint8_t *out)
{
    EVP_CIPHER_CTX *ccm = EVP_CIPHER_CTX_new();
    int len;

    assert_true(EVP_EncryptInit(ccm, EVP_aes_128_ccm(), NULL, NULL));
    assert_true(EVP_CIPHER_CTX_ctrl(ccm, EVP_CTRL_AEAD_SET_IVLEN, sizeof s->nonce, NULL));
    assert_true(EVP_CIPHER_CTX_ctrl(ccm, EVP_CTRL_AEAD_SET_TAG, TAG, NULL));
    assert_true(EVP_EncryptInit(ccm, NULL, s->key, s->nonce));
    assert_true(EVP_EncryptUpdate(ccm, NULL, &len, NULL, (int)s->len));
    assert_true(EVP_EncryptUpdate(ccm, NULL, &len, s->aad, (int)s->aad_len));
    assert_true(EVP_EncryptUpdate(ccm, out, &len, s->text, (int)s->len));
    assert_true(EVP_CIPHER_CTX_ctrl(ccm, EVP_CTRL_AEAD_GET_TAG, TAG, out + s->len));
    EVP_CIPHER_CTX_free(ccm);
}

static enum doc_status seal(struct sample *s)
{
    return doc_crypto_seal(s->key, s->nonce, s->aad, s->aad_len, s->text, s->len);
}

static enum doc_status open_sample(struct sample *s)
{
    return doc_crypto_open(s->key, s->nonce, s->aad, s->aad_len, s->text, s->len);
}

static void ccm_agrees_with_openssl(void **state)
{
    uint8_t expected[TEXT_MAX + TAG];
    uint64_t seed = 1;

    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sample plain;

        make_sample(&plain, &seed);
        reference_seal(&plain, expected);
        struct sample s = plain;
        assert_int_equal(seal(&s), DOC_OK);
        assert_memory_equal(s.text, expected, s.len + TAG);
        assert_int_equal(open_sample(&s), DOC_OK);
        assert_memory_equal(s.text, plain.text, s.len);
    }
}

static void ccm_notices_any_changed_bit(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sample s;

        make_sample(&s, &seed);
        s.aad_len += s.aad_len == 0;
        s.aad[0] = 0;
        assert_int_equal(seal(&s), DOC_OK);
        uint8_t *parts[] = { s.key, s.nonce, s.aad, s.text, s.text + s.len };
        size_t lens[] = { sizeof s.key, sizeof s.nonce, s.aad_len, s.len, TAG };
        size_t bit = next_random(&seed) % (8 * lens[round % 5]);
        parts[round % 5][bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_int_equal(open_sample(&s), DOC_FORGED);
    }
}

static void hkdf_agrees_with_openssl(void **state)
{
    uint64_t seed = 3;

    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        uint8_t salt[150], secret[150], info[150], expected[32], got[32];
        size_t salt_len = round % sizeof salt;
        size_t secret_len = 1 + next_random(&seed) % sizeof secret;
        size_t info_len = next_random(&seed) % sizeof info;
        size_t len = 1 + next_random(&seed) % sizeof got;
        EVP_PKEY_CTX *hkdf = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);

        fill(salt, salt_len, &seed);
        fill(secret, secret_len, &seed);
        fill(info, info_len, &seed);
        assert_int_equal(EVP_PKEY_derive_init(hkdf), 1);
        assert_int_equal(EVP_PKEY_CTX_set_hkdf_md(hkdf, EVP_sha256()), 1);
        assert_int_equal(EVP_PKEY_CTX_set1_hkdf_salt(hkdf, salt, (int)salt_len), 1);
        assert_int_equal(EVP_PKEY_CTX_set1_hkdf_key(hkdf, secret, (int)secret_len), 1);
        assert_int_equal(EVP_PKEY_CTX_add1_hkdf_info(hkdf, info, (int)info_len), 1);
        assert_int_equal(EVP_PKEY_derive(hkdf, expected, &len), 1);
        EVP_PKEY_CTX_free(hkdf);

        assert_int_equal(doc_crypto_hkdf(salt_len ? salt : NULL, salt_len, secret, secret_len, info,
                                         info_len, got, len),
                         DOC_OK);
        assert_memory_equal(got, expected, len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ccm_agrees_with_openssl),
        cmocka_unit_test(ccm_notices_any_changed_bit),
        cmocka_unit_test(hkdf_agrees_with_openssl),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
