#include "daemon/resolve/local_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/job.h"
#include "daemon/base/log.h"
#include "src/host/text.h"

enum {
    STEPS_MAX = 64,         /* folders and links on the way to the file */
    SETTLE_MS = 200,        /* for an editor to put the file back */
    WRITER_IDLE_MS = 10000, /* a writer that keeps the file open counts as done after this */
    RETRY_MS = 1000,
    SMALL_FILE_MAX = 64 * 1024, /* read on the loop: it takes about a millisecond */
    MOVED = IN_MOVE_SELF | IN_DELETE_SELF,
    WRITTEN = IN_MODIFY | IN_CLOSE_WRITE,
};

struct local_file {
    char *path;
    const struct local_file_kind *kind;
    void *user;
    int inotify_fd, mounts_fd;
    struct watch inotify, mounts;
    struct timer settle;
    int marks[STEPS_MAX + 1];
    size_t mark_count;
    struct stat seen; /* zeroed while there is no file */
    bool outdated;    /* time stamps are too coarse to show every write */
    bool has_writer;  /* it was written to, and not closed since */

    struct job job;
    bool is_loading, check_again;
    void *parsed; /* the job's result, or NULL with the errno below */
    int cause;
};

static char *read_all(int fd, size_t len_max, size_t *len)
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
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, text + *len, size - *len));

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

static char *to_utf8(char *utf16, size_t *len)
{
    char *text = malloc(2 * *len + 1);

    if (text && !doc_text_from_utf16(text, utf16, len)) {
        free(text);
        text = NULL;
    }
    free(utf16);
    return text;
}

/* Gives UTF-8. A missing file is empty. NULL, with errno, if it cannot be read. */
static char *read_file(const char *path, size_t len_max, size_t *len)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    *len = 0;
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? malloc(1) : NULL;
    char *text = read_all(fd, len_max, len);
    int cause = errno;

    close(fd);
    errno = cause;
    return text && doc_text_is_utf16(text, *len) ? to_utf8(text, len) : text;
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

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return is_same_file(a, b) && a->st_size == b->st_size && a->st_mode == b->st_mode &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void parse(struct local_file *file, char *text, size_t len)
{
    file->cause = text ? ENOMEM : errno;
    file->parsed = text ? file->kind->parse(file->path, text, len) : NULL;
}

static void load(void *user)
{
    struct local_file *file = user;
    size_t len;
    char *text = read_file(file->path, file->kind->len_max, &len);

    if (text) {
        struct stat now = look_at(file->path);

        if (!is_unchanged(&now, &file->seen)) {
            free(text);
            text = NULL;
            errno = EAGAIN;
        }
    }
    parse(file, text, len);
}

/* A file that cannot be read keeps its last content. False if it is worth another try. */
static bool hand_over(struct local_file *file)
{
    int cause = file->cause;

    if (file->parsed) {
        file->kind->take(file->user, file->parsed);
        return true;
    }
    if (cause != EAGAIN)
        log_limited(LOG_WARNING, "%s: cannot read it: %s", file->path, strerror(cause));
    return cause != EAGAIN && cause != ENOMEM && cause != EMFILE && cause != ENFILE;
}

static void on_loaded(void *user)
{
    struct local_file *file = user;
    bool done = hand_over(file);

    file->is_loading = false;
    file->outdated |= !done;
    if ((!done || file->check_again) && !timer_is_set(&file->settle))
        timer_after(&file->settle, done ? 0 : RETRY_MS);
}

static void start_loading(struct local_file *file)
{
    file->outdated = false;
    file->is_loading = true;
    if (file->seen.st_size <= SMALL_FILE_MAX) {
        load(file);
        on_loaded(file);
    } else if (!job_start(&file->job)) {
        parse(file, NULL, 0);
        on_loaded(file);
    }
}

static void check(void *user)
{
    struct local_file *file = user;

    timer_stop(&file->settle);
    file->has_writer = false;
    file->check_again = file->is_loading;
    if (file->is_loading)
        return;
    mark_path(file);

    struct stat now = look_at(file->path);

    if (file->outdated || !is_unchanged(&now, &file->seen)) {
        file->seen = now;
        start_loading(file);
    }
}

