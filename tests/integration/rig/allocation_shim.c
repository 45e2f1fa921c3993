/*
 * Preloaded to make chosen allocations of a program fail, its libraries' included. See
 * allocations.py. It goes before ASan, if that is there, and passes the other calls on to it.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Crypto libraries allocate a hundred times as often as all others, so they are counted apart. */
struct plan {
    int32_t counts_crypto;
    int32_t first, last; /* the counted allocations that fail */
    _Atomic int32_t counted;
};

static struct plan *plan;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): dlsym would allocate */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
__attribute__((weak)) void *__interceptor_malloc(size_t size);
__attribute__((weak)) void *__interceptor_calloc(size_t count, size_t size);
__attribute__((weak)) void *__interceptor_realloc(void *old, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool is_crypto(void *address)
{
    static const char *const names[] = { "/libcrypto.", "/libgnutls.", "/libtasn1.", "/libgmp." };
    struct dl_find_object found;

    if (_dl_find_object(address, &found) != 0)
        return false;
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (strstr(found.dlfo_link_map->l_name, names[i]))
            return true;
    return false;
}

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("ALLOCATION_SHIM_PLAN");
    int fd = path ? open(path, O_RDWR) : -1;
    void *map = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    void *frame;

    if (fd < 0 || map == MAP_FAILED)
        abort();
    close(fd);
    backtrace(&frame, 1); /* its first call allocates */
    plan = map;
}

static bool must_fail(void *caller)
{
    if (!plan || is_crypto(caller) != plan->counts_crypto)
        return false;
    int32_t number = ++plan->counted;
    void *frames[16];

    if (number < plan->first || number > plan->last)
        return false;
    if (number == plan->first)
        backtrace_symbols_fd(frames, backtrace(frames, 16), STDERR_FILENO);
    errno = ENOMEM;
    return true;
}

static void *allocate(size_t size, void *caller)
{
    if (must_fail(caller))
        return NULL;
    return __interceptor_malloc ? __interceptor_malloc(size) : __libc_malloc(size);
}

static char *copy_text(const char *text, size_t len, void *caller)
{
    char *copy = allocate(len + 1, caller);

    if (copy) {
        memcpy(copy, text, len);
        copy[len] = '\0';
    }
    return copy;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

void *malloc(size_t size)
{
    return allocate(size, __builtin_return_address(0));
}

void *calloc(size_t count, size_t size)
{
    if (must_fail(__builtin_return_address(0)))
        return NULL;
    return __interceptor_calloc ? __interceptor_calloc(count, size) : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    if (size && must_fail(__builtin_return_address(0)))
        return NULL;
    return __interceptor_realloc ? __interceptor_realloc(old, size) : __libc_realloc(old, size);
}

/* ASan's own versions of the rest do not go through malloc. */

void *reallocarray(void *old, size_t count, size_t size)
{
    size_t total;

    return __builtin_mul_overflow(count, size, &total) ? NULL : realloc(old, total);
}

char *strdup(const char *text)
{
    return copy_text(text, strlen(text), __builtin_return_address(0));
}

char *strndup(const char *text, size_t max)
{
    return copy_text(text, strnlen(text, max), __builtin_return_address(0));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
