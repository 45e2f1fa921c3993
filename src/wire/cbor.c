#include "src/wire/cbor.h"

/* Additional information from 24 on announces an argument of 1, 2, 4 or 8 bytes. */
enum { ONE_BYTE = 24, TWO_BYTES, FOUR_BYTES };

void doc_cbor_put_head(struct doc_writer *w, enum doc_cbor_major major, uint32_t value)
{
    unsigned info = FOUR_BYTES;

    if (value < ONE_BYTE)
        info = (unsigned)value;
    else if (value <= UINT8_MAX)
        info = ONE_BYTE;
    else if (value <= UINT16_MAX)
        info = TWO_BYTES;
    doc_writer_u8(w, (uint8_t)((unsigned)major << 5 | info));
    if (info >= ONE_BYTE)
        doc_writer_uint(w, value, (size_t)1 << (info - ONE_BYTE));
}

void doc_cbor_put_string(struct doc_writer *w, enum doc_cbor_major major, const void *bytes,
                         size_t len)
{
    doc_cbor_put_head(w, major, (uint32_t)len);
    doc_writer_bytes(w, bytes, len);
}

enum doc_cbor_major doc_cbor_read_head(struct doc_reader *r, uint32_t *value)
{
    unsigned first = doc_reader_u8(r);
    unsigned info = first & 31;

    *value = info;
    if (info > FOUR_BYTES)
        r->failed = true;
    else if (info >= ONE_BYTE)
        *value = doc_reader_uint(r, (size_t)1 << (info - ONE_BYTE));
    return (enum doc_cbor_major)(first >> 5);
}
