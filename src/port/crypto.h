/* What the core needs from a crypto back end. One back end is chosen at link time. */
#ifndef DOC_PORT_CRYPTO_H
#define DOC_PORT_CRYPTO_H

#include <doc/status.h>
#include <stddef.h>
#include <stdint.h>

/* AES-CCM-16-64-128, COSE algorithm 10. */
enum { DOC_AEAD_KEY_LEN = 16, DOC_AEAD_NONCE_LEN = 13, DOC_AEAD_TAG_LEN = 8 };

/* Encrypts len bytes in place and puts the tag after them. */
enum doc_status doc_crypto_seal(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len);

/* Decrypts len bytes in place; the tag follows them. After DOC_FORGED the text is garbage. */
enum doc_status doc_crypto_open(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len);

/* HKDF-SHA-256 (RFC 5869) for at most 32 bytes of output. The salt may be empty. */
enum doc_status doc_crypto_hkdf(const uint8_t *salt, size_t salt_len, const uint8_t *secret,
                                size_t secret_len, const uint8_t *info, size_t info_len,
                                uint8_t *out, size_t out_len);

#endif
