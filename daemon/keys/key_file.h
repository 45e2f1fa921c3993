/* What the kinds of key file share: their names, lines and hex. */
#ifndef DOCD_KEYS_KEY_FILE_H
#define DOCD_KEYS_KEY_FILE_H

#include "daemon/keys/key_set.h"
#include "src/oscore/oscore.h"

/* Whether a regular file in a folder is of this kind, for this end. It logs near misses. */
bool key_file_is_of(const struct key_kind *kind, bool for_upstream, const char *path);
bool key_file_is_for_other_end(const struct key_kind *kind, bool for_upstream, const char *path);

/* The name in a path such as devices/NAME.gateway.oscore or NAME.psk. It points into the path. */
const char *key_file_device_name(const char *path, size_t *len);

/* The next line that is neither empty nor a comment; NULL at the end. */
char *key_file_next(struct text_file *file);

/* Whether the file will not survive a reboot. */
bool key_file_is_volatile(const char *path);

/* The error never quotes the text. */
bool key_from_hex(const char *text, uint8_t *out, size_t cap, size_t *len, struct error *error);

/* An order for IDs and credentials, as memcmp gives one. It is not for secrets. */
int key_compare(const uint8_t *a, size_t a_len, const uint8_t *b, size_t b_len);
/* From at most DOC_OSCORE_ID_MAX bytes. */
struct doc_oscore_field key_id(const uint8_t *bytes, size_t len);

/* Wipes it first. */
void key_array_free(void *items, size_t count, size_t item_size);

#endif
