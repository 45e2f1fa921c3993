/* From dns+cbor to the classic format. Errors are sticky: the first one is reported. */
#include "daemon/format/dns_cbor.h"

#include <string.h>

#include "daemon/format/dns_cbor_rules.h"
#include "daemon/format/unpack.h"
#include "src/dns/builder.h"

enum { RECORD_SECTIONS = 3, RCODE_MAX = 4095 };

struct decoder {
    const struct item *items;
    size_t count, pos;
    const char *problem;
    struct doc_dns_builder builder;
    uint16_t flags;
    bool has_question;
    struct doc_dns_question question; /* the first: it stands in for what a record leaves out */
    enum doc_dns_section section;
    struct doc_writer data; /* of the record in hand */
};

static void refuse(struct decoder *d, const char *problem)
{
    if (!d->problem)
        d->problem = problem;
}

static bool next_is(const struct decoder *d, enum item_kind kind)
{
    return !d->problem && d->pos < d->count && d->items[d->pos].kind == kind;
}

static bool skip_if(struct decoder *d, enum item_kind kind)
{
    bool found = next_is(d, kind);

    d->pos += found ? 1 : 0;
    return found;
}

static struct item take(struct decoder *d, enum item_kind kind, const char *otherwise)
{
    if (next_is(d, kind))
        return d->items[d->pos++];
    refuse(d, otherwise);
    return (struct item){ .bytes = (const uint8_t *)"" };
}

/* Whether the open array has another member. Steps out of it if not. */
static bool more(struct decoder *d)
{
    return !d->problem && !skip_if(d, ITEM_END);
}

static uint32_t take_number(struct decoder *d, uint32_t max)
{
    uint32_t value = take(d, ITEM_UINT, "a number is missing").value;

    if (value > max)
        refuse(d, "a number is too large for its field");
    return value;
}

static uint16_t take_u16(struct decoder *d)
{
    return (uint16_t)take_number(d, UINT16_MAX);
}

static uint32_t take_optional(struct decoder *d, uint32_t max, uint32_t otherwise)
{
    return next_is(d, ITEM_UINT) ? take_number(d, max) : otherwise;
}

static uint16_t take_optional_u16(struct decoder *d, uint16_t otherwise)
{
    return (uint16_t)take_optional(d, UINT16_MAX, otherwise);
}

static void take_name(struct decoder *d, uint8_t *name)
{
    struct doc_writer w = { name, DOC_DNS_NAME_MAX, 0, false };

    do {
        struct item label = take(d, ITEM_TEXT, "a name is missing");

        if (label.value == 0 && w.len == 0 && !next_is(d, ITEM_TEXT))
            break;
        if (label.value == 0 || label.value > DOC_DNS_LABEL_MAX)
            refuse(d, "a label is empty or longer than 63 bytes");
        doc_writer_u8(&w, (uint8_t)label.value);
        doc_writer_bytes(&w, label.bytes, label.value);
    } while (next_is(d, ITEM_TEXT));
    doc_writer_u8(&w, 0);
    if (w.failed)
        refuse(d, "a name is longer than 255 bytes");
    if (d->problem)
        name[0] = 0;
}

static void copy_name(struct decoder *d)
{
    uint8_t name[DOC_DNS_NAME_MAX];

    take_name(d, name);
    doc_writer_bytes(&d->data, name, doc_dns_name_len(name));
}

/* EDNS options and SvcParams have the same form, in both formats. */
static void copy_pairs(struct decoder *d)
{
    take(d, ITEM_ARRAY, "a list of options is missing");
    while (more(d)) {
        doc_writer_u16(&d->data, take_u16(d));
        struct item value = take(d, ITEM_BYTES, "an option has no value");
        doc_writer_u16(&d->data, (uint16_t)value.value);
        doc_writer_bytes(&d->data, value.bytes, value.value);
    }
}

static void copy_soa(struct decoder *d)
{
    uint32_t numbers[DNS_CBOR_SOA_NUMBERS];

    copy_name(d);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = take_number(d, UINT32_MAX);
    copy_name(d);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        doc_writer_u32(&d->data, numbers[i]);
}

