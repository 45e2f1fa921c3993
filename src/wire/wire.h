/* Bounds-checked cursors. Do several steps, then check `failed` before acting on any. */
#ifndef DOC_WIRE_H
#define DOC_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
const uint8_t *doc_reader_take(struct doc_reader *r, size_t len);
uint32_t doc_reader_uint(struct doc_reader *r, size_t len);
uint8_t doc_reader_u8(struct doc_reader *r);
uint16_t doc_reader_u16(struct doc_reader *r);
uint32_t doc_reader_u32(struct doc_reader *r);

/* Claims len bytes for the caller to fill; NULL when they do not fit. */
uint8_t *doc_writer_reserve(struct doc_writer *w, size_t len);
/* bytes may overlap the writer's buffer. */
void doc_writer_bytes(struct doc_writer *w, const void *bytes, size_t len);
void doc_writer_uint(struct doc_writer *w, uint32_t value, size_t len);
void doc_writer_u8(struct doc_writer *w, uint8_t value);
void doc_writer_u16(struct doc_writer *w, uint16_t value);
void doc_writer_u32(struct doc_writer *w, uint32_t value);

/*
 * memmove, with no pointer needed for no bytes. What runs in firmware copies with this, because
 * newlib's memcpy and memmove together would be a twentieth of the whole client.
 */
void doc_copy(void *to, const void *from, size_t len);

/* For fields whose place has been checked already. */
uint16_t doc_load_u16(const uint8_t *p);
void doc_store_u16(uint8_t *p, uint16_t value);
void doc_store_u32(uint8_t *p, uint32_t value);

#endif
