/* Giving up root, for User=. */
#ifndef DOCD_SYSTEM_USER_H
#define DOCD_SYSTEM_USER_H

#include <sys/types.h>

#include "daemon/base/base.h"

struct user {
    uid_t uid;
    gid_t gid;
    char name[256];
};

/* By name or by number. */
bool user_find(struct user *user, const char *name, struct error *error);

/*
 * Makes a folder if it is missing, and gives it to the user. One that is not root's, or holds more
 * than sockets and files that match the pattern `own_files`, is left alone: a slip such as
 * RuntimeDirectory=/etc/docd must not give anything away.
 */
bool user_take_folder(const struct user *user, const char *path, mode_t mode, const char *own_files,
                      struct error *error);

/* For good, with the user's groups. */
bool user_become(const struct user *user, struct error *error);

#endif
