#include "daemon/text/record.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/text/encode.h"
#include "daemon/text/svcb.h"
#include "daemon/text/types.h"
#include "src/dns/rdata.h"

/* dig breaks hex and base64 into words of 56 characters. */
enum { HEX_WORD_BYTES = 28, BASE64_WORD_BYTES = 42 };

const char *fqdn_to_text(const uint8_t *name, char out[FQDN_TEXT_MAX])
{
    doc_dns_name_to_text(out, name);
    if (name[0] != 0)
        memcpy(out + strlen(out), ".", 2);
    return out;
}

static bool put_bytes(FILE *out, struct doc_reader *r, size_t len, encode_fn *encode)
{
    const uint8_t *bytes = doc_reader_take(r, len);
    if (r->failed)
        return false;
    encode(out, bytes, len);
    return true;
}

static bool put_words(FILE *out, struct doc_reader *r, size_t word_len, encode_fn *encode)
{
    while (!r->failed && r->len - r->pos > word_len) {
        put_bytes(out, r, word_len, encode);
        fputc(' ', out);
    }
    return r->pos < r->len && put_bytes(out, r, r->len - r->pos, encode);
}

static bool put_quoted(FILE *out, struct doc_reader *r, size_t len)
{
    fputc('"', out);
    put_bytes(out, r, len, encode_string);
    fputc('"', out);
    return !r->failed;
}

static bool put_strings(FILE *out, struct doc_reader *r)
{
    while (put_quoted(out, r, doc_reader_u8(r)) && r->pos < r->len)
        fputc(' ', out);
    return !r->failed;
}

/* A CAA tag has no quotes, and holds letters and digits only (RFC 8659 section 4.1). */
static bool put_tag(FILE *out, struct doc_reader *r)
{
    size_t len = doc_reader_u8(r);
    const uint8_t *tag = doc_reader_take(r, len);

    for (size_t i = 0; tag && i < len; i++) {
        if (tag[i] > '~' || !isalnum(tag[i]))
            return false;
        fputc(tag[i], out);
    }
    return len > 0;
}

static bool put_name(FILE *out, struct doc_reader *r)
{
    uint8_t name[DOC_DNS_NAME_MAX];
    char text[FQDN_TEXT_MAX];
    size_t start = r->pos;
    size_t len = doc_dns_name_read(r, name);

    /* A compression pointer means nothing outside its message. */
    if (len == 0 || r->pos - start != len)
        return false;
    fputs(fqdn_to_text(name, text), out);
    return true;
}

static unsigned days_in_year(unsigned year)
{
    return year % 4 == 0 && year != 2100 ? 366 : 365;
}

