/* Paths and folders. */
#ifndef DOCD_SYSTEM_FILES_H
#define DOCD_SYSTEM_FILES_H

#include "daemon/base/base.h"

/* These return NULL when out of memory. `name` is taken as it is if it is absolute. */
char *path_join(const char *folder, const char *name);
char *path_folder(const char *path);

/* Makes a folder and its missing parents, durably, with mode 0755. Sets errno on failure. */
bool folder_make(const char *path);

/* Visits what is in a folder in byte order, without hidden files, until `visit` fails. */
bool folder_each(const char *folder,
                 bool (*visit)(void *user, const char *path, struct error *error), void *user,
                 struct error *error);

bool path_is_folder(const char *path);
/* Whether both are spelt alike, or lead to one file. */
bool path_is_same(const char *a, const char *b);
/* Whether it is that folder or lies below it. Both must exist. */
bool path_is_under(const char *path, const char *folder);
/* Whether it is, or would be made, on tmpfs or ramfs, and so is lost at a reboot. */
bool path_is_in_memory(const char *path);

#endif
