/* Public keys as EDHOC and Group OSCORE know them: CWT Claims Sets with a COSE_Key (RFC 8747). */
#ifndef DOC_COSE_CREDENTIAL_H
#define DOC_COSE_CREDENTIAL_H

#include "src/port/curve.h"
#include "src/wire/wire.h"

enum { DOC_CREDENTIAL_MAX = 256, DOC_CREDENTIAL_KID_MAX = 16 };

/* Both ends must hold the same bytes, not just the same key: the protocols authenticate them. */
struct doc_credential {
    struct doc_span ccs;
    struct doc_span kid; /* within ccs; bytes is NULL if there is none */
    struct doc_public_key key;
};

/*
 * Borrows ccs for as long as the credential is used. DOC_UNSUPPORTED for a key that is neither
 * Ed25519 nor P-256 with both coordinates; DOC_NO_SPACE past either bound above.
 */
enum doc_status doc_credential_read(struct doc_credential *credential, struct doc_span ccs);

/* DOC_MISMATCH unless the secret belongs to the credential. Check this when loading a key. */
enum doc_status doc_credential_check_secret(const struct doc_credential *credential,
                                            const uint8_t *secret);

/* New credentials: for EDHOC, on P-256, and for the server of a group, on either curve. */
void doc_credential_put_for_agreement(struct doc_writer *w, const struct doc_public_key *key,
                                      struct doc_span kid);
void doc_credential_put_for_signing(struct doc_writer *w, const struct doc_public_key *key);

/* The COSE number of the curve's signature algorithm. */
void doc_credential_put_algorithm(struct doc_writer *w, enum doc_curve curve);

#endif
