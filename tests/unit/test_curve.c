/* The curve back ends, and the HKDF and credentials that EDHOC and groups share. */
#include "tests/unit/support/support.h"

#include <string.h>

#include "src/cose/credential.h"
#include "src/cose/kdf.h"

#define ORDER "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc6325"
#define ZEROS "00000000000000000000000000000000000000000000000000000000000000"
#define BASE_X "6b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296"
#define BASE_Y "4fe342e2fe1a7f9b8ee7eb4a7c0f9e162bce33576b315ececbb6406837bf51f5"

static struct doc_public_key random_key(enum doc_curve curve, uint64_t *seed, uint8_t *secret)
{
    struct doc_public_key key;

    for (size_t i = 0; i < DOC_CURVE_LEN; i++)
        secret[i] = (uint8_t)next_random(seed);
    enum doc_status status = doc_curve_public_key(curve, secret, &key);
    if (curve == DOC_CURVE_ED25519 && status == DOC_UNSUPPORTED)
        skip();
    assert_int_equal(status, DOC_OK);
    return key;
}

/* RFC 5869 appendix A.1, whose output takes two blocks. */
static void hkdf_matches_its_vector(void **state)
{
    struct bytes salt = from_hex("000102030405060708090a0b0c");
    struct bytes info = from_hex("f0f1f2f3f4f5f6f7f8f9");
    const struct doc_span parts[] = { { info.data, 3 }, { NULL, 0 }, { info.data + 3, 7 } };
    uint8_t secret[22];
    uint8_t prk[DOC_HASH_LEN];
    uint8_t out[42];

    (void)state;
    memset(secret, 0x0b, sizeof secret);
    assert_int_equal(doc_kdf_extract((struct doc_span){ salt.data, salt.len },
                                     (struct doc_span){ secret, sizeof secret }, prk),
                     DOC_OK);
    assert_int_equal(doc_kdf_expand(prk, parts, 3, out, sizeof out), DOC_OK);
    assert_bytes(out, sizeof out,
                 from_hex("3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf"
                          "34007208d5b887185865"));
}

static void secrets_must_be_below_the_order(void **state)
{
    struct doc_public_key key;

    (void)state;
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, from_hex(ZEROS "00").data, &key),
                     DOC_INVALID);
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, from_hex(ORDER "51").data, &key),
                     DOC_INVALID);
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, from_hex(ORDER "50").data, &key), DOC_OK);
    assert_bytes(key.x, sizeof key.x, from_hex(BASE_X));
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, from_hex(ZEROS "01").data, &key), DOC_OK);
    assert_bytes(key.y, sizeof key.y, from_hex(BASE_Y));
}

static void both_ends_agree_from_x_alone(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 8; i++) {
        uint8_t secret[2][DOC_CURVE_LEN];
        uint8_t shared[2][DOC_CURVE_LEN];
        struct doc_public_key first = random_key(DOC_CURVE_P256, &seed, secret[0]);
        struct doc_public_key second = random_key(DOC_CURVE_P256, &seed, secret[1]);

        assert_int_equal(doc_curve_agree(secret[0], second.x, shared[0]), DOC_OK);
        assert_int_equal(doc_curve_agree(secret[1], first.x, shared[1]), DOC_OK);
        assert_memory_equal(shared[0], shared[1], DOC_CURVE_LEN);
    }
}

/* RFC 9529 section 4.2: an x that is the field's prime, and one with no y. */
static void points_off_the_curve_are_refused(void **state)
{
    static const char *const bad[] = {
        "ffffffff00000001000000000000000000000000ffffffffffffffffffffffff",
        "a04e73601df544a70ba7ea1e57030f7d4b4eb7f673924e58d54ca77a5e7d4d4a",
    };
    uint8_t shared[DOC_CURVE_LEN];

    (void)state;
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(doc_curve_agree(from_hex(ZEROS "05").data, from_hex(bad[i]).data, shared),
                         DOC_MALFORMED);
}

/* RFC 6979 appendix A.2.5. */
static void ecdsa_verifies_a_foreign_signature(void **state)
{
    struct bytes secret =
        from_hex("c9afa9d845ba75166b5c215767b1d6934e50c3db36e89b127b8a622b120f6721");
    struct bytes signature =
        from_hex("efd48b2aacb6a8fd1140dd9cd45e81d69d2c877b56aaf991c34d0ea84eaf3716"
                 "f7cb1c942d657c41d436c7a1b6e29f65f3e900dbb9aff4064dc4ab2f843acda8");
    const struct doc_span message = { (const uint8_t *)"sample", 6 };
    struct doc_public_key key;

    (void)state;
    assert_int_equal(doc_curve_public_key(DOC_CURVE_P256, secret.data, &key), DOC_OK);
    assert_int_equal(doc_curve_verify(&key, &message, 1, signature.data), DOC_OK);
    memset(signature.data, 0, DOC_SIGNATURE_LEN);
    assert_int_equal(doc_curve_verify(&key, &message, 1, signature.data), DOC_FORGED);
}

