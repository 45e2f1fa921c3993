#include "src/wire/wire.h"

#include <string.h>

const uint8_t *doc_reader_take(struct doc_reader *r, size_t len)
{
    /* Subtract: pos + len could wrap. */
    if (r->failed || r->len - r->pos < len) {
        r->failed = true;
        return NULL;
    }
    r->pos += len;
    return r->buf + (r->pos - len);
}

uint32_t doc_reader_uint(struct doc_reader *r, size_t len)
{
    const uint8_t *p = doc_reader_take(r, len);
    uint32_t value = 0;

    for (size_t i = 0; p && i < len; i++)
        value = value << 8 | p[i];
    return value;
}

uint8_t doc_reader_u8(struct doc_reader *r)
{
    return (uint8_t)doc_reader_uint(r, 1);
}

uint16_t doc_reader_u16(struct doc_reader *r)
{
    return (uint16_t)doc_reader_uint(r, 2);
}

uint32_t doc_reader_u32(struct doc_reader *r)
{
    return doc_reader_uint(r, 4);
}

uint8_t *doc_writer_reserve(struct doc_writer *w, size_t len)
{
    if (w->failed || w->cap - w->len < len) {
        w->failed = true;
        return NULL;
    }
    w->len += len;
    return w->buf + (w->len - len);
}

void doc_copy(void *to, const void *from, size_t len)
{
#ifdef __OPTIMIZE_SIZE__
    bool backwards = (uintptr_t)to > (uintptr_t)from;

    for (size_t done = 0; done < len; done++) {
        size_t i = backwards ? len - 1 - done : done;

        ((uint8_t *)to)[i] = ((const uint8_t *)from)[i];
    }
#else
    if (len > 0)
        memmove(to, from, len);
#endif
}

void doc_writer_bytes(struct doc_writer *w, const void *bytes, size_t len)
{
    uint8_t *p = len ? doc_writer_reserve(w, len) : NULL;

    if (p)
        doc_copy(p, bytes, len);
}

void doc_writer_uint(struct doc_writer *w, uint32_t value, size_t len)
{
    uint8_t *p = doc_writer_reserve(w, len);

    for (; p && len > 0; value >>= 8)
        p[--len] = (uint8_t)value;
}

void doc_writer_u8(struct doc_writer *w, uint8_t value)
{
    doc_writer_uint(w, value, 1);
}

void doc_writer_u16(struct doc_writer *w, uint16_t value)
{
    doc_writer_uint(w, value, 2);
}

void doc_writer_u32(struct doc_writer *w, uint32_t value)
{
    doc_writer_uint(w, value, 4);
}

uint16_t doc_load_u16(const uint8_t *p)
{
    /* Unsigned, because int may be 16 bits. */
    return (uint16_t)((unsigned)p[0] << 8 | p[1]);
}

void doc_store_u16(uint8_t *p, uint16_t value)
{
    p[0] = (uint8_t)(value >> 8);
    p[1] = (uint8_t)value;
}

void doc_store_u32(uint8_t *p, uint32_t value)
{
    doc_store_u16(p, (uint16_t)(value >> 16));
    doc_store_u16(p + 2, (uint16_t)value);
}
