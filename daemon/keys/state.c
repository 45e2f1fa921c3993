#include "daemon/keys/state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/keys/rivals.h"
#include "daemon/system/files.h"

#define MAGIC "docd-oscore-state "

enum { FORMAT_VERSION = 1, RECORD_MAX = 160, LOCK_WAIT_MS = 5000, LOCK_POLL_MS = 2 };
enum { DRAFT_NAME_MAX = 32 };

/* More files than this are flushed all at once, with whatever else their file system holds back. */
enum { SINGLE_SYNCS_MAX = 8 };

struct record {
    unsigned instance;
    uint64_t next; /* no number from here on has been used */
};

struct folder {
    const char *directory;
    char path[PATH_MAX];
    int fd;
    bool is_in_memory;
    bool syncs_each_file;
    unsigned drafts; /* new records, written under names of their own until they are on the disk */
};

bool state_name(const struct doc_oscore_context *context, char name[STATE_NAME_LEN + 1])
{
    static const char info[] = "docd-oscore-state";
    uint8_t hash[STATE_NAME_LEN / 2];

    if (doc_crypto_hkdf((const uint8_t *)"", 0, context->sender_key, sizeof context->sender_key,
                        (const uint8_t *)info, sizeof info - 1, hash, sizeof hash) != DOC_OK)
        return false;
    for (size_t i = 0; i < sizeof hash; i++)
        text_format(name + 2 * i, 3, "%02x", hash[i]);
    return true;
}

