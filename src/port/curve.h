/*
 * What EDHOC and Group OSCORE need from a crypto back end, beyond crypto.h. OpenSSL and PSA have
 * it; the built-in back end does not.
 */
#ifndef DOC_PORT_CURVE_H
#define DOC_PORT_CURVE_H

#include "src/port/crypto.h"

enum { DOC_HASH_LEN = 32, DOC_CURVE_LEN = 32, DOC_SIGNATURE_LEN = 64 };

/* By their COSE numbers. PSA answers DOC_UNSUPPORTED for Ed25519, which Mbed TLS lacks. */
enum doc_curve { DOC_CURVE_P256 = 1, DOC_CURVE_ED25519 = 6 };

/* Borrowed bytes. A list of spans stands for their concatenation. */
struct doc_span {
    const uint8_t *bytes;
    size_t len;
};

struct doc_public_key {
    enum doc_curve curve;
    uint8_t x[DOC_CURVE_LEN], y[DOC_CURVE_LEN]; /* y is zero for Ed25519 */
};

/* Zeroes memory in a way that no compiler leaves out. */
void doc_crypto_wipe(void *secret, size_t len);

/* SHA-256 and HMAC-SHA-256. out may be one of the inputs. The key is not empty. */
enum doc_status doc_crypto_hash(const struct doc_span *parts, size_t count, uint8_t *out);
enum doc_status doc_crypto_hmac(struct doc_span key, const struct doc_span *parts, size_t count,
                                uint8_t *out);

/*
 * A secret key is DOC_CURVE_LEN random bytes. For P-256, one choice in 2^32 is out of range: that
 * gives DOC_INVALID, and the caller draws again.
 */
enum doc_status doc_curve_public_key(enum doc_curve curve, const uint8_t *secret,
                                     struct doc_public_key *out);

/* ECDH on P-256, by x-coordinates alone. DOC_MALFORMED if no point of the curve has peer_x. */
enum doc_status doc_curve_agree(const uint8_t *secret, const uint8_t *peer_x, uint8_t *shared_x);

/* EdDSA, or ECDSA with SHA-256 as r and s. The back end picks ECDSA's nonce. */
enum doc_status doc_curve_sign(enum doc_curve curve, const uint8_t *secret,
                               const struct doc_span *parts, size_t count, uint8_t *signature);
/* DOC_FORGED if the signature is wrong. */
enum doc_status doc_curve_verify(const struct doc_public_key *key, const struct doc_span *parts,
                                 size_t count, const uint8_t *signature);

#endif