static void check_signing(enum doc_curve curve)
{
    const uint8_t *text = (const uint8_t *)"message";
    const struct doc_span parts[] = { { text, 3 }, { text + 3, 4 } };
    uint8_t secret[DOC_CURVE_LEN];
    uint8_t signature[DOC_SIGNATURE_LEN];
    uint64_t seed = 2;
    struct doc_public_key key = random_key(curve, &seed, secret);

    assert_int_equal(doc_curve_sign(curve, secret, parts, 2, signature), DOC_OK);
    assert_int_equal(doc_curve_verify(&key, &(struct doc_span){ text, 7 }, 1, signature), DOC_OK);
    assert_int_equal(doc_curve_verify(&key, parts, 1, signature), DOC_FORGED);
}

static void ecdsa_signs(void **state)
{
    (void)state;
    check_signing(DOC_CURVE_P256);
}

static void eddsa_signs(void **state)
{
    (void)state;
    check_signing(DOC_CURVE_ED25519);
}

static void new_credentials_read_back(void **state)
{
    uint8_t ccs[DOC_CREDENTIAL_MAX];
    struct doc_writer w = { ccs, sizeof ccs, 0, false };
    uint8_t secret[DOC_CURVE_LEN];
    uint64_t seed = 3;
    struct doc_public_key key = random_key(DOC_CURVE_P256, &seed, secret);
    struct doc_credential credential;

    (void)state;
    doc_credential_put_for_agreement(&w, &key, (struct doc_span){ (const uint8_t *)"id", 2 });
    for (size_t len = 0; len < w.len; len++)
        assert_int_equal(doc_credential_read(&credential, (struct doc_span){ ccs, len }),
                         DOC_MALFORMED);
    assert_int_equal(doc_credential_read(&credential, (struct doc_span){ ccs, w.len }), DOC_OK);
    assert_bytes(credential.kid.bytes, credential.kid.len, from_hex("6964"));
    assert_int_equal(doc_credential_check_secret(&credential, secret), DOC_OK);
    secret[0] ^= 1;
    assert_int_equal(doc_credential_check_secret(&credential, secret), DOC_MISMATCH);
}

#define POINT "215820" BASE_X "225820" BASE_Y

static void credentials_are_checked(void **state)
{
    static const struct {
        const char *ccs;
        enum doc_status want;
    } cases[] = {
        { "a2 6178 c1 82 a1 0801 f6 08 a1 01 a4 0102 2001" POINT, DOC_OK },
        { "a1 08 a1 01 a4 0102 2001" POINT "00", DOC_MALFORMED },
        { "a1 08 a1 03 4100", DOC_MALFORMED },
        { "a1 08 baffffffff", DOC_MALFORMED },
        { "a1 08 a1 01 a4 0102 2002" POINT, DOC_UNSUPPORTED },
        { "a1 08 a1 01 a3 0102 2001 215820" BASE_X, DOC_UNSUPPORTED },
        { "a1 08 a1 01 a3 0101 2006 21581f" ZEROS, DOC_UNSUPPORTED },
        { "a1 08 a1 01 a5 0102 02581f" ZEROS "2001" POINT, DOC_NO_SPACE },
        { POINT POINT POINT POINT, DOC_NO_SPACE },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes ccs = from_hex(cases[i].ccs);
        struct doc_credential credential;

        if (doc_credential_read(&credential, (struct doc_span){ ccs.data, ccs.len }) !=
            cases[i].want)
            fail_msg("%s", cases[i].ccs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hkdf_matches_its_vector),
        cmocka_unit_test(secrets_must_be_below_the_order),
        cmocka_unit_test(both_ends_agree_from_x_alone),
        cmocka_unit_test(points_off_the_curve_are_refused),
        cmocka_unit_test(ecdsa_verifies_a_foreign_signature),
        cmocka_unit_test(ecdsa_signs),
        cmocka_unit_test(eddsa_signs),
        cmocka_unit_test(new_credentials_read_back),
        cmocka_unit_test(credentials_are_checked),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
