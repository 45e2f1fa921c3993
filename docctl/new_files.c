#include "docctl/new_files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_on(const struct new_file *file, struct error *error)
{
    if (errno == EEXIST)
        return fail(error, "%s exists, and a key is never overwritten; choose another name",
                    file->path);
    return fail(error, "cannot write %s: %s", file->path, strerror(errno));
}

/* The name is hidden, so a daemon that reads the folder passes over it. */
static bool write_temporary(struct new_file *file, const char *folder, struct error *error)
{
    size_t len = strlen(file->text);

    text_format(file->temporary, sizeof file->temporary, "%s/.docctl-XXXXXX", folder);
    int fd = mkstemp(file->temporary);
    if (fd < 0) {
        file->temporary[0] = '\0';
        return fail_on(file, error);
    }
    (void)fchmod(fd, 0600); /* whatever the umask; FAT has no modes */
    errno = ENOSPC;         /* for a short write */
    bool written =
        (write(fd, file->text, len) == (ssize_t)len && fsync(fd) == 0) || fail_on(file, error);
    close(fd);
    return written;
}

/* FAT has no links, and NFS no RENAME_NOREPLACE. */
static bool publish(const struct new_file *file, struct error *error)
{
    if (renameat2(AT_FDCWD, file->temporary, AT_FDCWD, file->path, RENAME_NOREPLACE) == 0)
        return true;
    return (errno != EEXIST && link(file->temporary, file->path) == 0) || fail_on(file, error);
}

static void sync_folder(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0)
        return;
    (void)fsync(fd);
    close(fd);
}

bool new_files_create(struct new_file *files, size_t count, const char *folder, struct error *error)
{
    sigset_t all;
    sigset_t before;
    size_t written = 0;
    size_t published = 0;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    while (written < count && write_temporary(&files[written], folder, error))
        written++;
    while (written == count && published < count && publish(&files[published], error))
        published++;
    for (size_t i = 0; i < count; i++) {
        if (files[i].temporary[0])
            unlink(files[i].temporary);
        if (published < count && i < published)
            unlink(files[i].path);
    }
    sync_folder(folder);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return published == count;
}
