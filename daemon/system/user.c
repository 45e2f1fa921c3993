#include "daemon/system/user.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/system/files.h"

bool user_find(struct user *user, const char *name, struct error *error)
{
    const struct passwd *entry = getpwnam(name);

    if (!entry && strlen(name) < 10 && name[strspn(name, "0123456789")] == '\0')
        entry = getpwuid((uid_t)strtoul(name, NULL, 10));
    if (!entry)
        return fail(error, "there is no user \"%s\"", name);
    user->uid = entry->pw_uid;
    user->gid = entry->pw_gid;
    text_format(user->name, sizeof user->name, "%s", entry->pw_name);

    int count = COUNT_OF(user->groups);
    bool fits = getgrouplist(user->name, user->gid, user->groups, &count) >= 0;

    user->group_count = fits ? (size_t)count : 0;
    return true;
}

void user_get_own(struct user *user)
{
    *user = (struct user){ .uid = geteuid(), .gid = getegid() };
    int count = getgroups(COUNT_OF(user->groups), user->groups);

    user->group_count = count > 0 ? (size_t)count : 0;
}

static bool is_dot_entry(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
}

static bool holds_foreign_files(DIR *folder, uid_t uid, const char *own_files)
{
    struct stat status;

    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (is_dot_entry(entry))
            continue;
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            return true;
        bool is_own = S_ISREG(status.st_mode) && fnmatch(own_files, entry->d_name, 0) == 0;
        if (!is_own && !S_ISSOCK(status.st_mode) && status.st_uid != uid)
            return true;
    }
    return false;
}

/* The files go first, while the user cannot yet put anything in their place. */
static bool hand_over(const struct user *user, DIR *folder, mode_t mode, const char *own_files)
{
    int fd = dirfd(folder);
    struct stat status;

    if (fstat(fd, &status) != 0)
        return false;
    if (status.st_uid != 0 || (status.st_mode & S_IWOTH) ||
        holds_foreign_files(folder, user->uid, own_files))
        return true;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!is_dot_entry(entry) &&
            fchownat(fd, entry->d_name, user->uid, user->gid, AT_SYMLINK_NOFOLLOW) != 0)
            return false;
    return fchmod(fd, mode) == 0 && fchown(fd, user->uid, user->gid) == 0;
}

bool user_take_folder(const struct user *user, const char *path, mode_t mode, const char *own_files,
                      struct error *error)
{
    if (!folder_make(path))
        return fail(error, "cannot make %s: %s", path, strerror(errno));
    if (geteuid() != 0 || user->uid == 0)
        return true;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno == ENOTDIR) /* a link is not followed: the user might have made it */
        return true;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    bool ok = (folder && hand_over(user, folder, mode, own_files)) ||
              fail(error, "cannot give %s to %s: %s", path, user->name, strerror(errno));

    if (folder)
        closedir(folder);
    else if (fd >= 0)
        close(fd);
    return ok;
}

bool user_become(const struct user *user, struct error *error)
{
    if (geteuid() == user->uid)
        return true;
    if (initgroups(user->name, user->gid) != 0 || setresgid(user->gid, user->gid, user->gid) != 0 ||
        setresuid(user->uid, user->uid, user->uid) != 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) != 0)
        return fail(error, "cannot become User=%s: %s", user->name, strerror(errno));
    return true;
}

static struct user before_assuming;

bool user_assume(const struct user *user)
{
    user_get_own(&before_assuming);
    if (geteuid() != 0 || user->uid == 0 || setgroups(user->group_count, user->groups) != 0)
        return false;
    if (setegid(user->gid) == 0 && seteuid(user->uid) == 0)
        return true;
    user_resume();
    return false;
}

void user_resume(void)
{
    if (seteuid(0) != 0 || setegid(before_assuming.gid) != 0 ||
        setgroups(before_assuming.group_count, before_assuming.groups) != 0)
        abort();
}
