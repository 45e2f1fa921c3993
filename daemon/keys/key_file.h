/* What the kinds of key file share: folders, hex, and arrays of secrets. */
#ifndef DOCD_KEYS_KEY_FILE_H
#define DOCD_KEYS_KEY_FILE_H

#include "daemon/base/text_file.h"
#include "src/oscore/oscore.h"

enum { KEYS_MAX = 1 << 20 };

struct key_kind {
    const char *name;   /* "OSCORE" */
    const char *suffix; /* ".oscore" */
    /* Whether a line shows a file of any other name to be of this kind. */
    bool (*recognise)(char *line);
    bool (*read)(void *keys, struct text_file *file, struct error *error);
};

/* Reads a file, or those files of a folder that are of this kind and for this end. */
bool key_files_load(const struct key_kind *kind, void *keys, bool for_upstream, const char *path,
                    struct error *error);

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

/* Returns the array with room for one more, wiping it if it moves. NULL leaves it as it was. */
void *key_array_grow(void *items, size_t count, size_t item_size, struct error *error);
/* Sorts, and returns an item that equals the one after it, or NULL. */
const void *key_array_sort(void *items, size_t count, size_t item_size,
                           int (*compare)(const void *, const void *));
void key_array_free(void *items, size_t count, size_t item_size);

#endif
