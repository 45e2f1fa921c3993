#include "daemon/format/cbor_item.h"

#include <cbor.h>

#if CBOR_MAJOR_VERSION == 0 && CBOR_MINOR_VERSION < 9
typedef size_t libcbor_length;
#else
typedef uint64_t libcbor_length;
#endif

enum { HEAD_MAX = 9, BYTE_TAG_REFERENCE = 0xc6, BYTE_SIMPLE = 0xe0 };

static void found(void *item, enum item_kind kind, uint64_t value, const uint8_t *bytes)
{
    if (value <= UINT32_MAX)
        *(struct item *)item = (struct item){ bytes, (uint32_t)value, (uint8_t)kind, false };
}

#define NUMBER_CALLBACK(name, type, kind)                                                          \
    static void name(void *item, type value)                                                       \
    {                                                                                              \
        found(item, kind, value, NULL);                                                            \
    }

NUMBER_CALLBACK(on_uint8, uint8_t, ITEM_UINT)
NUMBER_CALLBACK(on_uint16, uint16_t, ITEM_UINT)
NUMBER_CALLBACK(on_uint32, uint32_t, ITEM_UINT)
NUMBER_CALLBACK(on_uint64, uint64_t, ITEM_UINT)
NUMBER_CALLBACK(on_negative8, uint8_t, ITEM_NEGATIVE)
NUMBER_CALLBACK(on_negative16, uint16_t, ITEM_NEGATIVE)
NUMBER_CALLBACK(on_negative32, uint32_t, ITEM_NEGATIVE)
NUMBER_CALLBACK(on_negative64, uint64_t, ITEM_NEGATIVE)
NUMBER_CALLBACK(on_array, libcbor_length, ITEM_ARRAY)
NUMBER_CALLBACK(on_tag, uint64_t, ITEM_TAG)
NUMBER_CALLBACK(on_bool, bool, ITEM_BOOL)

static void on_bytes(void *item, cbor_data bytes, libcbor_length len)
{
    found(item, ITEM_BYTES, len, bytes);
}

static void on_text(void *item, cbor_data bytes, libcbor_length len)
{
    found(item, ITEM_TEXT, len, bytes);
}

static struct item decode(struct doc_reader *r)
{
    struct cbor_callbacks callbacks = cbor_empty_callbacks;
    struct item item = { 0 };

    callbacks.uint8 = on_uint8;
    callbacks.uint16 = on_uint16;
    callbacks.uint32 = on_uint32;
    callbacks.uint64 = on_uint64;
    callbacks.negint8 = on_negative8;
    callbacks.negint16 = on_negative16;
    callbacks.negint32 = on_negative32;
    callbacks.negint64 = on_negative64;
    callbacks.byte_string = on_bytes;
    callbacks.string = on_text;
    callbacks.array_start = on_array;
    callbacks.tag = on_tag;
    callbacks.boolean = on_bool;

    struct cbor_decoder_result result =
        cbor_stream_decode(r->buf + r->pos, r->len - r->pos, &callbacks, &item);
    if (result.status != CBOR_DECODER_FINISHED || !doc_reader_take(r, result.read))
        item.kind = ITEM_INVALID;
    return item;
}

struct item item_read(struct doc_reader *r)
{
    if (r->failed || r->pos == r->len)
        return (struct item){ 0 };

    /* libcbor takes the two heads that Packed CBOR refers with for unassigned, and refuses them. */
    uint8_t first = r->buf[r->pos];
    if (first == BYTE_TAG_REFERENCE) {
        r->pos++;
        return (struct item){ .kind = ITEM_TAG, .value = ITEM_TAG_REFERENCE };
    }
    if (first >= BYTE_SIMPLE && first < BYTE_SIMPLE + ITEM_SIMPLE_COUNT) {
        r->pos++;
        return (struct item){ .kind = ITEM_SIMPLE, .value = (uint32_t)(first - BYTE_SIMPLE) };
    }
    return decode(r);
}

bool item_skip(struct doc_reader *r)
{
    for (uint64_t pending = 1; pending > 0; pending--) {
        struct item item = item_read(r);

        if (item.kind == ITEM_INVALID)
            return false;
        if (item.kind == ITEM_ARRAY)
            pending += item.value;
        if (item.kind == ITEM_TAG)
            pending++;
    }
    return true;
}

static size_t encode_head(uint8_t out[HEAD_MAX], enum item_kind kind, uint32_t value)
{
    switch (kind) {
    case ITEM_NEGATIVE:
        return cbor_encode_negint(value, out, HEAD_MAX);
    case ITEM_BYTES:
        return cbor_encode_bytestring_start(value, out, HEAD_MAX);
    case ITEM_TEXT:
        return cbor_encode_string_start(value, out, HEAD_MAX);
    case ITEM_ARRAY:
        return cbor_encode_array_start(value, out, HEAD_MAX);
    case ITEM_TAG:
        return cbor_encode_tag(value, out, HEAD_MAX);
    case ITEM_BOOL:
        return cbor_encode_bool(value != 0, out, HEAD_MAX);
    case ITEM_SIMPLE:
        return cbor_encode_ctrl((uint8_t)value, out, HEAD_MAX);
    default:
        return cbor_encode_uint(value, out, HEAD_MAX);
    }
}

void item_write_head(struct doc_writer *w, enum item_kind kind, uint32_t value)
{
    uint8_t head[HEAD_MAX];

    doc_writer_bytes(w, head, encode_head(head, kind, value));
}