static void copy_srv(struct decoder *d)
{
    doc_writer_u16(&d->data, take_u16(d));
    uint16_t second = take_u16(d);
    bool has_weight = next_is(d, ITEM_UINT);
    doc_writer_u16(&d->data, has_weight ? second : 0);
    doc_writer_u16(&d->data, has_weight ? take_u16(d) : second);
    copy_name(d);
}

static void copy_svcb(struct decoder *d)
{
    doc_writer_u16(&d->data, take_optional_u16(d, 0));
    if (next_is(d, ITEM_TEXT))
        copy_name(d);
    else
        doc_writer_u8(&d->data, 0);
    copy_pairs(d);
}

static void copy_fields(struct decoder *d, uint16_t type)
{
    if (type == DOC_DNS_SOA) {
        copy_soa(d);
    } else if (type == DOC_DNS_MX) {
        doc_writer_u16(&d->data, take_u16(d));
        copy_name(d);
    } else if (type == DOC_DNS_SRV) {
        copy_srv(d);
    } else if (type == DOC_DNS_SVCB || type == DOC_DNS_HTTPS) {
        copy_svcb(d);
    } else if (dns_cbor_data_is_name(type)) {
        copy_name(d);
    } else {
        refuse(d, "a record's data must be a byte string for its type");
    }
}

static void copy_classic_data(struct decoder *d, uint16_t type, const uint8_t *bytes, size_t len)
{
    struct doc_dns_record record = { .type = type, .rdata_len = (uint16_t)len };

    /* Expanding changes nothing unless the data holds a pointer, which has no meaning here. */
    if (len > UINT16_MAX || doc_dns_rdata_expand(bytes, &record, &d->data) != DOC_OK ||
        d->data.len != len || memcmp(d->data.buf, bytes, len) != 0)
        refuse(d, "a record's data is malformed for its type");
}

static void add_record(struct decoder *d, struct doc_dns_new_record *record)
{
    record->rdata = d->data.buf;
    record->rdata_len = d->data.len;
    if (!d->problem && !d->data.failed)
        doc_dns_build_record(&d->builder, d->section, record);
    if (d->data.failed || d->builder.writer.failed)
        refuse(d, "it is too large in the classic format");
    d->data.len = 0;
}

static void decode_data(struct decoder *d, struct doc_dns_new_record *record, bool in_set)
{
    if (next_is(d, ITEM_BYTES)) {
        struct item data = d->items[d->pos++];
        copy_classic_data(d, record->type, data.bytes, data.value);
    } else if (skip_if(d, ITEM_ARRAY)) {
        copy_fields(d, record->type);
        take(d, ITEM_END, "a record's data has too many fields");
    } else if (!in_set && dns_cbor_data_is_name(record->type)) {
        copy_name(d);
    } else {
        refuse(d, "a record has no data that fits its type");
    }
    add_record(d, record);
}

static void decode_set(struct decoder *d, struct doc_dns_new_record *record)
{
    if (!take(d, ITEM_BOOL, "").value || !skip_if(d, ITEM_ARRAY))
        refuse(d, "a record set is not `true` and an array");
    do
        decode_data(d, record, true);
    while (more(d));
}

static void decode_standard(struct decoder *d)
{
    uint8_t name[DOC_DNS_NAME_MAX];
    struct doc_dns_new_record record = { .name = next_is(d, ITEM_TEXT) ? name : d->question.name };

    if (record.name == name)
        take_name(d, name);
    record.ttl = take_number(d, UINT32_MAX);
    record.type = take_optional_u16(d, d->question.type);
    if (!d->has_question && (record.name != name || !next_is(d, ITEM_UINT)))
        refuse(d, "a record leans on a question that is not there");
    record.rclass = take_optional_u16(d, d->question.rclass);
    if (next_is(d, ITEM_BOOL))
        decode_set(d, &record);
    else
        decode_data(d, &record, false);
    take(d, ITEM_END, "items follow a record's data");
}

