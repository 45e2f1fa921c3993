#include "src/coap/message.h"

enum { VERSION = 1 };

/* An option's delta and length are nibbles, extended by one or two bytes (section 3.1). */
enum { ONE_BYTE = 13, TWO_BYTES = 14, RESERVED = 15, TWO_BYTES_FROM = 269 };

static uint32_t read_extended(struct doc_reader *r, unsigned nibble)
{
    if (nibble == RESERVED)
        r->failed = true;
    if (nibble < ONE_BYTE)
        return nibble;
    bool is_long = nibble != ONE_BYTE;

    return (is_long ? TWO_BYTES_FROM : ONE_BYTE) + doc_reader_uint(r, 1U + is_long);
}

static bool read_option(struct doc_reader *r, struct doc_coap_option *option)
{
    unsigned first = doc_reader_u8(r);
    uint32_t number = option->number + read_extended(r, first >> 4);
    uint32_t len = read_extended(r, first & 15);

    if (number > UINT16_MAX || len > UINT16_MAX)
        r->failed = true;
    option->number = (uint16_t)number;
    option->len = (size_t)len;
    option->value = doc_reader_take(r, option->len);
    return !r->failed;
}

enum doc_status doc_coap_parse_body(struct doc_coap_message *m, uint8_t *buf, size_t len)
{
    struct doc_reader r = { .buf = buf, .len = len };
    struct doc_coap_option option = { 0 };

    while (r.pos < len && buf[r.pos] != DOC_COAP_PAYLOAD_MARKER)
        if (!read_option(&r, &option))
            return DOC_MALFORMED;
    m->options = buf;
    m->options_len = r.pos;
    /* A marker must have a payload after it. */
    if (r.pos < len && ++r.pos == len)
        return DOC_MALFORMED;
    m->payload = buf + r.pos;
    m->payload_len = len - r.pos;
    return DOC_OK;
}

enum doc_status doc_coap_parse(struct doc_coap_message *m, uint8_t *buf, size_t len)
{
    struct doc_coap_header *h = &m->header;

    if (len < 4 || buf[0] >> 6 != VERSION)
        return DOC_INVALID;
    size_t token_len = buf[0] & 15U;

    doc_zero(m, sizeof *m);
    h->type = buf[0] >> 4 & 3;
    h->code = buf[1];
    h->id = doc_load_u16(buf + 2);
    if (token_len > DOC_COAP_TOKEN_MAX || token_len > len - 4 ||
        (h->code == DOC_COAP_EMPTY && len > 4))
        return DOC_MALFORMED;
    h->token_len = (uint8_t)token_len;
    doc_copy(h->token, buf + 4, token_len);
    return doc_coap_parse_body(m, buf + 4 + token_len, len - 4 - token_len);
}

bool doc_coap_next_option(const struct doc_coap_message *m, struct doc_coap_option *option)
{
    struct doc_reader r = { .buf = m->options, .len = m->options_len };

    if (option->value)
        r.pos = (size_t)(option->value - m->options) + option->len;
    return r.pos < r.len && read_option(&r, option);
}

DOC_NOINLINE bool doc_coap_find(const struct doc_coap_message *m, uint16_t number,
                                struct doc_coap_option *option)
{
    *option = (struct doc_coap_option){ 0 };
    while (doc_coap_next_option(m, option))
        if (option->number >= number)
            return option->number == number;
    return false;
}

static uint32_t uint_of(const struct doc_coap_option *option)
{
    struct doc_reader r = { .buf = option->value, .len = option->len };

    return doc_reader_uint(&r, option->len);
}

bool doc_coap_find_uint(const struct doc_coap_message *m, uint16_t number, uint32_t *value)
{
    struct doc_coap_option option;

    if (!doc_coap_find(m, number, &option) || option.len > 4)
        return false;
    *value = uint_of(&option);
    return true;
}

enum doc_status doc_coap_find_block(const struct doc_coap_message *m, uint16_t number,
                                    struct doc_coap_block *block)
{
    struct doc_coap_option option;

    if (!doc_coap_find(m, number, &option))
        return DOC_AGAIN;
    uint32_t value = uint_of(&option);

    if (option.len > 3 || (value & 7) > DOC_COAP_SZX_MAX)
        return DOC_MALFORMED;
    *block = (struct doc_coap_block){ value >> 4, (value & 8) != 0, (uint8_t)(value & 7) };
    return DOC_OK;
}

void doc_coap_begin(struct doc_coap_writer *w, uint8_t *buf, size_t cap,
                    const struct doc_coap_header *header)
{
    *w = (struct doc_coap_writer){ .out = { .buf = buf, .cap = cap } };
    uint32_t first = VERSION << 6 | (uint32_t)header->type << 4 | header->token_len;

    doc_writer_u32(&w->out, first << 24 | (uint32_t)header->code << 16 | header->id);
    doc_writer_bytes(&w->out, header->token, header->token_len);
}

/* Returns the nibble. */
static DOC_NOINLINE unsigned put_extended(struct doc_writer *out, size_t value)
{
    if (value < ONE_BYTE)
        return (unsigned)value;
    bool is_long = value >= TWO_BYTES_FROM;

    doc_writer_uint(out, (uint32_t)value - (is_long ? TWO_BYTES_FROM : ONE_BYTE), 1U + is_long);
    return is_long ? TWO_BYTES : ONE_BYTE;
}

void doc_coap_put_option_head(struct doc_coap_writer *w, uint16_t number, size_t len)
{
    if (number < w->last_option || (uint16_t)len != len)
        w->out.failed = true;
    uint8_t *first = doc_writer_reserve(&w->out, 1);
    size_t values[] = { (size_t)number - w->last_option, len };
    unsigned nibbles = 0;

    for (size_t i = 0; i < 2; i++)
        nibbles = nibbles << 4 | put_extended(&w->out, values[i]);
    if (first)
        *first = (uint8_t)nibbles;
    w->last_option = number;
}

void doc_coap_put_option(struct doc_coap_writer *w, uint16_t number, const void *value, size_t len)
{
    doc_coap_put_option_head(w, number, len);
    doc_writer_bytes(&w->out, value, len);
}

void doc_coap_put_uint(struct doc_coap_writer *w, uint16_t number, uint32_t value)
{
    size_t len = 0;

    for (uint32_t rest = value; rest != 0; rest >>= 8)
        len++;
    doc_coap_put_option_head(w, number, len);
    doc_writer_uint(&w->out, value, len);
}

void doc_coap_put_block(struct doc_coap_writer *w, uint16_t number,
                        const struct doc_coap_block *block)
{
    doc_coap_put_uint(w, number, block->number << 4 | (block->more ? 8U : 0U) | block->szx);
}

void doc_coap_put_payload(struct doc_coap_writer *w, const void *payload, size_t len)
{
    if (len > 0)
        doc_writer_u8(&w->out, DOC_COAP_PAYLOAD_MARKER);
    doc_writer_bytes(&w->out, payload, len);
}
