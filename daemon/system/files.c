#include "daemon/system/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

char *path_join(const char *folder, const char *name)
{
    char *path;

    if (asprintf(&path, "%s/%s", *name == '/' ? "" : folder, name) < 0)
        return NULL;
    /* One spelling for one path, so that paths can be compared. */
    char *out = path;
    for (const char *in = path; *in; in++) {
        if (in[0] == '/' && in[1] == '.' && (in[2] == '/' || !in[2]))
            in++;
        else if (in[0] != '/' || (in[1] != '/' && in[1]))
            *out++ = *in;
    }
    if (out == path)
        *out++ = '/';
    *out = '\0';
    return path;
}

char *path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? strndup(path, slash == path ? 1 : (size_t)(slash - path)) : strdup(".");
}

static bool make_one_folder(const char *path)
{
    char parent[PATH_MAX + 3];

    if (access(path, F_OK) == 0)
        return true;
    if (mkdir(path, 0755) != 0)
        return errno == EEXIST;
    if (chmod(path, 0755) != 0) /* whatever the umask */
        return false;
    text_format(parent, sizeof parent, "%s/..", path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0)
        close(fd);
    return ok;
}

bool folder_make(const char *path)
{
    char part[PATH_MAX];
    size_t len = strlen(path);

    if (len >= sizeof part) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (size_t end = 1; end <= len; end++) {
        if (end < len && path[end] != '/')
            continue;
        text_format(part, sizeof part, "%.*s", (int)end, path);
        if (!make_one_folder(part))
            return false;
    }
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

bool folder_each(const char *folder,
                 bool (*visit)(void *user, const char *path, struct error *error), void *user,
                 struct error *error)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, by_name);
    bool ok = true;

    if (count < 0)
        return fail(error, "%s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        char *path = ok ? path_join(folder, entries[i]->d_name) : NULL;

        ok = ok && (path ? visit(user, path, error) : fail(error, "out of memory"));
        free(path);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

bool path_is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_is_same(const char *a, const char *b)
{
    struct stat left, right;

    return strcmp(a, b) == 0 || (stat(a, &left) == 0 && stat(b, &right) == 0 &&
                                 left.st_dev == right.st_dev && left.st_ino == right.st_ino);
}

bool path_is_under(const char *path, const char *folder)
{
    char inner[PATH_MAX], outer[PATH_MAX];

    if (!realpath(path, inner) || !realpath(folder, outer))
        return false;
    size_t len = strlen(outer);

    return strncmp(inner, outer, len) == 0 && (inner[len] == '/' || inner[len] == '\0');
}

bool path_is_in_memory(const char *path)
{
    char copy[PATH_MAX];
    struct statfs fs;

    text_format(copy, sizeof copy, "%s", path);
    for (char *part = copy; statfs(part, &fs) != 0; part = dirname(part))
        if (errno != ENOENT || strcmp(part, ".") == 0)
            return false;
    return (uint32_t)fs.f_type == TMPFS_MAGIC || (uint32_t)fs.f_type == RAMFS_MAGIC;
}
