/* Preloaded: counts a program's allocations and their bytes in the file $ALLOCATION_COUNTS. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

static uint64_t *counts;

__attribute__((constructor)) static void map_counts(void)
{
    const char *path = getenv("ALLOCATION_COUNTS");
    int fd = path ? open(path, O_RDWR) : -1;

    counts = mmap(NULL, 2 * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (counts == MAP_FAILED)
        abort();
    close(fd);
}

static void count(size_t size)
{
    if (counts) {
        counts[0]++;
        counts[1] += size;
    }
}

void *malloc(size_t size)
{
    count(size);
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    count(nmemb * size);
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    count(size);
    return __libc_realloc(ptr, size);
}
