/* Writes CBOR arrays whose length is not known ahead, and names with dns+cbor's compression. */
#ifndef DOCD_FORMAT_PACK_H
#define DOCD_FORMAT_PACK_H

#include "daemon/format/cbor_item.h"

/*
 * Names past either bound are still written, but later ones do not refer to them. Each label of a
 * message is compared with every suffix, so there are few.
 */
enum { PACK_SUFFIXES_MAX = 128, PACK_NAME_BYTES_MAX = 8192 };

struct pack_names {
    struct {
        uint16_t pos, len;
    } suffixes[PACK_SUFFIXES_MAX];
    uint8_t bytes[PACK_NAME_BYTES_MAX];
};

/* Copy a packer before trying something, and copy it back to undo that. */
struct packer {
    struct doc_writer out;
    struct pack_names *names;
    size_t suffix_count, name_bytes;
    bool names_full;
    uint32_t members; /* of the open array */
    size_t steps;     /* no fewer than unpacking takes */
};

struct pack_array {
    size_t pos;
    uint32_t outer_members;
};

struct pack_array pack_open(struct packer *p);
void pack_close(struct packer *p, struct pack_array array);

void pack_uint(struct packer *p, uint32_t value);
void pack_bool(struct packer *p, bool value);
void pack_bytes(struct packer *p, const uint8_t *bytes, size_t len);
/* Starts a byte string, whose content the caller writes to p->out. */
void pack_bytes_head(struct packer *p, size_t len);
void pack_tag(struct packer *p, uint32_t tag);

/*
 * Only ASCII labels are written as text. Other bytes may be no UTF-8, and where they are, the draft
 * lets a reader take them for a U-label and turn them into another name.
 */
bool pack_name_is_text(const uint8_t *name);
/* Fails p->out if the name is not text. */
void pack_name(struct packer *p, const uint8_t *name);

#endif
