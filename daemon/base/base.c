#include "daemon/base/base.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "src/hash/siphash.h"

bool fail(struct error *error, const char *format, ...)
{
    struct error new; /* the old text may be an argument */
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(new.text, sizeof new.text, format, arguments);
    va_end(arguments);
    memcpy(error->text, new.text, strlen(new.text) + 1);
    return false;
}

bool fail_within(struct error *error, const char *format, ...)
{
    struct error context;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(context.text, sizeof context.text, format, arguments);
    va_end(arguments);
    return fail(error, "%s: %s", context.text, error->text);
}

void text_format(char *out, size_t cap, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(out, cap, format, arguments);
    va_end(arguments);
}

void text_escape(char *out, size_t cap, const void *bytes, size_t len)
{
    const uint8_t *p = bytes;
    size_t used = 0;

    for (size_t i = 0; i < len; i++) {
        bool printable = p[i] >= ' ' && p[i] <= '~';

        if (cap - used <= (printable ? 1U : 4U))
            break;
        if (printable)
            out[used++] = (char)p[i];
        else
            used += (size_t)snprintf(out + used, cap - used, "\\%03u", p[i]);
    }
    out[used] = '\0';
}

void random_bytes(void *out, size_t len)
{
    for (uint8_t *p = out; len > 0;) {
        ssize_t got = getrandom(p, len, 0);

        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0) {
            perror("getrandom");
            abort();
        }
        p += got;
        len -= (size_t)got;
    }
}

/* Shuffling asks on every cache hit, so one system call serves many. */
uint32_t random_u32(void)
{
    static _Thread_local uint32_t pool[64];
    static _Thread_local size_t left;

    if (left == 0) {
        random_bytes(pool, sizeof pool);
        left = COUNT_OF(pool);
    }
    return pool[--left];
}

uint64_t hash_bytes(const void *data, size_t len)
{
    static uint8_t key[DOC_SIPHASH_KEY_LEN];
    static bool has_key;

    if (!has_key) {
        random_bytes(key, sizeof key);
        has_key = true;
    }
    return doc_siphash(key, data, len);
}
