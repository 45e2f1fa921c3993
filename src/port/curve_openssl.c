#include "src/port/curve.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <stdbool.h>
#include <string.h>

enum { POINT_LEN = 1 + 2 * DOC_CURVE_LEN, DER_SIGNATURE_MAX = 72 };

/* An error left in the thread's queue would be taken for its own by the next TLS call. */
static enum doc_status result(bool ok, enum doc_status otherwise)
{
    if (!ok)
        ERR_clear_error();
    return ok ? DOC_OK : otherwise;
}

void doc_crypto_wipe(void *secret, size_t len)
{
    OPENSSL_cleanse(secret, len);
}

enum doc_status doc_crypto_hash(const struct doc_span *parts, size_t count, uint8_t *out)
{
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    bool ok = ctx && EVP_DigestInit_ex(ctx, EVP_sha256(), NULL);

    for (size_t i = 0; ok && i < count; i++)
        ok = EVP_DigestUpdate(ctx, parts[i].bytes, parts[i].len);
    ok = ok && EVP_DigestFinal_ex(ctx, out, NULL);
    EVP_MD_CTX_free(ctx);
    return result(ok, DOC_CRYPTO_FAILED);
}

enum doc_status doc_crypto_hmac(struct doc_span key, const struct doc_span *parts, size_t count,
                                uint8_t *out)
{
    char digest[] = "SHA256";
    const OSSL_PARAM params[] = { OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest,
                                                                   0),
                                  OSSL_PARAM_construct_end() };
    EVP_MAC *mac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_HMAC, NULL);
    EVP_MAC_CTX *ctx = mac ? EVP_MAC_CTX_new(mac) : NULL;
    bool ok = ctx && EVP_MAC_init(ctx, key.bytes, key.len, params);
    size_t len;

    for (size_t i = 0; ok && i < count; i++)
        ok = EVP_MAC_update(ctx, parts[i].bytes, parts[i].len);
    ok = ok && EVP_MAC_final(ctx, out, &len, DOC_HASH_LEN);
    EVP_MAC_CTX_free(ctx);
    EVP_MAC_free(mac);
    return result(ok, DOC_CRYPTO_FAILED);
}

/* "Secure" makes OpenSSL wipe the copies that it takes of the number. */
static BIGNUM *read_scalar(const uint8_t *secret)
{
    BIGNUM *scalar = BN_secure_new();

    if (scalar && BN_bin2bn(secret, DOC_CURVE_LEN, scalar)) {
        BN_set_flags(scalar, BN_FLG_CONSTTIME);
        return scalar;
    }
    BN_clear_free(scalar);
    return NULL;
}

/* From a secret, or else from a point, which OpenSSL checks to be on the curve. */
static EVP_PKEY *p256_key(const uint8_t *secret, const uint8_t *point, size_t point_len)
{
    EVP_PKEY_CTX *ctx = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    OSSL_PARAM_BLD *build = OSSL_PARAM_BLD_new();
    BIGNUM *scalar = secret ? read_scalar(secret) : NULL;
    OSSL_PARAM *params = NULL;
    EVP_PKEY *key = NULL;

    if (build && OSSL_PARAM_BLD_push_utf8_string(build, OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0) &&
        (secret
             ? scalar && OSSL_PARAM_BLD_push_BN(build, OSSL_PKEY_PARAM_PRIV_KEY, scalar)
             : OSSL_PARAM_BLD_push_octet_string(build, OSSL_PKEY_PARAM_PUB_KEY, point, point_len)))
        params = OSSL_PARAM_BLD_to_param(build);
    if (ctx && params && EVP_PKEY_fromdata_init(ctx) > 0)
        EVP_PKEY_fromdata(ctx, &key, secret ? EVP_PKEY_KEYPAIR : EVP_PKEY_PUBLIC_KEY, params);
    OSSL_PARAM_free(params);
    BN_clear_free(scalar);
    OSSL_PARAM_BLD_free(build);
    EVP_PKEY_CTX_free(ctx);
    return key;
}

static EVP_PKEY *secret_key(enum doc_curve curve, const uint8_t *secret)
{
    return curve == DOC_CURVE_P256
               ? p256_key(secret, NULL, 0)
               : EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, DOC_CURVE_LEN);
}

static EVP_PKEY *public_key(const struct doc_public_key *key)
{
    uint8_t point[POINT_LEN] = { POINT_CONVERSION_UNCOMPRESSED };

    if (key->curve == DOC_CURVE_ED25519)
        return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->x, DOC_CURVE_LEN);
    memcpy(point + 1, key->x, DOC_CURVE_LEN);
    memcpy(point + 1 + DOC_CURVE_LEN, key->y, DOC_CURVE_LEN);
    return p256_key(NULL, point, sizeof point);
}

/* EVP does not work out the public half of an imported P-256 key. */
static enum doc_status p256_public_key(const uint8_t *secret, struct doc_public_key *out)
{
    EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *point = group ? EC_POINT_new(group) : NULL;
    BIGNUM *scalar = read_scalar(secret);
    uint8_t bytes[POINT_LEN] = { 0 };
    bool ready = point && scalar;
    bool ok = ready && !BN_is_zero(scalar) && BN_cmp(scalar, EC_GROUP_get0_order(group)) < 0;
    enum doc_status otherwise = ready && !ok ? DOC_INVALID : DOC_CRYPTO_FAILED;

    ok = ok && EC_POINT_mul(group, point, scalar, NULL, NULL, NULL) &&
         EC_POINT_point2oct(group, point, POINT_CONVERSION_UNCOMPRESSED, bytes, sizeof bytes, NULL);
    memcpy(out->x, bytes + 1, DOC_CURVE_LEN);
    memcpy(out->y, bytes + 1 + DOC_CURVE_LEN, DOC_CURVE_LEN);
    BN_clear_free(scalar);
    EC_POINT_free(point);
    EC_GROUP_free(group);
    return result(ok, otherwise);
}

