/* A text file that others edit while we run. */
#ifndef DOCD_RESOLVE_LOCAL_FILE_H
#define DOCD_RESOLVE_LOCAL_FILE_H

#include "daemon/base/base.h"

struct local_file;

struct local_file_kind {
    size_t len_max;
    /* Perhaps on another thread. Takes over `text`, which is to be freed. NULL if out of memory. */
    void *(*parse)(const char *path, char *text, size_t len);
    /* On the loop. Takes over what `parse` gave. */
    void (*take)(void *user, void *parsed);
};

/*
 * Calls `take` now, and from the loop whenever the path has new content: written, replaced,
 * removed, created, mounted over, or led elsewhere by a symbolic link. A missing file is empty.
 * One that cannot be read is logged and not passed on. NULL when out of memory or descriptors.
 */
struct local_file *local_file_new(const char *path, const struct local_file_kind *kind, void *user);
/* Safe on NULL. It may call `take` a last time; do not call it from there. */
void local_file_free(struct local_file *file);

const char *local_file_path(const struct local_file *file);
/* Looks for a change that was not noticed. A small file is in force when this returns. */
void local_file_refresh(struct local_file *file);

#endif
