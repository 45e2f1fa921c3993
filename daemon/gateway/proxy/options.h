/* Copying a CoAP message with some of its options changed. */
#ifndef DOCD_GATEWAY_PROXY_OPTIONS_H
#define DOCD_GATEWAY_PROXY_OPTIONS_H

#include "src/coap/message.h"

enum { OPTION_EDITS_MAX = 10 };

struct option_edit {
    uint16_t number;
    enum { EDIT_REMOVE, EDIT_UINT, EDIT_BYTES, EDIT_URI } kind;
    uint32_t value;
    const void *bytes;
    size_t len;
};

/* A zeroed one changes nothing. Add edits by rising number; each replaces all such options. */
struct option_edits {
    size_t count;
    struct option_edit items[OPTION_EDITS_MAX];
    bool (*keep)(uint16_t number); /* for the other options; NULL keeps all */
};

void option_edits_remove(struct option_edits *edits, uint16_t number);
void option_edits_set_uint(struct option_edits *edits, uint16_t number, uint32_t value);
/* These two borrow their bytes. The second takes Uri-Path or Uri-Query from a URI's path. */
void option_edits_set(struct option_edits *edits, uint16_t number, const void *bytes, size_t len);
void option_edits_set_from_uri(struct option_edits *edits, uint16_t number, const char *path);

/* Writes m's options and payload under `header`. Returns the length, or 0 if it does not fit. */
size_t option_edits_apply(const struct option_edits *edits, const struct doc_coap_header *header,
                          const struct doc_coap_message *m, uint8_t *out, size_t cap);

#endif
