/* Bounds-checked cursors. Do several steps, then check `failed` before acting on any. */
#ifndef DOC_WIRE_H
#define DOC_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For a function that GCC would copy into its callers at -Os, though the program then grows. */
#if defined(__GNUC__) && defined(__OPTIMIZE_SIZE__)
#define DOC_NOINLINE __attribute__((noinline))
#else
#define DOC_NOINLINE
#endif

struct doc_reader {
    const uint8_t *buf;
    size_t len, pos; /* pos <= len, always */
    bool failed;     /* stays set */
};

struct doc_writer {
    uint8_t *buf;
    size_t cap, len; /* len <= cap, always */
    bool failed;     /* stays set */
};

/* Past the end these give NULL or 0. Numbers are big-endian. */
inline const uint8_t *doc_reader_take(struct doc_reader *r, size_t len)
{
    /* Subtract: pos + len could wrap. */
    if (r->failed || r->len - r->pos < len) {
        r->failed = true;
        return NULL;
    }
    r->pos += len;
    return r->buf + (r->pos - len);
}

inline uint32_t doc_reader_uint(struct doc_reader *r, size_t len)
{
    const uint8_t *p = doc_reader_take(r, len);
    uint32_t value = 0;

    for (size_t i = 0; p && i < len; i++)
        value = value << 8 | p[i];
    return value;
}

inline uint8_t doc_reader_u8(struct doc_reader *r)
{
    return (uint8_t)doc_reader_uint(r, 1);
}

inline uint16_t doc_reader_u16(struct doc_reader *r)
{
    return (uint16_t)doc_reader_uint(r, 2);
}

inline uint32_t doc_reader_u32(struct doc_reader *r)
{
    return doc_reader_uint(r, 4);
}

/* Claims len bytes for the caller to fill; NULL when they do not fit. */
inline uint8_t *doc_writer_reserve(struct doc_writer *w, size_t len)
{
    if (w->failed || w->cap - w->len < len) {
        w->failed = true;
        return NULL;
    }
    w->len += len;
    return w->buf + (w->len - len);
}

/* bytes may overlap the writer's buffer. */
void doc_writer_bytes(struct doc_writer *w, const void *bytes, size_t len);
inline void doc_writer_uint(struct doc_writer *w, uint32_t value, size_t len)
{
    uint8_t *p = doc_writer_reserve(w, len);

    for (; p && len > 0; value >>= 8)
        p[--len] = (uint8_t)value;
}

inline void doc_writer_u8(struct doc_writer *w, uint8_t value)
{
    doc_writer_uint(w, value, 1);
}

inline void doc_writer_u16(struct doc_writer *w, uint16_t value)
{
    doc_writer_uint(w, value, 2);
}

inline void doc_writer_u32(struct doc_writer *w, uint32_t value)
{
    doc_writer_uint(w, value, 4);
}

/*
 * memmove, with no pointer needed for no bytes. What runs in firmware copies with this, because
 * newlib's memcpy and memmove together would be a twentieth of the whole client.
 */
void doc_copy(void *to, const void *from, size_t len);

/* memset to 0, likewise. Returns `bytes`. */
void *doc_zero(void *bytes, size_t len);

/* Takes the same time wherever the two differ. */
bool doc_equal(const void *a, const void *b, size_t len);

/* For fields whose place has been checked already. */
inline uint16_t doc_load_u16(const uint8_t *p)
{
    /* Unsigned, because int may be 16 bits. */
    return (uint16_t)((unsigned)p[0] << 8 | p[1]);
}

inline void doc_store_u16(uint8_t *p, uint16_t value)
{
    p[0] = (uint8_t)(value >> 8);
    p[1] = (uint8_t)value;
}

void doc_store_u32(uint8_t *p, uint32_t value);

#endif
