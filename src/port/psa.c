/* Crypto on the PSA Crypto API. Each call imports its key as a volatile one, and destroys it. */
#include <psa/crypto.h>

#include "src/port/crypto.h"

#define CCM_8 PSA_ALG_AEAD_WITH_SHORTENED_TAG(PSA_ALG_CCM, DOC_AEAD_TAG_LEN)

static enum doc_status from_psa(psa_status_t status)
{
    if (status == PSA_ERROR_INVALID_SIGNATURE)
        return DOC_FORGED;
    return status == PSA_SUCCESS ? DOC_OK : DOC_CRYPTO_FAILED;
}

static psa_status_t import_key(const uint8_t *key, psa_key_usage_t usage, psa_key_id_t *id)
{
    psa_key_attributes_t attributes = psa_key_attributes_init();
    psa_status_t status = psa_crypto_init();

    psa_set_key_type(&attributes, PSA_KEY_TYPE_AES);
    psa_set_key_algorithm(&attributes, CCM_8);
    psa_set_key_usage_flags(&attributes, usage);
    return status == PSA_SUCCESS ? psa_import_key(&attributes, key, DOC_AEAD_KEY_LEN, id) : status;
}

enum doc_status doc_crypto_seal(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len)
{
    psa_key_id_t id;
    size_t written;
    psa_status_t status = import_key(key, PSA_KEY_USAGE_ENCRYPT, &id);

    if (status == PSA_SUCCESS) {
        status = psa_aead_encrypt(id, CCM_8, nonce, DOC_AEAD_NONCE_LEN, aad, aad_len, text, len,
                                  text, len + DOC_AEAD_TAG_LEN, &written);
        psa_destroy_key(id);
    }
    return from_psa(status);
}

enum doc_status doc_crypto_open(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len)
{
    psa_key_id_t id;
    size_t written;
    psa_status_t status = import_key(key, PSA_KEY_USAGE_DECRYPT, &id);

    if (status == PSA_SUCCESS) {
        status = psa_aead_decrypt(id, CCM_8, nonce, DOC_AEAD_NONCE_LEN, aad, aad_len, text,
                                  len + DOC_AEAD_TAG_LEN, text, len, &written);
        psa_destroy_key(id);
    }
    return from_psa(status);
}

enum doc_status doc_crypto_hkdf(const uint8_t *salt, size_t salt_len, const uint8_t *secret,
                                size_t secret_len, const uint8_t *info, size_t info_len,
                                uint8_t *out, size_t out_len)
{
    psa_key_derivation_operation_t hkdf = psa_key_derivation_operation_init();
    psa_status_t status = psa_crypto_init();

    if (status == PSA_SUCCESS)
        status = psa_key_derivation_setup(&hkdf, PSA_ALG_HKDF(PSA_ALG_SHA_256));
    if (status == PSA_SUCCESS && salt_len > 0)
        status =
            psa_key_derivation_input_bytes(&hkdf, PSA_KEY_DERIVATION_INPUT_SALT, salt, salt_len);
    if (status == PSA_SUCCESS)
        status = psa_key_derivation_input_bytes(&hkdf, PSA_KEY_DERIVATION_INPUT_SECRET, secret,
                                                secret_len);
    if (status == PSA_SUCCESS)
        status =
            psa_key_derivation_input_bytes(&hkdf, PSA_KEY_DERIVATION_INPUT_INFO, info, info_len);
    if (status == PSA_SUCCESS)
        status = psa_key_derivation_output_bytes(&hkdf, out, out_len);
    psa_key_derivation_abort(&hkdf);
    return from_psa(status);
}
