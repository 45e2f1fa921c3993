#include "daemon/system/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { READ_AHEAD_AFTER_FILES = 256, READ_AHEAD_BYTES = 4096 };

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

struct listing {
    const char *folder;
    struct dirent **entries;
    int count;
};

/* After a reboot, to fetch many small files one by one takes four times as long. */
static void *read_ahead(void *user)
{
    const struct listing *listing = user;
    int folder = open(listing->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        return NULL;
    for (int i = 0; i < listing->count; i++) {
        const struct dirent *entry = listing->entries[i];
        int fd = entry->d_type == DT_REG
                     ? openat(folder, entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                     : -1;

        if (fd < 0)
            continue;
        (void)posix_fadvise(fd, 0, READ_AHEAD_BYTES, POSIX_FADV_WILLNEED);
        close(fd);
    }
    close(folder);
    return NULL;
}

static long blocks_read(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_inblock : 0;
}

bool folder_each(const char *folder,
                 bool (*visit)(void *user, const char *path, struct error *error), void *user,
                 struct error *error)
{
    struct listing listing = { .folder = folder };
    pthread_t reader;
    bool ok = true;

    listing.count = scandir(folder, &listing.entries, is_visible, by_name);
    if (listing.count < 0)
        return fail(error, "%s: %s", folder, strerror(errno));
    long blocks_before = blocks_read();
    bool reads_ahead = false;

    for (int i = 0; ok && i < listing.count; i++) {
        if (!reads_ahead && (i + 1) % READ_AHEAD_AFTER_FILES == 0 && blocks_read() > blocks_before)
            reads_ahead = pthread_create(&reader, NULL, read_ahead, &listing) == 0;
        char *path = path_join(folder, listing.entries[i]->d_name);

        ok = path ? visit(user, path, error) : fail(error, "out of memory");
        free(path);
    }
    if (reads_ahead)
        (void)pthread_join(reader, NULL);
    for (int i = 0; i < listing.count; i++)
        free(listing.entries[i]);
    free(listing.entries);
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
