/* Giving up root, for User=, and seeing files as another user does. */
#ifndef DOCD_SYSTEM_USER_H
#define DOCD_SYSTEM_USER_H

#include <sys/types.h>

#include "daemon/base/base.h"

struct user {
    uid_t uid;
    gid_t gid;
    gid_t groups[64];
    size_t group_count;
    char name[256];
};

/* By name or by number. */
bool user_find(struct user *user, const char *name, struct error *error);
/* The user of this process, without a name. */
void user_get_own(struct user *user);

/*
 * Makes a folder if it is missing, and gives it to the user. One that is not root's, or holds more
 * than sockets and files that match the pattern `own_files`, is left alone: a slip such as
 * RuntimeDirectory=/etc/docd must not give anything away.
 */
bool user_take_folder(const struct user *user, const char *path, mode_t mode, const char *own_files,
                      struct error *error);

/* For good, with the user's groups. */
bool user_become(const struct user *user, struct error *error);

/*
 * Has root's process take the user's rights until user_resume. False, with nothing changed, for
 * others, and if the user is root.
 */
bool user_assume(const struct user *user);
void user_resume(void);

#endif
