/* Creates a few secret files in one folder: all of them, whole, or none. It never overwrites. */
#ifndef DOCD_DOCCTL_NEW_FILES_H
#define DOCD_DOCCTL_NEW_FILES_H

#include <limits.h>

#include "daemon/base/base.h"

struct new_file {
    char path[PATH_MAX];
    char text[4096];
    char temporary[PATH_MAX]; /* starts empty */
};

bool new_files_create(struct new_file *files, size_t count, const char *folder,
                      struct error *error);

#endif
