/* On PSA Crypto, plus Mbed TLS itself for the one thing that PSA lacks: finding y from x. */
#include "src/port/curve.h"

#include <mbedtls/ecp.h>
#include <mbedtls/platform_util.h>
#include <mbedtls/version.h>
#include <psa/crypto.h>
#include <stdbool.h>
#include <string.h>

enum { POINT_LEN = 1 + 2 * DOC_CURVE_LEN, COMPRESSED = 2, UNCOMPRESSED = 4 };

#define SECRET_KEY PSA_KEY_TYPE_ECC_KEY_PAIR(PSA_ECC_FAMILY_SECP_R1)
#define PUBLIC_KEY PSA_KEY_TYPE_ECC_PUBLIC_KEY(PSA_ECC_FAMILY_SECP_R1)
#define HMAC PSA_ALG_HMAC(PSA_ALG_SHA_256)
/* A device's random numbers may be poor, and one repeated nonce gives the key away. */
#define ECDSA_SIGN PSA_ALG_DETERMINISTIC_ECDSA(PSA_ALG_SHA_256)
#define ECDSA_VERIFY PSA_ALG_ECDSA(PSA_ALG_SHA_256)

static enum doc_status result(psa_status_t status)
{
    return status == PSA_SUCCESS ? DOC_OK : DOC_CRYPTO_FAILED;
}

static psa_status_t import(psa_key_type_t type, psa_key_usage_t usage, psa_algorithm_t algorithm,
                           struct doc_span bytes, psa_key_id_t *key)
{
    psa_key_attributes_t attributes = psa_key_attributes_init();
    psa_status_t status = psa_crypto_init();

    *key = 0; /* which psa_destroy_key ignores */
    psa_set_key_type(&attributes, type);
    psa_set_key_usage_flags(&attributes, usage);
    psa_set_key_algorithm(&attributes, algorithm);
    return status == PSA_SUCCESS ? psa_import_key(&attributes, bytes.bytes, bytes.len, key)
                                 : status;
}

static psa_status_t import_secret(const uint8_t *secret, psa_key_usage_t usage,
                                  psa_algorithm_t algorithm, psa_key_id_t *key)
{
    return import(SECRET_KEY, usage, algorithm, (struct doc_span){ secret, DOC_CURVE_LEN }, key);
}

void doc_crypto_wipe(void *secret, size_t len)
{
    mbedtls_platform_zeroize(secret, len);
}

enum doc_status doc_crypto_hash(const struct doc_span *parts, size_t count, uint8_t *out)
{
    psa_hash_operation_t operation = psa_hash_operation_init();
    psa_status_t status = psa_crypto_init();
    size_t len;

    if (status == PSA_SUCCESS)
        status = psa_hash_setup(&operation, PSA_ALG_SHA_256);
    for (size_t i = 0; status == PSA_SUCCESS && i < count; i++)
        status = psa_hash_update(&operation, parts[i].bytes, parts[i].len);
    if (status == PSA_SUCCESS)
        status = psa_hash_finish(&operation, out, DOC_HASH_LEN, &len);
    psa_hash_abort(&operation);
    return result(status);
}

enum doc_status doc_crypto_hmac(struct doc_span key, const struct doc_span *parts, size_t count,
                                uint8_t *out)
{
    psa_mac_operation_t operation = psa_mac_operation_init();
    psa_key_id_t id;
    psa_status_t status = import(PSA_KEY_TYPE_HMAC, PSA_KEY_USAGE_SIGN_HASH, HMAC, key, &id);
    size_t len;

    if (status == PSA_SUCCESS)
        status = psa_mac_sign_setup(&operation, id, HMAC);
    for (size_t i = 0; status == PSA_SUCCESS && i < count; i++)
        status = psa_mac_update(&operation, parts[i].bytes, parts[i].len);
    if (status == PSA_SUCCESS)
        status = psa_mac_sign_finish(&operation, out, DOC_HASH_LEN, &len);
    psa_mac_abort(&operation);
    psa_destroy_key(id);
    return result(status);
}

enum doc_status doc_curve_public_key(enum doc_curve curve, const uint8_t *secret,
                                     struct doc_public_key *out)
{
    uint8_t point[POINT_LEN] = { 0 };
    psa_key_id_t key;
    size_t len;

    *out = (struct doc_public_key){ .curve = curve };
    if (curve != DOC_CURVE_P256)
        return DOC_UNSUPPORTED;
    psa_status_t status = import_secret(secret, 0, 0, &key);
    if (status == PSA_SUCCESS)
        status = psa_export_public_key(key, point, sizeof point, &len);
    psa_destroy_key(key);
    memcpy(out->x, point + 1, DOC_CURVE_LEN);
    memcpy(out->y, point + 1 + DOC_CURVE_LEN, DOC_CURVE_LEN);
    return status == PSA_ERROR_INVALID_ARGUMENT ? DOC_INVALID : result(status);
}

/*
 * Both of these fill in y after the x of `point`, and return an Mbed TLS error code. For an x that
 * is not on the curve the y is wrong, and PSA then refuses the point. All of it is public data.
 */
