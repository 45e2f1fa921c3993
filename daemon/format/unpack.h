/*
 * Resolves the references of a dns+cbor message: its name compression and, with packed=1, the
 * shared items and arguments of Packed CBOR (draft-ietf-cbor-packed).
 */
#ifndef DOCD_FORMAT_UNPACK_H
#define DOCD_FORMAT_UNPACK_H

#include "daemon/base/base.h"
#include "daemon/format/cbor_item.h"

/* A message that needs more than any of these is refused. */
enum {
    UNPACK_DEPTH_MAX = 32,      /* arrays, tags and references within each other */
    UNPACK_ITEMS_MAX = 65536,   /* items made or references followed */
    UNPACK_JOINED_MAX = 131072, /* bytes of strings made by concatenation */
};

/* One item, flattened: an array is ITEM_ARRAY, its members and ITEM_END. The only tag is OPT's. */
struct unpacked {
    struct item *items;
    size_t count;
    uint8_t *joined;
};

/* Strings may point into cbor. Call unpacked_fini whatever the result. */
bool unpack(const uint8_t *cbor, size_t len, bool packed, struct unpacked *out,
            struct error *error);
void unpacked_fini(struct unpacked *unpacked);

#endif
