/* The halves of HKDF-SHA-256 (RFC 5869), for long outputs and for `info` that comes in parts. */
#ifndef DOC_COSE_KDF_H
#define DOC_COSE_KDF_H

#include <stdbool.h>

#include "src/port/curve.h"

enum { DOC_KDF_INFO_PARTS_MAX = 5 };

/* The salt is not empty. prk takes DOC_HASH_LEN bytes. */
enum doc_status doc_kdf_extract(struct doc_span salt, struct doc_span secret, uint8_t *prk);
/* out must not overlap the inputs. */
enum doc_status doc_kdf_expand(const uint8_t *prk, const struct doc_span *info, size_t count,
                               uint8_t *out, size_t len);

/* Takes the same time wherever the two differ. */
bool doc_secrets_equal(const uint8_t *a, const uint8_t *b, size_t len);
void doc_xor(uint8_t *into, const uint8_t *bytes, size_t len);

#endif
