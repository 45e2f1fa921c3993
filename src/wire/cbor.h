/* The heads of definite-length CBOR items (RFC 8949 section 3), up to 32 bits. */
#ifndef DOC_WIRE_CBOR_H
#define DOC_WIRE_CBOR_H

#include "src/wire/wire.h"

enum doc_cbor_major {
    DOC_CBOR_UINT,
    DOC_CBOR_NEGATIVE,
    DOC_CBOR_BYTES,
    DOC_CBOR_TEXT,
    DOC_CBOR_ARRAY,
    DOC_CBOR_MAP,
    DOC_CBOR_TAG,
    DOC_CBOR_SIMPLE,
};

enum { DOC_CBOR_FALSE = 20, DOC_CBOR_TRUE, DOC_CBOR_NULL };

void doc_cbor_put_head(struct doc_writer *w, enum doc_cbor_major major, uint32_t value);
void doc_cbor_put_string(struct doc_writer *w, enum doc_cbor_major major, const void *bytes,
                         size_t len);
/* Fails the reader on 64-bit and indefinite-length heads. */
enum doc_cbor_major doc_cbor_read_head(struct doc_reader *r, uint32_t *value);

#endif
