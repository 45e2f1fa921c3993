#include "daemon/resolve/local_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"

enum {
    STEPS_MAX = 64,  /* folders and links on the way to the file */
    SETTLE_MS = 200, /* for a writer to finish, or an editor to put the file back */
    RETRY_MS = 1000,
    MOVED = IN_MOVE_SELF | IN_DELETE_SELF,
    WRITTEN = IN_MODIFY | IN_CLOSE_WRITE,
};

struct local_file {
    char *path;
    size_t len_max;
    local_file_fn *take;
    void *user;
    int inotify_fd, mounts_fd;
    struct watch inotify, mounts;
    struct timer settle;
    int marks[STEPS_MAX + 1];
    size_t mark_count;
    struct stat seen; /* zeroed while there is no file */
    bool written;     /* time stamps are too coarse to show every write */
};

static char *read_open_file(int fd, size_t len_max, size_t *len)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return NULL;
    if ((uint64_t)status.st_size > len_max) {
        errno = EFBIG;
        return NULL;
    }
    size_t size = (size_t)status.st_size;
    char *text = malloc(size + 1);

    while (text && *len < size) {
        ssize_t got = read(fd, text + *len, size - *len);

        if (got < 0) {
            free(text);
            return NULL;
        }
        if (got == 0)
            break;
        *len += (size_t)got;
    }
    return text;
}

static char *read_file(const char *path, size_t len_max, size_t *len)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    *len = 0;
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? malloc(1) : NULL;
    char *text = read_open_file(fd, len_max, len);
    int cause = errno;

    close(fd);
    errno = cause;
    return text;
}

static bool mark(struct local_file *file, const char *path, uint32_t events)
{
    if (file->mark_count == COUNT_OF(file->marks))
        return false;
    int id = inotify_add_watch(file->inotify_fd, path, events | IN_DONT_FOLLOW | IN_MASK_ADD);

    if (id >= 0)
        file->marks[file->mark_count++] = id;
    else if (errno == ENOSPC || errno == ENOMEM)
        log_limited(LOG_WARNING, "%s: out of inotify watches; reload after changing it",
                    file->path);
    return id >= 0;
}

/*
 * Marks one step of a path. Only a step that is missing or unreadable needs its folder watched,
 * so the file's neighbours do not wake us. To be unlinked or renamed over counts as IN_ATTRIB.
 */
static bool mark_step(struct local_file *file, const char *folder, const char *path,
                      struct stat *status)
{
    if (lstat(path, status) == 0 && S_ISDIR(status->st_mode)) {
        mark(file, path, MOVED);
        return true;
    }
    if (!mark(file, path, MOVED | WRITTEN | IN_ATTRIB)) {
        mark(file, folder, IN_CREATE | IN_MOVED_TO | IN_ATTRIB);
        /* It may have come in between. */
        mark(file, path, MOVED | WRITTEN | IN_ATTRIB);
    }
    return lstat(path, status) == 0;
}

/* Puts a link's target in front of what is left of the path. */
static bool follow_link(const char *link, char rest[PATH_MAX])
{
    char target[PATH_MAX];
    ssize_t len = readlink(link, target, sizeof target);
    size_t rest_size = strlen(rest) + 1;

    if (len <= 0 || (size_t)len + rest_size > PATH_MAX)
        return false;
    memmove(rest + len, rest, rest_size);
    memcpy(rest, target, (size_t)len);
    return true;
}

/* Walks the path as the kernel does, and marks everything on the way. */
static void mark_path(struct local_file *file)
{
    char rest[PATH_MAX];
    char folder[PATH_MAX];
    char path[PATH_MAX];
    struct stat status;

    while (file->mark_count > 0)
        inotify_rm_watch(file->inotify_fd, file->marks[--file->mark_count]);
    text_format(rest, sizeof rest, "%s", file->path);
    text_format(folder, sizeof folder, "%s", rest[0] == '/' ? "/" : ".");

    for (size_t step = 0; step < STEPS_MAX; step++) {
        const char *name = rest + strspn(rest, "/");
        size_t len = strcspn(name, "/");

        text_format(path, sizeof path, "%s/%.*s", folder, (int)len, name);
        memmove(rest, name + len, strlen(name + len) + 1);
        if (len == 0 || !mark_step(file, folder, path, &status))
            return;
        if (!S_ISLNK(status.st_mode))
            text_format(folder, sizeof folder, "%s", path);
        else if (!follow_link(path, rest))
            return;
        else if (rest[0] == '/')
            text_format(folder, sizeof folder, "/");
    }
}

