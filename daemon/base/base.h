/* Small things that every part of the daemon uses. */
#ifndef DOCD_BASE_H
#define DOCD_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - (offsetof(type, member))))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Why something failed, in words for the user. */
struct error {
    char text[768];
};

/* Both return false, so that a caller can `return fail(error, ...)`. */
bool fail(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Puts "context: " before the present text. */
bool fail_within(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* snprintf for text that may be cut short. */
void text_format(char *out, size_t cap, const char *format, ...) PRINTF_LIKE(3);
/* Copies foreign text, with every byte outside printable ASCII as \DDD. */
void text_escape(char *out, size_t cap, const void *bytes, size_t len);

/* Unpredictable bytes from the kernel. Aborts if there are none: nothing is safe without. */
void random_bytes(void *out, size_t len);
uint32_t random_u32(void);

/* A hash under a key that this process chose at random. */
uint64_t hash_bytes(const void *data, size_t len);

#endif
