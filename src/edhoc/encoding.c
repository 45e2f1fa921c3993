#include "src/edhoc/encoding.h"

#include <string.h>

enum doc_cbor_major doc_edhoc_peek(const struct doc_reader *r)
{
    return r->failed || r->pos == r->len ? DOC_CBOR_SIMPLE
                                         : (enum doc_cbor_major)(r->buf[r->pos] >> 5);
}

uint32_t doc_edhoc_read_head(struct doc_reader *r, enum doc_cbor_major major)
{
    uint8_t shortest[5];
    struct doc_writer w = { shortest, sizeof shortest, 0, false };
    size_t start = r->pos;
    uint32_t value = 0;
    bool found = doc_cbor_read_head(r, &value) == major;

    doc_cbor_put_head(&w, major, value);
    r->failed = r->failed || !found || r->pos - start != w.len;
    return r->failed ? 0 : value;
}

uint32_t doc_edhoc_read_int(struct doc_reader *r)
{
    if (doc_edhoc_peek(r) != DOC_CBOR_NEGATIVE)
        return doc_edhoc_read_head(r, DOC_CBOR_UINT);
    doc_edhoc_read_head(r, DOC_CBOR_NEGATIVE);
    return UINT32_MAX;
}

struct doc_span doc_edhoc_read_string(struct doc_reader *r, enum doc_cbor_major major)
{
    uint32_t len = doc_edhoc_read_head(r, major);

    r->failed = r->failed || len > r->len;
    const uint8_t *bytes = doc_reader_take(r, (size_t)len);
    return (struct doc_span){ bytes, bytes ? (size_t)len : 0 };
}

static bool is_small_integer(uint8_t byte)
{
    return byte < 0x18 || (byte >= 0x20 && byte < 0x38);
}

void doc_edhoc_put_id(struct doc_writer *w, const uint8_t *id, size_t len)
{
    if (len == 1 && is_small_integer(id[0]))
        doc_writer_u8(w, id[0]);
    else
        doc_cbor_put_string(w, DOC_CBOR_BYTES, id, len);
}

struct doc_span doc_edhoc_read_id(struct doc_reader *r)
{
    if (!r->failed && r->pos < r->len && is_small_integer(r->buf[r->pos]))
        return (struct doc_span){ doc_reader_take(r, 1), 1 };

    struct doc_span id = doc_edhoc_read_string(r, DOC_CBOR_BYTES);
    if (id.len == 1 && is_small_integer(id.bytes[0]))
        r->failed = true;
    return id;
}

void doc_edhoc_read_connection_id(struct doc_reader *r, struct doc_oscore_field *id)
{
    struct doc_span found = doc_edhoc_read_id(r);

    *id = (struct doc_oscore_field){ 0 };
    r->failed = r->failed || found.len > sizeof id->bytes;
    if (!r->failed && found.len > 0) {
        id->len = (uint8_t)found.len;
        memcpy(id->bytes, found.bytes, found.len);
    }
}

enum doc_edhoc_result doc_edhoc_read_ead(struct doc_reader *r)
{
    bool critical = false;

    while (!r->failed && r->pos < r->len) {
        critical = critical || doc_edhoc_peek(r) == DOC_CBOR_NEGATIVE;
        doc_edhoc_read_int(r);
        if (doc_edhoc_peek(r) == DOC_CBOR_BYTES)
            doc_edhoc_read_string(r, DOC_CBOR_BYTES);
    }
    if (r->failed)
        return DOC_EDHOC_MALFORMED;
    return critical ? DOC_EDHOC_CRITICAL_EAD : DOC_EDHOC_OK;
}
