/* SaveCache=: keeps the cache in the state directory, with few writes, since that may be flash. */
#ifndef DOCD_RESOLVE_SAVED_CACHE_H
#define DOCD_RESOLVE_SAVED_CACHE_H

#include "daemon/base/job.h"

#define SAVED_CACHE_NAME "saved-cache"

struct resolver;

/* A zeroed one does nothing until it is started. */
struct saved_cache {
    struct resolver *resolver;
    bool is_on;
    bool has_changes; /* since the last write began */
    bool must_erase;  /* the write under way has answers that must not stay */
    uint64_t gap_ms;  /* from the next new answer to its write */
    struct timer timer;

    /* The write under way, if `bytes` is set. */
    struct job job;
    struct config *config; /* for its state directory */
    uint8_t *bytes;
    size_t len;
    int failure; /* an errno */
};

/* Loads the file, if the setting is on. False only when out of memory. */
bool saved_cache_start(struct saved_cache *saved, struct resolver *resolver);
/* Follows the setting after a reload. Once it is off, the file goes. */
void saved_cache_reconfigure(struct saved_cache *saved);
/* Blocks until the last changes are written. */
void saved_cache_fini(struct saved_cache *saved);

/* An answer was stored. One that is not new only has a later time, which can wait for the end. */
void saved_cache_note_answer(struct saved_cache *saved, bool is_new);
/* The cache was flushed. */
void saved_cache_erase(struct saved_cache *saved);

#endif
