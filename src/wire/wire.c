#include "src/wire/wire.h"

#include <string.h>

/* Calls to these were a third of a cache hit. A build for size still has just this one copy. */
extern inline const uint8_t *doc_reader_take(struct doc_reader *r, size_t len);
extern inline uint32_t doc_reader_uint(struct doc_reader *r, size_t len);
extern inline uint8_t doc_reader_u8(struct doc_reader *r);
extern inline uint16_t doc_reader_u16(struct doc_reader *r);
extern inline uint32_t doc_reader_u32(struct doc_reader *r);
extern inline uint8_t *doc_writer_reserve(struct doc_writer *w, size_t len);
extern inline void doc_writer_uint(struct doc_writer *w, uint32_t value, size_t len);
extern inline void doc_writer_u8(struct doc_writer *w, uint8_t value);
extern inline void doc_writer_u16(struct doc_writer *w, uint16_t value);
extern inline void doc_writer_u32(struct doc_writer *w, uint32_t value);
extern inline uint16_t doc_load_u16(const uint8_t *p);
extern inline void doc_store_u16(uint8_t *p, uint16_t value);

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

void *doc_zero(void *bytes, size_t len)
{
#ifdef __OPTIMIZE_SIZE__
    while (len-- > 0) /* volatile, or the compiler would call memset */
        ((volatile uint8_t *)bytes)[len] = 0;
    return bytes;
#else
    return len > 0 ? memset(bytes, 0, len) : bytes;
#endif
}

bool doc_equal(const void *a, const void *b, size_t len)
{
    unsigned difference = 0;

    while (len-- > 0)
        difference |= (unsigned)(((const uint8_t *)a)[len] ^ ((const uint8_t *)b)[len]);
    return difference == 0;
}

void doc_writer_bytes(struct doc_writer *w, const void *bytes, size_t len)
{
    uint8_t *p = len ? doc_writer_reserve(w, len) : NULL;

    if (p)
        doc_copy(p, bytes, len);
}

void doc_store_u32(uint8_t *p, uint32_t value)
{
    doc_store_u16(p, (uint16_t)(value >> 16));
    doc_store_u16(p + 2, (uint16_t)value);
}