/* Counted by hand, because a 32-bit time_t ends in 2038 and these times in 2106. */
static void put_time(FILE *out, uint32_t seconds)
{
    unsigned month_days[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
    unsigned day = seconds / 86400;
    unsigned rest = seconds % 86400;
    unsigned year = 1970;
    unsigned month = 0;

    while (day >= days_in_year(year))
        day -= days_in_year(year++);
    month_days[1] += days_in_year(year) - 365;
    while (month < 11 && day >= month_days[month])
        day -= month_days[month++];
    fprintf(out, "%u%02u%02u%02u%02u%02u", year, month + 1, day + 1, rest / 3600, rest / 60 % 60,
            rest % 60);
}

/* RFC 4034 section 4.1.2 */
static bool put_bitmap(FILE *out, struct doc_reader *r)
{
    char text[MNEMONIC_MAX];

    while (r->pos < r->len) {
        unsigned window = doc_reader_u8(r);
        unsigned len = doc_reader_u8(r);
        const uint8_t *bits = doc_reader_take(r, len);
        if (r->failed || len == 0 || len > 32)
            return false;
        for (unsigned i = 0; i < 8 * len; i++)
            if (bits[i / 8] & 0x80 >> i % 8)
                fprintf(out, " %s", type_to_text((uint16_t)(window << 8 | i), text));
    }
    return true;
}

static bool put_counted(FILE *out, struct doc_reader *r, encode_fn *encode)
{
    size_t len = doc_reader_u8(r);
    if (len == 0)
        fputc('-', out);
    return put_bytes(out, r, len, encode);
}

static bool put_field(FILE *out, struct doc_reader *r, char field)
{
    char text[MNEMONIC_MAX];

    switch (field) {
    case 'a':
        return put_bytes(out, r, 4, encode_address);
    case 'A':
        return put_bytes(out, r, 16, encode_address);
    case 'n':
        return put_name(out, r);
    case 's':
        return put_quoted(out, r, doc_reader_u8(r));
    case 'S':
        return put_strings(out, r);
    case 'q':
        return put_quoted(out, r, r->len - r->pos);
    case 'w':
        return put_tag(out, r);
    case 'x':
        return put_words(out, r, HEX_WORD_BYTES, encode_hex);
    case 'b':
        return put_words(out, r, BASE64_WORD_BYTES, encode_base64);
    case 'h':
        return put_counted(out, r, encode_hex);
    case 'z':
        return put_counted(out, r, encode_base32hex);
    case 'm':
        return put_bitmap(out, r);
    case 'p':
        return svcb_put_params(out, r);
    case 't':
        fputs(type_to_text(doc_reader_u16(r), text), out);
        return true;
    case 'T':
        put_time(out, doc_reader_u32(r));
        return true;
    default: /* a number of that many bytes */
        fprintf(out, "%" PRIu32, doc_reader_uint(r, (size_t)(field - '0')));
        return true;
    }
}

static bool put_fields(FILE *out, struct doc_reader *r, const char *fields)
{
    for (const char *field = fields; *field; field++) {
        /* Lists, which may be empty, put a space before each item themselves. */
        if (field != fields && !strchr("mp", *field))
            fputc(' ', out);
        if (!put_field(out, r, *field) || r->failed)
            return false;
    }
    return r->pos == r->len;
}

static void encode_generic(FILE *out, const uint8_t *bytes, size_t len)
{
    struct doc_reader r = { .buf = bytes, .len = len };

    fprintf(out, "\\# %zu%s", len, len > 0 ? " " : "");
    put_words(out, &r, HEX_WORD_BYTES, encode_hex);
}

char *rdata_to_text(const struct doc_dns_new_record *record)
{
    struct doc_reader r = { .buf = record->rdata, .len = record->rdata_len };
    const char *fields = type_fields(record->type);
    struct text text;

    /* Addresses mean something else in other classes. */
    if (fields && (record->rclass == DOC_DNS_CLASS_IN || !strpbrk(fields, "aA"))) {
        if (!text_open(&text))
            return NULL;
        bool fits = put_fields(text.out, &r, fields);
        char *typed = text_close(&text, fits);
        if (fits)
            return typed;
    }
    return encode_to_text(encode_generic, record->rdata, record->rdata_len);
}

bool records_each(const uint8_t *msg, size_t len, enum doc_dns_section section,
                  record_visit_fn *visit, void *user)
{
    uint8_t name[DOC_DNS_NAME_MAX];
    uint8_t rdata[DOC_DNS_MESSAGE_MAX];
    struct doc_dns_parser parser;
    struct doc_dns_record at;

    if (!doc_dns_parse_begin(&parser, msg, len))
        return false;
    while (doc_dns_parse_next(&parser, &at)) {
        struct doc_writer w = { .buf = rdata, .cap = sizeof rdata };
        if (at.section != section)
            continue;
        if (!doc_dns_get_name(msg, len, at.name_pos, name) ||
            doc_dns_rdata_expand(msg, &at, &w) != DOC_OK)
            return false;
        struct doc_dns_new_record record = { name, at.type, at.rclass, at.ttl, rdata, w.len };
        if (!visit(user, &record))
            return false;
    }
    return !parser.reader.failed;
}