/*
 * The grammar's range is that of the whole RCODE, whose lower four bits are in the header too. The
 * draft's own prototype sends the upper bits alone, which shows when they differ from those four.
 */
static uint32_t take_upper_rcode(struct decoder *d)
{
    uint32_t rcode = take_optional(d, RCODE_MAX, 0);

    if ((rcode & DOC_DNS_RCODE_MASK) == (d->flags & DOC_DNS_RCODE_MASK))
        return rcode >> 4;
    if (rcode > UINT8_MAX)
        refuse(d, "the OPT record's RCODE contradicts the header's");
    return rcode;
}

static void decode_opt(struct decoder *d)
{
    struct doc_dns_new_record record = { .name = (const uint8_t *)"", .type = DOC_DNS_OPT };

    take(d, ITEM_ARRAY, "an OPT record is not an array");
    record.rclass = take_optional_u16(d, DNS_CBOR_UDP_SIZE);
    copy_pairs(d);
    record.ttl = take_optional_u16(d, 0);
    record.ttl |= take_upper_rcode(d) << 24;
    record.ttl |= take_optional(d, UINT8_MAX, 0) << 16;
    take(d, ITEM_END, "an OPT record has too many fields");
    add_record(d, &record);
}

static void decode_classic_record(struct decoder *d)
{
    struct item item = take(d, ITEM_BYTES, "a section holds something that is no record");
    struct doc_reader r = { item.bytes, item.value, 0, false };
    struct doc_dns_new_record record = { .name = item.bytes };

    dns_cbor_read_whole_name(&r, NULL);
    record.type = doc_reader_u16(&r);
    record.rclass = doc_reader_u16(&r);
    record.ttl = doc_reader_u32(&r);
    uint16_t len = doc_reader_u16(&r);
    const uint8_t *data = doc_reader_take(&r, len);
    if (r.failed || r.pos != r.len)
        refuse(d, "a record in the classic format is malformed");
    else
        copy_classic_data(d, record.type, data, len);
    add_record(d, &record);
}

static void decode_section(struct decoder *d, enum doc_dns_section section)
{
    d->section = section;
    take(d, ITEM_ARRAY, "a section is missing");
    while (more(d)) {
        if (skip_if(d, ITEM_ARRAY))
            decode_standard(d);
        else if (skip_if(d, ITEM_TAG))
            decode_opt(d);
        else
            decode_classic_record(d);
    }
}

static size_t count_arrays_left(const struct decoder *d)
{
    size_t arrays = 0;
    size_t depth = 1;

    for (size_t i = d->pos; i < d->count && depth > 0; i++) {
        if (d->items[i].kind == ITEM_ARRAY && depth++ == 1)
            arrays++;
        if (d->items[i].kind == ITEM_END)
            depth--;
    }
    return arrays;
}

/* The sections that remain, at most `most`, are the last ones of the classic format. */
static void decode_last_sections(struct decoder *d, size_t most)
{
    size_t left = count_arrays_left(d);

    if (left > most)
        refuse(d, "it has too many sections");
    for (; left > 0 && !d->problem; left--)
        decode_section(d, (enum doc_dns_section)(DOC_DNS_ADDITIONAL + 1 - left));
    take(d, ITEM_END, "a section is not an array");
}

static void add_question(struct decoder *d, const struct doc_dns_question *question)
{
    if (!d->has_question)
        d->question = *question;
    d->has_question = true;
    doc_dns_build_question(&d->builder, question);
    if (d->builder.writer.failed)
        refuse(d, "it is too large in the classic format");
}

static void decode_questions(struct decoder *d)
{
    take(d, ITEM_ARRAY, "the question is missing");
    while (more(d)) {
        struct doc_dns_question question;

        take_name(d, question.name);
        question.type = take_optional_u16(d, DOC_DNS_AAAA);
        question.rclass = take_optional_u16(d, DOC_DNS_CLASS_IN);
        add_question(d, &question);
    }
}