static uint32_t checksum(const char *text)
{
    uint32_t crc = UINT32_MAX;

    for (; *text; text++) {
        crc ^= (uint8_t)*text;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

static void format_record(char out[RECORD_MAX], const char *name, const struct record *record)
{
    text_format(out, RECORD_MAX, MAGIC "%d\nkey %s\ninstance %u\nnext %" PRIu64 "\n",
                FORMAT_VERSION, name, record->instance, record->next);
    size_t len = strlen(out);
    text_format(out + len, RECORD_MAX - len, "crc32 %08" PRIx32 "\n", checksum(out));
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *found = strstr(text, label);

    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

/* A record is valid if it is exactly what would be written for its values. */
static bool parse_record(struct record *record, const char *text, size_t len, const char *name,
                         struct error *error)
{
    char expected[RECORD_MAX];

    if (number_after(text, MAGIC) > FORMAT_VERSION)
        return fail(error, "it is damaged, or from a newer version of docd");
    record->instance = (unsigned)number_after(text, "\ninstance ");
    record->next = number_after(text, "\nnext ");
    format_record(expected, name, record);
    if (len != strlen(expected) || memcmp(text, expected, len) != 0)
        return fail(error, "it is damaged; replace the key, as deleting its state would repeat "
                           "nonces");
    return true;
}

/* strerror need not be safe on a thread. */
static bool fail_with_errno(struct error *error, const char *what)
{
    return fail(error, "%s: %m", what);
}

/* Sets errno on failure. */
static bool read_record_at(int folder_fd, const char *path, const char *name, struct record *record,
                           struct error *error)
{
    char text[RECORD_MAX];
    int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

    if (fd < 0)
        return fail_with_errno(error, "cannot read it");
    ssize_t len = read(fd, text, sizeof text - 1);
    if (len < 0)
        fail_with_errno(error, "cannot read it");
    close(fd);
    if (len < 0)
        return false;
    text[len] = '\0';
    bool ok = parse_record(record, text, (size_t)len, name, error);

    errno = EBADMSG;
    return ok;
}

/* Leaves the record as it is if there is no file. */
static bool read_record(const struct folder *folder, struct reservation *r, struct record *record)
{
    if (read_record_at(folder->fd, r->name, r->name, record, &r->error))
        return true;
    r->was_missing = errno == ENOENT;
    return r->was_missing;
}

bool state_peek(const char *directory, const char *name, unsigned *instance, uint64_t *next)
{
    char path[PATH_MAX];
    struct record record = { 0 };
    struct error error;

    text_format(path, sizeof path, "%s/" STATE_FOLDER "/%s", directory, name);
    if (!read_record_at(AT_FDCWD, path, name, &record, &error))
        return false;
    *instance = record.instance;
    *next = record.next;
    return true;
}

/* Before a process first counts for a key. */
static bool claim_key(const struct folder *folder, struct reservation *r, uint64_t next)
{
    const struct own_counter own = { .directory = folder->directory,
                                     .name = r->name,
                                     .key_path = r->key_path,
                                     .instance = r->instance,
                                     .next = r->was_missing ? 0 : next };

    if (!rivals_check(&own, NULL, &r->error))
        return false;
    if (r->marks_key)
        (void)rivals_mark_key(&own);
    return true;
}

static const char *draft_name(unsigned number, char name[DRAFT_NAME_MAX])
{
    text_format(name, DRAFT_NAME_MAX, ".new%u", number);
    return name;
}

static bool write_draft(struct folder *folder, struct reservation *r, const struct record *record)
{
    char text[RECORD_MAX], name[DRAFT_NAME_MAX];

    format_record(text, r->name, record);
    (void)unlinkat(folder->fd, draft_name(folder->drafts, name), 0);
    int fd = openat(folder->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return fail_with_errno(&r->error, "cannot write it");

    /* The folder keeps others out. Its owner must be able to read what root writes there. */
    (void)fchmod(fd, 0644);
    errno = ENOSPC; /* for a short write */
    bool ok = write(fd, text, strlen(text)) == (ssize_t)strlen(text) &&
              (!folder->syncs_each_file || fsync(fd) == 0);
    if (!ok)
        fail_with_errno(&r->error, "cannot write it");
    close(fd);
    folder->drafts += ok;
    return ok;
}

/* A draft replaces its record only once it is on the disk: a crash must leave one of the two. */
static bool commit_drafts(const struct folder *folder, struct reservation *reservations,
                          size_t count, struct error *error)
{
    char name[DRAFT_NAME_MAX];
    unsigned number = 0;

    if (!folder->syncs_each_file && syncfs(folder->fd) != 0)
        return fail_with_errno(error, "cannot write it");
    for (struct reservation *r = reservations; r < reservations + count; r++)
        if (r->ok && r->end > r->start &&
            renameat(folder->fd, draft_name(number++, name), folder->fd, r->name) != 0)
            r->ok = fail_with_errno(&r->error, "cannot write it");
    return fsync(folder->fd) == 0 || fail_with_errno(error, "cannot write it");
}

static bool reserve(struct folder *folder, struct reservation *r)
{
    uint64_t first = (r->instance - 1) * STATE_RANGE, limit = first + STATE_RANGE;
    struct record record = { r->instance, first };

    if (folder->is_in_memory && !r->key_is_volatile)
        return fail(&r->error, "it is on tmpfs, so the key would outlive it and repeat nonces "
                               "after a reboot; put StateDirectory= on a disk, or use coaps://");
    if (!read_record(folder, r, &record))
        return false;
    if (record.instance != r->instance)
        return fail(&r->error, "it is that of Instance=%u, and a gateway's number must not change",
                    record.instance);
    if (r->known_end == 0 && r->key_path && !claim_key(folder, r, record.next))
        return false;
    r->start = r->end = MAX(record.next, MAX(r->known_end, first));
    if (r->only_if_overtaken && record.next <= r->known_end)
        return true;
    if (r->start >= limit)
        return fail(&r->error, "the key has no sequence numbers left; replace it");
    record.next = r->end = MIN(r->start + r->wanted, limit);
    return write_draft(folder, r, &record);
}

static bool lock_folder(int fd, struct error *error)
{
    for (int waited_ms = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; waited_ms += LOCK_POLL_MS) {
        if (errno != EWOULDBLOCK)
            return fail_with_errno(error, "cannot lock its folder");
        if (waited_ms >= LOCK_WAIT_MS)
            return fail(error, "another process keeps its folder locked");
        usleep(LOCK_POLL_MS * 1000);
    }
    return true;
}

/* What root's docctl makes in the daemon's directory must stay usable by the daemon. */
static bool follow_owner(int parent_fd, int fd)
{
    struct stat parent, folder;

    if (fstat(parent_fd, &parent) != 0 || fstat(fd, &folder) != 0)
        return false;
    return folder.st_uid != 0 || parent.st_uid == 0 || geteuid() != 0 ||
           fchown(fd, parent.st_uid, parent.st_gid) == 0;
}

static bool open_folder(struct folder *folder, const char *directory, struct error *error)
{
    int parent = folder_make(directory) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if (parent < 0)
        return fail_with_errno(error, "cannot make its folder");
    bool ok = mkdirat(parent, STATE_FOLDER, 0700) == 0 ? fsync(parent) == 0 : errno == EEXIST;
    if (ok)
        folder->fd = openat(parent, STATE_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    ok = folder->fd >= 0 && follow_owner(parent, folder->fd);
    if (!ok)
        fail_with_errno(error, "cannot write to its folder");
    close(parent);
    folder->is_in_memory = path_is_in_memory(folder->path);
    return ok && lock_folder(folder->fd, error);
}

void state_reserve(const char *directory, struct reservation *reservations, size_t count)
{
    struct folder folder = { .directory = directory,
                             .fd = -1,
                             .syncs_each_file = count <= SINGLE_SYNCS_MAX };
    struct error error;

    text_format(folder.path, sizeof folder.path, "%s/" STATE_FOLDER, directory);
    bool ok = open_folder(&folder, directory, &error);
    for (struct reservation *r = reservations; ok && r < reservations + count; r++)
        r->ok = reserve(&folder, r);
    if (folder.drafts > 0)
        ok = commit_drafts(&folder, reservations, count, &error);
    if (folder.fd >= 0)
        close(folder.fd);

    for (struct reservation *r = reservations; r < reservations + count; r++) {
        if (!ok) {
            r->ok = false;
            r->error = error;
        }
        if (!r->ok)
            fail_within(&r->error, "OSCORE state %s/%s", folder.path, r->name);
    }
}
