/* A text file that others edit while we run. */
#ifndef DOCD_RESOLVE_LOCAL_FILE_H
#define DOCD_RESOLVE_LOCAL_FILE_H

#include "daemon/base/base.h"

struct local_file;

/* Takes over `text`, which is to be freed. Returns false when out of memory. */
typedef bool local_file_fn(void *user, const char *path, char *text, size_t len);

/*
 * Calls `take` now, and from the loop whenever the path has new content: written, replaced,
 * removed, created, mounted over, or led elsewhere by a symbolic link. A missing file is empty.
 * One that cannot be read is logged and not passed on. NULL when out of memory or descriptors.
 */
struct local_file *local_file_new(const char *path, size_t len_max, local_file_fn *take,
                                  void *user);
/* Safe on NULL. Not from within `take`. */
void local_file_free(struct local_file *file);

#endif