enum doc_status doc_curve_public_key(enum doc_curve curve, const uint8_t *secret,
                                     struct doc_public_key *out)
{
    *out = (struct doc_public_key){ .curve = curve };
    if (curve == DOC_CURVE_P256)
        return p256_public_key(secret, out);

    EVP_PKEY *key = secret_key(curve, secret);
    size_t len = sizeof out->x;
    bool ok = key && EVP_PKEY_get_raw_public_key(key, out->x, &len);
    EVP_PKEY_free(key);
    return result(ok, DOC_CRYPTO_FAILED);
}

enum doc_status doc_curve_agree(const uint8_t *secret, const uint8_t *peer_x, uint8_t *shared_x)
{
    /* Either of the two points with this x gives the same result (RFC 9528 appendix B). */
    uint8_t point[1 + DOC_CURVE_LEN] = { POINT_CONVERSION_COMPRESSED };
    memcpy(point + 1, peer_x, DOC_CURVE_LEN);

    EVP_PKEY *own = secret_key(DOC_CURVE_P256, secret);
    EVP_PKEY *peer = p256_key(NULL, point, sizeof point);
    EVP_PKEY_CTX *ctx = own ? EVP_PKEY_CTX_new(own, NULL) : NULL;
    enum doc_status otherwise = own && !peer ? DOC_MALFORMED : DOC_CRYPTO_FAILED;
    size_t len = DOC_CURVE_LEN;
    /* The import checked the point, and with cofactor 1 there is no more to check. */
    bool ok = ctx && peer && EVP_PKEY_derive_init(ctx) > 0 &&
              EVP_PKEY_derive_set_peer_ex(ctx, peer, 0) > 0 &&
              EVP_PKEY_derive(ctx, shared_x, &len) > 0;

    EVP_PKEY_CTX_free(ctx);
    EVP_PKEY_free(peer);
    EVP_PKEY_free(own);
    return result(ok, otherwise);
}

/* EdDSA takes its message in one piece. */
static uint8_t *join(const struct doc_span *parts, size_t count, size_t *len)
{
    size_t total = 1;

    for (size_t i = 0; i < count; i++)
        total += parts[i].len;
    uint8_t *joined = OPENSSL_malloc(total);
    *len = 0;
    for (size_t i = 0; joined && i < count; *len += parts[i++].len)
        if (parts[i].len > 0)
            memcpy(joined + *len, parts[i].bytes, parts[i].len);
    return joined;
}

static const EVP_MD *digest_for(enum doc_curve curve)
{
    return curve == DOC_CURVE_P256 ? EVP_sha256() : NULL;
}

static bool signature_from_der(const uint8_t *der, size_t len, uint8_t *signature)
{
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)len);
    bool ok = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, DOC_CURVE_LEN) > 0 &&
              BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + DOC_CURVE_LEN, DOC_CURVE_LEN) > 0;

    ECDSA_SIG_free(pair);
    return ok;
}

static size_t signature_to_der(const uint8_t *signature, uint8_t *der)
{
    ECDSA_SIG *pair = ECDSA_SIG_new();
    BIGNUM *r = BN_bin2bn(signature, DOC_CURVE_LEN, NULL);
    BIGNUM *s = BN_bin2bn(signature + DOC_CURVE_LEN, DOC_CURVE_LEN, NULL);
    int len = 0;

    if (pair && ECDSA_SIG_set0(pair, r, s)) {
        len = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    ECDSA_SIG_free(pair);
    return len > 0 ? (size_t)len : 0;
}

enum doc_status doc_curve_sign(enum doc_curve curve, const uint8_t *secret,
                               const struct doc_span *parts, size_t count, uint8_t *signature)
{
    bool is_der = curve == DOC_CURVE_P256;
    uint8_t der[DER_SIGNATURE_MAX];
    size_t signature_len = is_der ? sizeof der : DOC_SIGNATURE_LEN;
    size_t len;
    uint8_t *message = join(parts, count, &len);
    EVP_PKEY *key = secret_key(curve, secret);
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    bool ok = message && key && ctx &&
              EVP_DigestSignInit(ctx, NULL, digest_for(curve), NULL, key) > 0 &&
              EVP_DigestSign(ctx, is_der ? der : signature, &signature_len, message, len) > 0 &&
              (!is_der || signature_from_der(der, signature_len, signature));

    EVP_MD_CTX_free(ctx);
    EVP_PKEY_free(key);
    OPENSSL_free(message);
    return result(ok, DOC_CRYPTO_FAILED);
}

enum doc_status doc_curve_verify(const struct doc_public_key *key, const struct doc_span *parts,
                                 size_t count, const uint8_t *signature)
{
    bool is_der = key->curve == DOC_CURVE_P256;
    uint8_t der[DER_SIGNATURE_MAX];
    size_t signature_len = is_der ? signature_to_der(signature, der) : DOC_SIGNATURE_LEN;
    size_t len;
    uint8_t *message = join(parts, count, &len);
    EVP_PKEY *signer = public_key(key);
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    bool ready = message && signer && ctx && signature_len > 0 &&
                 EVP_DigestVerifyInit(ctx, NULL, digest_for(key->curve), NULL, signer) > 0;
    bool ok =
        ready && EVP_DigestVerify(ctx, is_der ? der : signature, signature_len, message, len) == 1;

    EVP_MD_CTX_free(ctx);
    EVP_PKEY_free(signer);
    OPENSSL_free(message);
    return result(ok, ready ? DOC_FORGED : DOC_CRYPTO_FAILED);
}