static struct stat look_at(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status : (struct stat){ 0 };
}

/* A file that cannot be read keeps its last content. Returns false for a want of resources. */
static bool load(struct local_file *file)
{
    size_t len;
    char *text = read_file(file->path, file->len_max, &len);

    if (text && file->take(file->user, file->path, text, len))
        return true;
    int cause = text ? ENOMEM : errno;

    log_limited(LOG_WARNING, "%s: cannot read it: %s", file->path, strerror(cause));
    return cause != ENOMEM && cause != EMFILE && cause != ENFILE;
}

static void check(void *user)
{
    struct local_file *file = user;

    timer_stop(&file->settle);
    mark_path(file);

    struct stat now = look_at(file->path);
    const struct stat *seen = &file->seen;
    bool same = !file->written && now.st_dev == seen->st_dev && now.st_ino == seen->st_ino &&
                now.st_size == seen->st_size && now.st_mode == seen->st_mode &&
                now.st_ctim.tv_sec == seen->st_ctim.tv_sec &&
                now.st_ctim.tv_nsec == seen->st_ctim.tv_nsec;

    file->seen = now;
    file->written = !same && !load(file);
    if (file->written)
        timer_after(&file->settle, RETRY_MS);
}

static uint32_t drain_events(int fd)
{
    _Alignas(struct inotify_event) char buf[4096];
    ssize_t len = read(fd, buf, sizeof buf);
    uint32_t events = 0;

    for (ssize_t pos = 0; pos < len;) {
        const struct inotify_event *event = (const void *)(buf + pos);

        events |= event->mask;
        pos += (ssize_t)(sizeof *event + event->len);
    }
    /* IN_IGNORED is the echo of our own inotify_rm_watch. */
    return events & ~(uint32_t)IN_IGNORED;
}

static void on_inotify(void *user, uint32_t ready)
{
    struct local_file *file = user;
    uint32_t events = drain_events(file->inotify_fd);

    (void)ready;
    if (events == 0)
        return;
    file->written |= (events & (WRITTEN | IN_Q_OVERFLOW)) != 0;

    /* A file that is half written, or gone for a moment, would let its names reach the link. */
    bool unfinished = (events & ~(uint32_t)(IN_MODIFY | IN_CREATE)) == 0;
    if (!unfinished && look_at(file->path).st_size > 0)
        check(file);
    else if (!timer_is_set(&file->settle))
        timer_after(&file->settle, SETTLE_MS);
}

static void on_mounts(void *user, uint32_t ready)
{
    struct local_file *file = user;

    (void)ready;
    if (!timer_is_set(&file->settle))
        check(file);
}

static bool start_watching(struct local_file *file)
{
    file->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (file->inotify_fd < 0 || !timer_init(&file->settle, check, file) ||
        !watch_init(&file->inotify, file->inotify_fd, EPOLLIN, on_inotify, file))
        return false;

    /* inotify says nothing of a new mount. Without /proc, only those go unnoticed. */
    file->mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    mark_path(file);
    file->seen = look_at(file->path);
    return file->mounts_fd < 0 ||
           watch_init(&file->mounts, file->mounts_fd, EPOLLPRI, on_mounts, file);
}

struct local_file *local_file_new(const char *path, size_t len_max, local_file_fn *take, void *user)
{
    struct local_file *file = malloc(sizeof *file);

    if (!file)
        return NULL;
    *file = (struct local_file){
        .path = strdup(path),
        .len_max = len_max,
        .take = take,
        .user = user,
        .inotify_fd = -1,
        .mounts_fd = -1,
    };
    if (file->path && !start_watching(file))
        log_limited(LOG_WARNING, "%s: cannot watch for changes (%s); reload after changing it",
                    path, strerror(errno));
    if (file->path && load(file))
        return file;
    local_file_free(file);
    return NULL;
}

void local_file_free(struct local_file *file)
{
    if (!file)
        return;
    timer_fini(&file->settle);
    watch_fini(&file->inotify);
    watch_fini(&file->mounts);
    if (file->inotify_fd >= 0)
        close(file->inotify_fd);
    if (file->mounts_fd >= 0)
        close(file->mounts_fd);
    free(file->path);
    free(file);
}