static void decode_flags(struct decoder *d, uint16_t otherwise, const struct doc_writer *out)
{
    d->flags = take_optional_u16(d, otherwise);
    doc_dns_build_begin(&d->builder, out->buf, out->cap, 0, d->flags);
}

static void decode_query(struct decoder *d, bool *include_question, const struct doc_writer *out)
{
    *include_question = next_is(d, ITEM_BOOL) && take(d, ITEM_BOOL, "").value;
    decode_flags(d, 0, out);
    decode_questions(d);
    decode_last_sections(d, RECORD_SECTIONS);
}

/* The questions of the query, for a response that leaves them out. */
struct known {
    const struct doc_dns_question *question;
    struct qtypes types;
};

static void add_known_questions(struct decoder *d, const struct known *known)
{
    struct doc_dns_question question = *known->question;

    for (size_t i = 0; i < known->types.count; i++) {
        question.type = known->types.items[i];
        add_question(d, &question);
    }
}

static void decode_response(struct decoder *d, const struct known *known,
                            const struct doc_writer *out)
{
    decode_flags(d, DOC_DNS_QR, out);

    /* The grammar has no empty sections, but the draft's examples do: read them where clear. */
    uint8_t first = next_is(d, ITEM_ARRAY) ? d->items[d->pos + 1].kind : ITEM_INVALID;
    if (first == ITEM_END && count_arrays_left(d) > 1)
        refuse(d, "its empty first section could be the question or the answer");
    if (first == ITEM_TEXT)
        decode_questions(d);
    else if (known->question)
        add_known_questions(d, known);
    decode_section(d, DOC_DNS_ANSWER);
    decode_last_sections(d, RECORD_SECTIONS - 1);
}

static bool finish(struct decoder *d, struct doc_writer *out, struct error *error)
{
    if (d->pos != d->count)
        refuse(d, "items follow the message");
    if (d->builder.writer.failed)
        refuse(d, "it is too large in the classic format");
    if (!d->problem && doc_dns_validate(out->buf, d->builder.writer.len) != DOC_OK)
        refuse(d, "its records do not make a valid DNS message");
    if (d->problem)
        return fail(error, "%s", d->problem);
    out->len = d->builder.writer.len;
    return true;
}

/* include_question is NULL for a response. */
static bool decode(const uint8_t *cbor, size_t len, bool packed, bool *include_question,
                   const struct known *known, struct doc_writer *out, struct error *error)
{
    struct unpacked unpacked;
    bool ok = unpack(cbor, len, packed, &unpacked, error);

    if (ok) {
        uint8_t data[UINT16_MAX];
        struct decoder d = { .items = unpacked.items,
                             .count = unpacked.count,
                             .data = { data, sizeof data, 0, false } };

        take(&d, ITEM_ARRAY, "it is not an array");
        if (include_question)
            decode_query(&d, include_question, out);
        else
            decode_response(&d, known, out);
        ok = finish(&d, out, error);
    }
    unpacked_fini(&unpacked);
    return ok || fail_within(error, "bad dns+cbor message");
}

bool dns_cbor_decode_query(const uint8_t *cbor, size_t len, bool *include_question,
                           struct doc_writer *out, struct error *error)
{
    return decode(cbor, len, false, include_question, &(struct known){ 0 }, out, error);
}

bool dns_cbor_decode_response(const uint8_t *cbor, size_t len, bool packed,
                              const struct doc_dns_question *question, const struct qtypes *types,
                              struct doc_writer *out, struct error *error)
{
    struct known known = { question, { { question ? question->type : 0 }, 1 } };

    if (types)
        known.types = *types;
    return decode(cbor, len, packed, NULL, &known, out, error);
}

bool dns_cbor_starts_with_false(const uint8_t *cbor, size_t len)
{
    struct doc_reader r = { .buf = cbor, .len = len };

    if (item_read(&r).kind != ITEM_ARRAY)
        return false;
    struct item first = item_read(&r);

    return first.kind == ITEM_BOOL && !first.value;
}
