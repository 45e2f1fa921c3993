/* Writes key files as a batch: each one whole, and all of the new ones or none. */
#ifndef DOCD_DOCCTL_NEW_FILES_H
#define DOCD_DOCCTL_NEW_FILES_H

#include <signal.h>

#include "daemon/system/user.h"

struct file_access {
    mode_t mode;
    uid_t uid; /* these two may be -1, to stay as created */
    gid_t gid;
};

/* Only we can read it; or docd's user too, unless that is NULL. */
struct file_access access_for(const struct user *reader);

struct new_files {
    struct new_file *items;
    size_t count;
    sigset_t signals_before;
};

/* Signals wait until new_files_end, so that no half-made batch stays behind. */
void new_files_begin(struct new_files *files);
/* The file must not exist. */
bool new_files_add(struct new_files *files, const char *path, const char *text,
                   struct file_access access, struct error *error);
/* The file must exist, and keeps its owner and mode. */
bool new_files_replace(struct new_files *files, const char *path, const char *text,
                       struct error *error);
/* Makes the files appear, durably, if `ok` is set; otherwise it drops them and returns false. */
bool new_files_end(struct new_files *files, bool ok, struct error *error);

/* Makes a change of names in the folder of this file durable. */
void sync_folder_of(const char *path);

#endif
