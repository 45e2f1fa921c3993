/*
 * Finds a second counter for an OSCORE key, which would repeat the first one's nonces. It looks in
 * the directories of the packaged units, and where a mark on a device's key file points. Calls here
 * wait for the disk.
 */
#ifndef DOCD_KEYS_RIVALS_H
#define DOCD_KEYS_RIVALS_H

#include "daemon/keys/state.h"

/* The counter that is about to be used. */
struct own_counter {
    const char *directory; /* StateDirectory= */
    const char *name;      /* as state_name gives it */
    const char *key_path;
    unsigned instance;
    uint64_t next;            /* 0 if it has no record yet */
    bool must_see_everything; /* a directory that we may not search counts as a rival */
};

/* Fails if that directory has a counter for the key that is ahead of ours. */
bool rivals_check_directory(const struct own_counter *own, const char *directory,
                            struct error *error);
/* The same for every directory that can be found, but for those that `excused` lists. */
bool rivals_check(const struct own_counter *own, const char *const *excused, struct error *error);

/* Notes the directory in an extended attribute of the key file, if we may write to that. */
bool rivals_mark_key(const struct own_counter *own);

#endif
