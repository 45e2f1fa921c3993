#include "docctl/new_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The files after these are flushed together, with their whole file system. */
enum { SINGLE_SYNCS_MAX = 8, FOLDERS_REMEMBERED = 4 };

struct new_file {
    char *path, *temporary; /* one allocation */
    bool replaces;
};

struct file_access access_for(const struct user *reader)
{
    if (!reader || reader->uid == 0 || reader->uid == geteuid())
        return (struct file_access){ 0600, (uid_t)-1, (gid_t)-1 };
    return (struct file_access){ 0640, (uid_t)-1, reader->gid };
}

static bool fail_on(const char *path, struct error *error)
{
    if (errno == EEXIST)
        return fail(error, "%s exists, and a key is never overwritten; choose another name", path);
    return fail(error, "cannot write %s: %s", path, strerror(errno));
}

/* With its slash; 0 for a bare name. */
static int folder_len(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? (int)(slash - path) + 1 : 0;
}

static bool flush_folder_of(const char *path, int (*flush)(int fd))
{
    char folder[PATH_MAX];

    text_format(folder, sizeof folder, "%.*s.", folder_len(path), path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = fd >= 0 && flush(fd) == 0;

    if (fd >= 0)
        close(fd);
    return ok;
}

void sync_folder_of(const char *path)
{
    (void)flush_folder_of(path, fsync);
}

/* Returns a file whose folder could not be flushed, or NULL. */
static const char *flush_folders(const struct new_files *files, int (*flush)(int fd))
{
    const char *recent[FOLDERS_REMEMBERED] = { 0 }, *failed = NULL;
    size_t flushed = 0;

    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->items[i].path;
        int len = folder_len(path);
        bool is_done = false;

        for (size_t k = 0; k < COUNT_OF(recent) && recent[k]; k++)
            is_done |= folder_len(recent[k]) == len && memcmp(recent[k], path, (size_t)len) == 0;
        if (is_done)
            continue;
        recent[flushed++ % COUNT_OF(recent)] = path;
        if (!flush_folder_of(path, flush))
            failed = path;
    }
    return failed;
}

void new_files_begin(struct new_files *files)
{
    sigset_t all;

    *files = (struct new_files){ 0 };
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &files->signals_before);
}

/* The temporary name is hidden, so a daemon that reads the folder passes over it. */
static struct new_file *append(struct new_files *files, const char *path)
{
    struct new_file *items = files->items;

    if (!(files->count & (files->count - 1)))
        items = reallocarray(items, files->count ? 2 * files->count : 1, sizeof *items);
    if (!items)
        return NULL;
    files->items = items;
    struct new_file *file = &items[files->count];

    if (asprintf(&file->path, "%s%c%.*s.docctl-XXXXXX", path, '\0', folder_len(path), path) < 0)
        return NULL;
    file->temporary = file->path + strlen(path) + 1;
    file->replaces = false;
    files->count++;
    return file;
}

/* A sandbox may forbid the call even where it would change nothing. */
static bool set_owner(int fd, struct file_access access)
{
    struct stat now;

    return access.gid == (gid_t)-1 ||
           (fstat(fd, &now) == 0 && now.st_uid == access.uid && now.st_gid == access.gid) ||
           fchown(fd, access.uid, access.gid) == 0;
}

bool new_files_add(struct new_files *files, const char *path, const char *text,
                   struct file_access access, struct error *error)
{
    struct new_file *file = append(files, path);
    size_t len = strlen(text);

    if (!file)
        return fail(error, "out of memory");
    int fd = mkostemp(file->temporary, O_CLOEXEC);
    if (fd < 0) {
        file->temporary[0] = '\0';
        return fail_on(path, error);
    }
    bool ok = set_owner(fd, access) ||
              fail(error, "cannot give %s to group %u: %s", path, access.gid, strerror(errno));

    (void)fchmod(fd, access.mode); /* whatever the umask; FAT has no modes */
    errno = ENOSPC;                /* for a short write */
    ok = ok && ((write(fd, text, len) == (ssize_t)len &&
                 (files->count > SINGLE_SYNCS_MAX || fsync(fd) == 0)) ||
                fail_on(path, error));
    close(fd);
    return ok;
}

bool new_files_replace(struct new_files *files, const char *path, const char *text,
                       struct error *error)
{
    char real[PATH_MAX];
    struct stat old;

    if (!realpath(path, real) || stat(real, &old) != 0)
        return fail_on(path, error);
    if (!new_files_add(files, real, text,
                       (struct file_access){ old.st_mode & 0777, old.st_uid, old.st_gid }, error))
        return false;
    files->items[files->count - 1].replaces = true;
    return true;
}

/* FAT has no links, and NFS no RENAME_NOREPLACE. */
static bool publish(struct new_file *file, struct error *error)
{
    unsigned flags = file->replaces ? 0 : RENAME_NOREPLACE;

    if (renameat2(AT_FDCWD, file->temporary, AT_FDCWD, file->path, flags) == 0) {
        file->temporary[0] = '\0';
        return true;
    }
    return (flags && errno != EEXIST && link(file->temporary, file->path) == 0) ||
           fail_on(file->path, error);
}

bool new_files_end(struct new_files *files, bool ok, struct error *error)
{
    const char *failed =
        ok && files->count > SINGLE_SYNCS_MAX ? flush_folders(files, syncfs) : NULL;
    size_t published = 0;

    if (failed)
        ok = fail_on(failed, error);
    while (ok && published < files->count && (ok = publish(&files->items[published], error)))
        published++;
    for (size_t i = 0; i < files->count; i++) {
        const struct new_file *file = &files->items[i];

        if (file->temporary[0])
            unlink(file->temporary);
        if (!ok && i < published && !file->replaces)
            unlink(file->path);
    }
    (void)flush_folders(files, fsync);
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].path);
    free(files->items);
    sigprocmask(SIG_SETMASK, &files->signals_before, NULL);
    return ok;
}
