/* The crypto back end for hosts with OpenSSL 3. */
#include "src/port/crypto.h"

#include <limits.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <stdbool.h>

static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
static CRYPTO_THREAD_LOCAL cipher_slot;
static bool has_slot;

static void free_cipher(void *ctx)
{
    EVP_CIPHER_CTX_free(ctx);
}

static void make_slot(void)
{
    has_slot = CRYPTO_THREAD_init_local(&cipher_slot, free_cipher) == 1;
}

/* Finding and setting up the cipher costs more than a message does, so each thread keeps one. */
static EVP_CIPHER_CTX *get_cipher(void)
{
    if (!CRYPTO_THREAD_run_once(&once, make_slot) || !has_slot)
        return NULL;
    EVP_CIPHER_CTX *ctx = CRYPTO_THREAD_get_local(&cipher_slot);

    if (ctx)
        return ctx;
    ctx = EVP_CIPHER_CTX_new();
    if (ctx && EVP_EncryptInit_ex(ctx, EVP_aes_128_ccm(), NULL, NULL, NULL) == 1 &&
        EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_IVLEN, DOC_AEAD_NONCE_LEN, NULL) == 1 &&
        EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, DOC_AEAD_TAG_LEN, NULL) == 1 &&
        CRYPTO_THREAD_set_local(&cipher_slot, ctx) == 1)
        return ctx;
    EVP_CIPHER_CTX_free(ctx);
    return NULL;
}

/* CCM wants the length, then the additional data, before any text. `tag` is NULL to encrypt. */
static EVP_CIPHER_CTX *begin(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                             size_t aad_len, size_t len, uint8_t *tag)
{
    EVP_CIPHER_CTX *ctx = len <= UINT16_MAX && aad_len <= INT_MAX ? get_cipher() : NULL;
    int done;

    if (!ctx || EVP_CipherInit_ex(ctx, NULL, NULL, key, nonce, tag == NULL) != 1 ||
        (tag && EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, DOC_AEAD_TAG_LEN, tag) != 1) ||
        EVP_CipherUpdate(ctx, NULL, &done, NULL, (int)len) != 1 ||
        (aad_len > 0 && EVP_CipherUpdate(ctx, NULL, &done, aad, (int)aad_len) != 1))
        return NULL;
    return ctx;
}

enum doc_status doc_crypto_seal(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len)
{
    EVP_CIPHER_CTX *ctx = begin(key, nonce, aad, aad_len, len, NULL);
    int done;

    if (!ctx || EVP_CipherUpdate(ctx, text, &done, text, (int)len) != 1 ||
        EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_GET_TAG, DOC_AEAD_TAG_LEN, text + len) != 1)
        return DOC_CRYPTO_FAILED;
    return DOC_OK;
}

enum doc_status doc_crypto_open(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len)
{
    EVP_CIPHER_CTX *ctx = begin(key, nonce, aad, aad_len, len, text + len);
    int done;

    if (!ctx)
        return DOC_CRYPTO_FAILED;
    /* A bad tag is no error of the caller's other OpenSSL work. */
    ERR_set_mark();
    bool authentic = EVP_CipherUpdate(ctx, text, &done, text, (int)len) == 1;

    ERR_pop_to_mark();
    return authentic ? DOC_OK : DOC_FORGED;
}

enum doc_status doc_crypto_hkdf(const uint8_t *salt, size_t salt_len, const uint8_t *secret,
                                size_t secret_len, const uint8_t *info, size_t info_len,
                                uint8_t *out, size_t out_len)
{
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *ctx = kdf ? EVP_KDF_CTX_new(kdf) : NULL;
    OSSL_PARAM params[5];
    OSSL_PARAM *next = params;

    *next++ = OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0);
    *next++ = OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, secret_len);
    if (salt_len > 0)
        *next++ = OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt, salt_len);
    if (info_len > 0)
        *next++ = OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)info, info_len);
    *next = OSSL_PARAM_construct_end();
    bool derived = ctx && EVP_KDF_derive(ctx, out, out_len, params) == 1;

    EVP_KDF_CTX_free(ctx);
    EVP_KDF_free(kdf);
    return derived ? DOC_OK : DOC_CRYPTO_FAILED;
}
