/* The daemon's shared table, mapped once for the life of the process. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "nss/sources.h"
#include "nss/system.h"
#include "src/hash/siphash.h"

enum { WAIT_DEFAULT_MS = 12000, WAIT_MIN_MS = 1000, WAIT_MAX_MS = 11 * 60 * 1000 };

/* There is no lock, which a fork could leave held. The address never changes once it is set. */
static _Atomic(struct doc_host_table *) mapped;
static _Atomic uint32_t mapped_folder;

/* A program may change DOCD_RUNTIME_DIR between lookups. */
static uint32_t folder_id(const char *folder)
{
    static const uint8_t key[DOC_SIPHASH_KEY_LEN] = { 0 };

    return (uint32_t)doc_siphash(key, folder, strlen(folder));
}

static const struct doc_host_table *table_of(const char *folder)
{
    return atomic_load(&mapped_folder) == folder_id(folder) ? atomic_load(&mapped) : NULL;
}

bool shared_get(const char *folder, const struct doc_host_request *request, uint64_t now_ms,
                struct doc_host_entry *entry)
{
    const struct doc_host_table *table = table_of(folder);

    return table && doc_host_table_get(table, request, now_ms, entry);
}

/* Whoever can write the file can also cut it short, and reading past its end is SIGBUS. */
static bool is_safe_to_map(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size >= DOC_HOST_TABLE_SIZE && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

static struct doc_host_table *map_file(const char *folder)
{
    char path[sizeof(struct sockaddr_un) + sizeof DOC_HOST_TABLE_NAME];
    void *map = MAP_FAILED;

    if (!join_path(path, sizeof path, folder, DOC_HOST_TABLE_NAME))
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_NOFOLLOW);

    if (fd < 0)
        return NULL;
    if (is_safe_to_map(fd))
        map = mmap(NULL, DOC_HOST_TABLE_SIZE, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    return map == MAP_FAILED ? NULL : map;
}

/* Other threads may be reading the old table, so the new one takes its place in one step. */
static bool install(struct doc_host_table *table, const char *folder)
{
    struct doc_host_table *old = NULL;

    if (!atomic_compare_exchange_strong(&mapped, &old, table) &&
        mremap(table, DOC_HOST_TABLE_SIZE, DOC_HOST_TABLE_SIZE, MREMAP_MAYMOVE | MREMAP_FIXED,
               old) == MAP_FAILED)
        return false;
    atomic_store(&mapped_folder, folder_id(folder));
    return true;
}

static uint32_t wait_of(const struct doc_host_table *table)
{
    uint32_t wait_ms = table ? doc_host_table_wait_ms(table) : 0;

    if (wait_ms < WAIT_MIN_MS)
        return WAIT_DEFAULT_MS;
    return wait_ms < WAIT_MAX_MS ? wait_ms : WAIT_MAX_MS;
}

uint32_t shared_attach(const char *folder)
{
    const struct doc_host_table *present = table_of(folder);

    if (present && doc_host_table_is_live(present))
        return wait_of(present);

    struct doc_host_table *table = map_file(folder);
    uint32_t wait_ms = wait_of(table);

    if (table && !(doc_host_table_is_live(table) && install(table, folder)))
        munmap(table, DOC_HOST_TABLE_SIZE);
    return wait_ms;
}
