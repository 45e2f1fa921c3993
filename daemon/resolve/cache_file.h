/* The cache as the bytes of a file. docd.conf(5) has the format. */
#ifndef DOCD_RESOLVE_CACHE_FILE_H
#define DOCD_RESOLVE_CACHE_FILE_H

#include "daemon/resolve/routes.h"

enum {
    CACHE_FILE_MEMORY_MAX = 4 << 20, /* of a larger cache, what was used last is saved */
    CACHE_FILE_MAX = 3 * CACHE_FILE_MEMORY_MAX,
    CACHE_FILE_ID_LEN = 16,
};

/* When a file is written or read, and with which upstreams. */
struct cache_file_context {
    uint8_t boot_id[CACHE_FILE_ID_LEN];
    uint64_t uptime_ms, date_s;
    uint8_t server_count;
    uint8_t server_ids[8 * sizeof(server_set)][CACHE_FILE_ID_LEN];
};

/* Valid during the callback only. */
struct saved_answer {
    struct cache_key key;
    struct cache_item item; /* without its origin */
    uint64_t stored_ms;     /* as in struct cache_entry */
    server_set servers;     /* those of today that are the one which gave it */
};

/* From malloc; NULL when out of memory. */
uint8_t *cache_file_write(const struct cache *cache, const struct cache_file_context *now,
                          size_t *len);
/* Visits the least recently used first, and none if the checksum is wrong. */
bool cache_file_read(const uint8_t *bytes, size_t len, const struct cache_file_context *now,
                     void (*visit)(void *user, struct saved_answer *answer), void *user,
                     struct error *error);

#endif