#if MBEDTLS_VERSION_NUMBER >= 0x03040000
static int find_y(const mbedtls_ecp_group *group, uint8_t *point)
{
    mbedtls_ecp_point found;
    size_t len;

    mbedtls_ecp_point_init(&found);
    point[0] = COMPRESSED;
    int error = mbedtls_ecp_point_read_binary(group, &found, point, 1 + DOC_CURVE_LEN);
    if (!error)
        error = mbedtls_ecp_point_write_binary(group, &found, MBEDTLS_ECP_PF_UNCOMPRESSED, &len,
                                               point, POINT_LEN);
    mbedtls_ecp_point_free(&found);
    return error;
}
#else
/* Older versions read no compressed points: y = (x^3 - 3x + b)^((p + 1) / 4) (SEC 1, 2.3.4). */
static int find_y(const mbedtls_ecp_group *group, uint8_t *point)
{
    mbedtls_mpi x;
    mbedtls_mpi square;
    mbedtls_mpi exponent;
    mbedtls_mpi y;

    mbedtls_mpi_init(&x);
    mbedtls_mpi_init(&square);
    mbedtls_mpi_init(&exponent);
    mbedtls_mpi_init(&y);
    bool failed =
        mbedtls_mpi_read_binary(&x, point + 1, DOC_CURVE_LEN) ||
        mbedtls_mpi_mul_mpi(&square, &x, &x) || mbedtls_mpi_sub_int(&square, &square, 3) ||
        mbedtls_mpi_mul_mpi(&square, &square, &x) ||
        mbedtls_mpi_add_mpi(&square, &square, &group->B) ||
        mbedtls_mpi_mod_mpi(&square, &square, &group->P) ||
        mbedtls_mpi_add_int(&exponent, &group->P, 1) || mbedtls_mpi_shift_r(&exponent, 2) ||
        mbedtls_mpi_exp_mod(&y, &square, &exponent, &group->P, NULL) ||
        mbedtls_mpi_write_binary(&y, point + 1 + DOC_CURVE_LEN, DOC_CURVE_LEN);
    mbedtls_mpi_free(&x);
    mbedtls_mpi_free(&square);
    mbedtls_mpi_free(&exponent);
    mbedtls_mpi_free(&y);
    return failed ? MBEDTLS_ERR_MPI_ALLOC_FAILED : 0;
}
#endif

static bool point_from_x(const uint8_t *x, uint8_t *point)
{
    mbedtls_ecp_group group;

    point[0] = UNCOMPRESSED;
    memcpy(point + 1, x, DOC_CURVE_LEN);
    mbedtls_ecp_group_init(&group);
    bool ok = !mbedtls_ecp_group_load(&group, MBEDTLS_ECP_DP_SECP256R1) && !find_y(&group, point);
    mbedtls_ecp_group_free(&group);
    return ok;
}

enum doc_status doc_curve_agree(const uint8_t *secret, const uint8_t *peer_x, uint8_t *shared_x)
{
    uint8_t point[POINT_LEN];
    psa_key_id_t key;
    size_t len;

    if (!point_from_x(peer_x, point) ||
        import_secret(secret, PSA_KEY_USAGE_DERIVE, PSA_ALG_ECDH, &key) != PSA_SUCCESS)
        return DOC_CRYPTO_FAILED;
    psa_status_t status = psa_raw_key_agreement(PSA_ALG_ECDH, key, point, sizeof point, shared_x,
                                                DOC_CURVE_LEN, &len);
    psa_destroy_key(key);
    return status == PSA_ERROR_INVALID_ARGUMENT ? DOC_MALFORMED : result(status);
}

enum doc_status doc_curve_sign(enum doc_curve curve, const uint8_t *secret,
                               const struct doc_span *parts, size_t count, uint8_t *signature)
{
    uint8_t hash[DOC_HASH_LEN];
    psa_key_id_t key;
    size_t len;

    if (curve != DOC_CURVE_P256)
        return DOC_UNSUPPORTED;
    if (doc_crypto_hash(parts, count, hash) != DOC_OK ||
        import_secret(secret, PSA_KEY_USAGE_SIGN_HASH, ECDSA_SIGN, &key) != PSA_SUCCESS)
        return DOC_CRYPTO_FAILED;
    psa_status_t status =
        psa_sign_hash(key, ECDSA_SIGN, hash, sizeof hash, signature, DOC_SIGNATURE_LEN, &len);
    psa_destroy_key(key);
    return result(status);
}

enum doc_status doc_curve_verify(const struct doc_public_key *key, const struct doc_span *parts,
                                 size_t count, const uint8_t *signature)
{
    uint8_t point[POINT_LEN] = { UNCOMPRESSED };
    uint8_t hash[DOC_HASH_LEN];
    psa_key_id_t id;

    if (key->curve != DOC_CURVE_P256)
        return DOC_UNSUPPORTED;
    memcpy(point + 1, key->x, DOC_CURVE_LEN);
    memcpy(point + 1 + DOC_CURVE_LEN, key->y, DOC_CURVE_LEN);
    if (doc_crypto_hash(parts, count, hash) != DOC_OK ||
        import(PUBLIC_KEY, PSA_KEY_USAGE_VERIFY_HASH, ECDSA_VERIFY,
               (struct doc_span){ point, sizeof point }, &id) != PSA_SUCCESS)
        return DOC_CRYPTO_FAILED;
    psa_status_t status =
        psa_verify_hash(id, ECDSA_VERIFY, hash, sizeof hash, signature, DOC_SIGNATURE_LEN);
    psa_destroy_key(id);
    return status == PSA_ERROR_INVALID_SIGNATURE ? DOC_FORGED : result(status);
}
