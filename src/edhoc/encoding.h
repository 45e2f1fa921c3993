/* EDHOC's use of CBOR, which must be in its shortest form. Bad input fails the reader. */
#ifndef DOC_EDHOC_ENCODING_H
#define DOC_EDHOC_ENCODING_H

#include "src/edhoc/edhoc.h"
#include "src/wire/cbor.h"

/* The type of the next item; DOC_CBOR_SIMPLE at the end. */
enum doc_cbor_major doc_edhoc_peek(const struct doc_reader *r);
uint32_t doc_edhoc_read_head(struct doc_reader *r, enum doc_cbor_major major);
/* A negative number reads as UINT32_MAX: none of them is a method or suite that we know. */
uint32_t doc_edhoc_read_int(struct doc_reader *r);
struct doc_span doc_edhoc_read_string(struct doc_reader *r, enum doc_cbor_major major);

/* Connection IDs and key IDs, of which some one-byte values go as integers (section 3.3.2). */
void doc_edhoc_put_id(struct doc_writer *w, const uint8_t *id, size_t len);
struct doc_span doc_edhoc_read_id(struct doc_reader *r);
void doc_edhoc_read_connection_id(struct doc_reader *r, struct doc_oscore_field *id);

/* Reads EAD items to the end, and gives the verdict on all that the reader has seen. */
enum doc_edhoc_result doc_edhoc_read_ead(struct doc_reader *r);

#endif
