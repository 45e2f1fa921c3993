/* SipHash-2-4: a keyed hash for tables that strangers fill, and for short authenticators. */
#ifndef DOC_HASH_SIPHASH_H
#define DOC_HASH_SIPHASH_H

#include <stddef.h>
#include <stdint.h>

enum { DOC_SIPHASH_KEY_LEN = 16 };

uint64_t doc_siphash(const uint8_t *key, const void *data, size_t len);

#endif