static uint32_t drain_events(struct local_file *file)
{
    _Alignas(struct inotify_event) char buf[4096];
    ssize_t len = read(file->inotify_fd, buf, sizeof buf);
    uint32_t events = 0;

    for (ssize_t pos = 0; pos < len;) {
        const struct inotify_event *event = (const void *)(buf + pos);

        if (event->mask & WRITTEN)
            file->has_writer = event->mask & IN_MODIFY;
        events |= event->mask;
        pos += (ssize_t)(sizeof *event + event->len);
    }
    /* IN_IGNORED is the echo of our own inotify_rm_watch. */
    return events & ~(uint32_t)IN_IGNORED;
}

/* A file that is half written, or gone for a moment, would let its names reach the link. */
static void on_inotify(void *user, uint32_t ready)
{
    struct local_file *file = user;
    uint32_t events = drain_events(file);

    (void)ready;
    if (events == 0)
        return;
    file->outdated |= (events & (WRITTEN | IN_Q_OVERFLOW)) != 0;

    struct stat now = look_at(file->path);

    if (!(events & IN_MODIFY) && !is_same_file(&now, &file->seen))
        file->has_writer = false;
    if (file->has_writer) {
        timer_after(&file->settle, WRITER_IDLE_MS);
    } else if (now.st_size > 0 && events != IN_CREATE) {
        check(file);
    } else {
        mark_path(file); /* to hear of the writer of a new file */
        if (!timer_is_set(&file->settle) || (events & IN_CLOSE_WRITE))
            timer_after(&file->settle, SETTLE_MS);
    }
}

static void on_mounts(void *user, uint32_t ready)
{
    struct local_file *file = user;

    (void)ready;
    if (!timer_is_set(&file->settle))
        check(file);
}

void local_file_refresh(struct local_file *file)
{
    /* A new lease is a reload too, so a large file is read only if it has changed. */
    file->outdated |= (drain_events(file) & WRITTEN) || file->seen.st_size <= SMALL_FILE_MAX;
    if (file->has_writer)
        timer_after(&file->settle, WRITER_IDLE_MS);
    else
        check(file);
}

const char *local_file_path(const struct local_file *file)
{
    return file->path;
}

static bool start_watching(struct local_file *file)
{
    file->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (file->inotify_fd < 0 ||
        !watch_init(&file->inotify, file->inotify_fd, EPOLLIN, on_inotify, file))
        return false;

    /* inotify says nothing of a new mount. Without /proc, only those go unnoticed. */
    file->mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    mark_path(file);
    file->seen = look_at(file->path);
    return file->mounts_fd < 0 ||
           watch_init(&file->mounts, file->mounts_fd, EPOLLPRI, on_mounts, file);
}

/* There is no earlier content to answer from, so this waits, and takes whatever is there. */
static bool load_first(struct local_file *file)
{
    size_t len;

    if (!start_watching(file))
        log_limited(LOG_WARNING, "%s: cannot watch for changes (%s); reload after changing it",
                    file->path, strerror(errno));
    char *text = read_file(file->path, file->kind->len_max, &len);

    parse(file, text, len);
    return hand_over(file);
}

struct local_file *local_file_new(const char *path, const struct local_file_kind *kind, void *user)
{
    struct local_file *file = malloc(sizeof *file);

    if (!file)
        return NULL;
    *file = (struct local_file){
        .path = strdup(path),
        .kind = kind,
        .user = user,
        .inotify_fd = -1,
        .mounts_fd = -1,
        .job = { .work = load, .done = on_loaded, .user = file },
    };
    if (file->path && timer_init(&file->settle, check, file) && load_first(file))
        return file;
    local_file_free(file);
    return NULL;
}

void local_file_free(struct local_file *file)
{
    if (!file)
        return;
    if (file->is_loading)
        job_wait(&file->job);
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
