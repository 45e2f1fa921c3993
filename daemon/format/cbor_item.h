/* One CBOR head at a time, through libcbor's streaming interface, which allocates nothing. */
#ifndef DOCD_FORMAT_CBOR_ITEM_H
#define DOCD_FORMAT_CBOR_ITEM_H

#include "src/wire/wire.h"

enum item_kind {
    ITEM_INVALID, /* cut short, malformed, or of no use in dns+cbor: maps, floats, 64-bit numbers */
    ITEM_UINT,
    ITEM_NEGATIVE, /* -1 - value */
    ITEM_BYTES,
    ITEM_TEXT,
    ITEM_ARRAY,
    ITEM_TAG,
    ITEM_BOOL,
    ITEM_SIMPLE, /* below ITEM_SIMPLE_COUNT */
    ITEM_END,    /* closes an array once unpacked; never on the wire */
};

enum { ITEM_SIMPLE_COUNT = 16, ITEM_TAG_REFERENCE = 6, ITEM_TAG_OPT = 141 };

struct item {
    const uint8_t *bytes; /* of a string */
    uint32_t value;       /* or length */
    uint8_t kind;
    bool repeated; /* a label that name compression copied from an earlier name */
};

/* A string is read with its content, which stays in the reader's buffer. */
struct item item_read(struct doc_reader *r);
/* Skips an item with all that it contains. */
bool item_skip(struct doc_reader *r);
void item_write_head(struct doc_writer *w, enum item_kind kind, uint32_t value);

#endif
