#include "daemon/listen/nss_table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/base/log.h"

enum { GROWTH = 4096, FILE_MODE = 0644 };

struct nss_table {
    struct doc_host_table_writer writer;
    int fd;
    struct robust_list_head robust;
    struct robust_list robust_entry;
    struct robust_list_head *libc_robust; /* NULL if ours is not in force */
};

static bool is_ours(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
           status.st_nlink == 1 && status.st_size == DOC_HOST_TABLE_SIZE;
}

/* Programs have the old file mapped, so it is used again or unlinked, but never cut short. */
static int open_file(const char *path)
{
    int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    int fd = open(path, flags);

    if (fd >= 0 && is_ours(fd))
        return fd;
    if (fd >= 0)
        close(fd);
    unlink(path);
    return open(path, flags | O_CREAT | O_EXCL, FILE_MODE);
}

static bool back(int fd, size_t from, size_t to)
{
    errno = posix_fallocate(fd, (off_t)from, (off_t)(to - from));
    return errno == 0;
}

/* The header has storage before the file has the size that makes readers look at it. */
static bool map_file(struct nss_table *table)
{
    if (table->fd < 0 || fchmod(table->fd, FILE_MODE) != 0 ||
        !back(table->fd, 0, DOC_HOST_TABLE_HEADER_SIZE) ||
        ftruncate(table->fd, DOC_HOST_TABLE_SIZE) != 0)
        return false;
    void *map = mmap(NULL, DOC_HOST_TABLE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, table->fd, 0);

    if (map == MAP_FAILED)
        return false;
    table->writer.table = map;
    doc_host_table_void(map);
    table->writer.table->backed = DOC_HOST_TABLE_HEADER_SIZE;
    return true;
}

/*
 * Has the kernel void the table however this thread ends, kill -9 included. A robust pthread mutex
 * would do the same, but it would show our addresses to every user, and its layout varies. This
 * thread uses no such mutex, so it can spare libc's list. Where the kernel refuses, records outlive
 * a crash until they expire.
 */
static void void_on_death(struct nss_table *table)
{
    struct robust_list_head *previous = NULL;
    size_t len = 0;

    table->robust.list.next = &table->robust_entry;
    table->robust_entry.next = &table->robust.list;
    table->robust.futex_offset =
        (long)((uintptr_t)&table->writer.table->owner - (uintptr_t)&table->robust_entry);
    if (syscall(SYS_get_robust_list, 0, &previous, &len) == 0 && previous &&
        syscall(SYS_set_robust_list, &table->robust, sizeof table->robust) == 0)
        table->libc_robust = previous;
}

struct nss_table *nss_table_new(const char *folder, struct error *error)
{
    struct nss_table *table = calloc(1, sizeof *table);
    char path[PATH_MAX];

    if (!table) {
        fail(error, "out of memory");
        return NULL;
    }
    text_format(path, sizeof path, "%s/" DOC_HOST_TABLE_NAME, folder);
    table->fd = open_file(path);
    if (!map_file(table)) {
        fail(error, "%s: %s", path, strerror(errno));
        nss_table_free(table);
        return NULL;
    }
    void_on_death(table);
    return table;
}

void nss_table_free(struct nss_table *table)
{
    if (!table)
        return;
    if (table->writer.table)
        doc_host_table_void(table->writer.table);
    if (table->libc_robust)
        syscall(SYS_set_robust_list, table->libc_robust, sizeof *table->libc_robust);
    if (table->writer.table)
        munmap(table->writer.table, DOC_HOST_TABLE_SIZE);
    if (table->fd >= 0)
        close(table->fd);
    free(table);
}

void nss_table_reset(struct nss_table *table, uint32_t wait_ms)
{
    uint32_t salt[DOC_HOST_TABLE_SALT_WORDS];

    random_bytes(salt, sizeof salt);
    doc_host_table_reset(&table->writer, (uint32_t)gettid(), wait_ms, salt);
}

static bool grow(struct nss_table *table)
{
    struct doc_host_table *shared = table->writer.table;
    size_t backed = shared->backed;
    size_t needed = (doc_host_table_needs(&table->writer) + GROWTH - 1) / GROWTH * GROWTH;

    if (needed <= backed)
        return true;
    if (!back(table->fd, backed, needed)) {
        log_limited(LOG_WARNING, "cannot grow the shared cache: %s", strerror(errno));
        return false;
    }
    shared->backed = (uint32_t)needed;
    /* The index may still hold the slots of an earlier run. */
    if (backed < DOC_HOST_TABLE_RING_START)
        nss_table_reset(table, shared->wait_ms);
    return true;
}

void nss_table_put(struct nss_table *table, const struct doc_host_request *request,
                   const struct doc_host_entry *entry)
{
    if (grow(table))
        doc_host_table_put(&table->writer, request, entry);
}
