/*
 * EDHOC's transcript and keys (RFC 9528 section 4), the same for both roles. Failure is sticky in
 * e->result: after it these do no more cryptography, and leave their outputs alone.
 */
#ifndef DOC_EDHOC_SCHEDULE_H
#define DOC_EDHOC_SCHEDULE_H

#include "src/edhoc/edhoc.h"

enum { DOC_EDHOC_MAC_LEN = 8 };

enum doc_edhoc_label {
    DOC_EDHOC_KEYSTREAM_2 = 0,
    DOC_EDHOC_SALT_3E2M = 1,
    DOC_EDHOC_MAC_2 = 2,
    DOC_EDHOC_KEY_3 = 3, /* each IV follows its key */
    DOC_EDHOC_SALT_4E3M = 5,
    DOC_EDHOC_MAC_3 = 6,
    DOC_EDHOC_PRK_OUT = 7,
    DOC_EDHOC_KEY_4 = 8,
    DOC_EDHOC_PRK_EXPORTER = 10,
};

/* For message_3 or message_4. */
struct doc_edhoc_cipher {
    uint8_t key[DOC_AEAD_KEY_LEN], nonce[DOC_AEAD_NONCE_LEN];
};

/* Records the first failure. Returns whether all is still well. */
bool doc_edhoc_require(struct doc_edhoc *e, bool condition, enum doc_edhoc_result otherwise);

/* Keeps `random` as the ephemeral secret. */
void doc_edhoc_make_ephemeral(struct doc_edhoc *e, const uint8_t *random, uint8_t *public_x);

/* The transcript: H(message_1); then TH_2, with PRK_2e; then TH_3 and TH_4. */
void doc_edhoc_hash_first(struct doc_edhoc *e, struct doc_span message);
void doc_edhoc_mix_ephemerals(struct doc_edhoc *e, const uint8_t *responder_x);
void doc_edhoc_hash_next(struct doc_edhoc *e, struct doc_span plaintext,
                         const struct doc_credential *credential);

/* Moves the PRK on, to PRK_3e2m or PRK_4e3m, by a static key of one end or the other. */
void doc_edhoc_mix_static(struct doc_edhoc *e, enum doc_edhoc_label salt, const uint8_t *secret,
                          const uint8_t *peer_x);

/* From the present PRK, with the transcript as context. */
void doc_edhoc_derive(struct doc_edhoc *e, enum doc_edhoc_label label, uint8_t *out, size_t len);
/* MAC_2 with the responder's connection ID, MAC_3 with NULL. */
void doc_edhoc_mac(struct doc_edhoc *e, const struct doc_oscore_field *responder_id,
                   const struct doc_credential *credential, struct doc_span ead, uint8_t *mac);

void doc_edhoc_derive_cipher(struct doc_edhoc *e, enum doc_edhoc_label key,
                             struct doc_edhoc_cipher *cipher);
/* Encrypts or decrypts in place, with the tag after the text, and wipes the cipher. */
void doc_edhoc_crypt(struct doc_edhoc *e, struct doc_edhoc_cipher *cipher, bool seal, uint8_t *text,
                     size_t len);

void doc_edhoc_derive_oscore(struct doc_edhoc *e, struct doc_oscore_context *context);

#endif
