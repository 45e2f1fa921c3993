/* From the classic format to dns+cbor. Where the draft offers several forms, the shortest wins. */
#include "daemon/format/dns_cbor.h"

#include <string.h>

#include "daemon/format/dns_cbor_rules.h"
#include "daemon/format/pack.h"
#include "daemon/format/unpack.h"

struct encoder {
    struct packer p;
    const uint8_t *msg;
    size_t len;
    struct doc_dns_parser parser;
    struct doc_dns_question question;
    uint8_t *data; /* room for one record's data with its names in full */
};

/* Neighbouring records that differ only in their data. */
struct run {
    struct doc_dns_record first;
    struct doc_dns_parser after_first;
    uint8_t name[DOC_DNS_NAME_MAX];
    size_t count;
};

struct form {
    bool as_set, as_fields;
};

static bool same_spelling(const uint8_t *a, const uint8_t *b)
{
    size_t len = doc_dns_name_len(a);

    return len == doc_dns_name_len(b) && memcmp(a, b, len) == 0;
}

static struct doc_reader expand_data(struct encoder *e, const struct doc_dns_record *record)
{
    struct doc_writer w = { e->data, UINT16_MAX, 0, false };

    if (doc_dns_rdata_expand(e->msg, record, &w) != DOC_OK)
        e->p.out.failed = true;
    return (struct doc_reader){ e->data, w.len, 0, false };
}

static void copy_name(struct packer *p, struct doc_reader *r)
{
    uint8_t name[DOC_DNS_NAME_MAX];

    dns_cbor_read_whole_name(r, name);
    if (!r->failed)
        pack_name(p, name);
}

static void copy_pairs(struct packer *p, struct doc_reader *r)
{
    struct pack_array pairs = pack_open(p);

    while (!r->failed && r->pos < r->len) {
        pack_uint(p, doc_reader_u16(r));
        uint16_t len = doc_reader_u16(r);
        const uint8_t *value = doc_reader_take(r, len);
        if (value)
            pack_bytes(p, value, len);
    }
    pack_close(p, pairs);
}

static void copy_soa(struct packer *p, struct doc_reader *r)
{
    copy_name(p, r);
    struct doc_reader mailbox = *r;
    dns_cbor_read_whole_name(r, NULL);
    for (int i = 0; i < DNS_CBOR_SOA_NUMBERS; i++)
        pack_uint(p, doc_reader_u32(r));
    copy_name(p, &mailbox);
}

static void copy_unless_zero(struct packer *p, struct doc_reader *r)
{
    uint16_t value = doc_reader_u16(r);

    if (value != 0)
        pack_uint(p, value);
}

static void copy_svcb(struct packer *p, struct doc_reader *r)
{
    copy_unless_zero(p, r);
    if (r->pos < r->len && r->buf[r->pos] == 0)
        r->pos++;
    else
        copy_name(p, r);
    copy_pairs(p, r);
}

static void copy_fields(struct packer *p, struct doc_reader *r, uint16_t type)
{
    if (type == DOC_DNS_SOA) {
        copy_soa(p, r);
    } else if (type == DOC_DNS_SVCB || type == DOC_DNS_HTTPS) {
        copy_svcb(p, r);
    } else {
        if (type == DOC_DNS_MX || type == DOC_DNS_SRV)
            pack_uint(p, doc_reader_u16(r));
        if (type == DOC_DNS_SRV) {
            copy_unless_zero(p, r);
            pack_uint(p, doc_reader_u16(r));
        }
        copy_name(p, r);
    }
}

static bool has_structure(const struct doc_dns_record *record)
{
    uint16_t type = record->type;

    return record->rclass == DOC_DNS_CLASS_IN &&
           (type == DOC_DNS_SOA || type == DOC_DNS_MX || type == DOC_DNS_SRV ||
            type == DOC_DNS_SVCB || type == DOC_DNS_HTTPS);
}

static void put_data(struct encoder *e, const struct doc_dns_record *record, struct form form)
{
    struct doc_reader r = expand_data(e, record);

    if (!form.as_fields) {
        pack_bytes(&e->p, r.buf, r.len);
        return;
    }
    if (form.as_set || has_structure(record)) {
        struct pack_array fields = pack_open(&e->p);
        copy_fields(&e->p, &r, record->type);
        pack_close(&e->p, fields);
    } else {
        copy_name(&e->p, &r);
    }
    if (r.failed || r.pos != r.len)
        e->p.out.failed = true;
}

static void put_shared_fields(struct encoder *e, const struct run *run, struct form form)
{
    const struct doc_dns_record *record = &run->first;
    bool other_class = record->rclass != e->question.rclass;

    if (!same_spelling(run->name, e->question.name))
        pack_name(&e->p, run->name);
    pack_uint(&e->p, record->ttl);
    /* The grammar of structured data always names the type. */
    if (other_class || record->type != e->question.type ||
        (form.as_fields && has_structure(record)))
        pack_uint(&e->p, record->type);
    if (other_class)
        pack_uint(&e->p, record->rclass);
}

static void put_as_set(struct encoder *e, const struct run *run, struct form form)
{
    struct doc_dns_parser parser = run->after_first;
    struct doc_dns_record record = run->first;
    struct pack_array outer = pack_open(&e->p);

    put_shared_fields(e, run, form);
    pack_bool(&e->p, true);
    struct pack_array set = pack_open(&e->p);
    for (size_t i = 0; i < run->count; i++) {
        put_data(e, &record, form);
        doc_dns_parse_next(&parser, &record);
    }
    pack_close(&e->p, set);
    pack_close(&e->p, outer);
}

static void put_one_by_one(struct encoder *e, const struct run *run, struct form form)
{
    struct doc_dns_parser parser = run->after_first;
    struct doc_dns_record record = run->first;

    for (size_t i = 0; i < run->count; i++) {
        struct pack_array fields = pack_open(&e->p);
        put_shared_fields(e, run, form);
        put_data(e, &record, form);
        pack_close(&e->p, fields);
        doc_dns_parse_next(&parser, &record);
    }
}

static void put_in_form(struct encoder *e, const struct run *run, struct form form)
{
    if (form.as_set)
        put_as_set(e, run, form);
    else
        put_one_by_one(e, run, form);
}

static void put_run(struct encoder *e, const struct run *run)
{
    /* On a tie, fields win, since later names can refer to theirs, and then single records. */
    static const struct form forms[] = {
        { false, true }, { true, true }, { false, false }, { true, false }
    };
    bool has_fields = has_structure(&run->first) || dns_cbor_data_is_name(run->first.type);
    const struct packer before = e->p;
    struct form best = { false, false };
    size_t best_len = SIZE_MAX;

    for (size_t i = 0; i < COUNT_OF(forms) && (has_fields || run->count > 1); i++) {
        if ((forms[i].as_set && run->count == 1) || (forms[i].as_fields && !has_fields))
            continue;
        put_in_form(e, run, forms[i]);
        if (!e->p.out.failed && e->p.out.len < best_len) {
            best = forms[i];
            best_len = e->p.out.len;
        }
        e->p = before;
    }
    put_in_form(e, run, best);
}

static void put_classic_record(struct encoder *e, const struct run *run)
{
    enum { FIXED_LEN = 10 };
    struct doc_reader data = expand_data(e, &run->first);
    size_t name_len = doc_dns_name_len(run->name);
    struct doc_writer *w = &e->p.out;

    pack_bytes_head(&e->p, name_len + FIXED_LEN + data.len);
    doc_writer_bytes(w, run->name, name_len);
    doc_writer_u16(w, run->first.type);
    doc_writer_u16(w, run->first.rclass);
    doc_writer_u32(w, run->first.ttl);
    doc_writer_u16(w, (uint16_t)data.len);
    doc_writer_bytes(w, data.buf, data.len);
}

static void put_opt(struct encoder *e, const struct run *run)
{
    const struct packer before = e->p;
    struct doc_reader options = expand_data(e, &run->first);
    uint32_t ttl = run->first.ttl;
    uint32_t version = ttl >> 16 & UINT8_MAX;

    pack_tag(&e->p, ITEM_TAG_OPT);
    struct pack_array fields = pack_open(&e->p);
    if (run->first.rclass != DNS_CBOR_UDP_SIZE)
        pack_uint(&e->p, run->first.rclass);
    copy_pairs(&e->p, &options);
    if (ttl != 0)
        pack_uint(&e->p, ttl & UINT16_MAX);
    if (version != 0) {
        pack_uint(&e->p, 0);
        pack_uint(&e->p, version);
    }
    pack_close(&e->p, fields);

    /* The draft leaves open whether its RCODE has 8 bits or 12. The classic form is clear. */
    if (options.failed || ttl >> 24 != 0) {
        e->p = before;
        put_classic_record(e, run);
    }
}

static bool next_joins_run(struct encoder *e, const struct run *run)
{
    struct doc_dns_parser ahead = e->parser;
    struct doc_dns_record next;
    uint8_t name[DOC_DNS_NAME_MAX];

    if (!doc_dns_parse_next(&ahead, &next) || next.section != run->first.section ||
        next.type != run->first.type || next.rclass != run->first.rclass ||
        next.ttl != run->first.ttl || !doc_dns_get_name(e->msg, e->len, next.name_pos, name) ||
        !same_spelling(name, run->name))
        return false;
    e->parser = ahead;
    return true;
}

/* Returns how many records it wrote. */
static size_t put_next_records(struct encoder *e)
{
    struct run run = { .count = 1 };

    if (!doc_dns_parse_next(&e->parser, &run.first) ||
        !doc_dns_get_name(e->msg, e->len, run.first.name_pos, run.name)) {
        e->p.out.failed = true;
    } else if (run.first.type == DOC_DNS_OPT) {
        put_opt(e, &run);
    } else if (!pack_name_is_text(run.name) && !same_spelling(run.name, e->question.name)) {
        put_classic_record(e, &run);
    } else {
        run.after_first = e->parser;
        while (next_joins_run(e, &run))
            run.count++;
        put_run(e, &run);
    }
    return run.count;
}

/* The grammar has no empty sections: the writer fails on one. */
static void put_section(struct encoder *e, enum doc_dns_section section)
{
    struct pack_array records = pack_open(&e->p);

    if (e->parser.count[section] == 0)
        e->p.out.failed = true;
    for (size_t done = 0; done < e->parser.count[section] && !e->p.out.failed;)
        done += put_next_records(e);
    pack_close(&e->p, records);
}

/* These are told apart by counting from the end, so only the first ones can be left out. */
static void put_last_sections(struct encoder *e, unsigned section)
{
    while (section <= DOC_DNS_ADDITIONAL && e->parser.count[section] == 0)
        section++;
    for (; section <= DOC_DNS_ADDITIONAL; section++)
        put_section(e, (enum doc_dns_section)section);
}

/* The message's question, once for each type. Only the last may leave out its type. */
static void put_questions(struct encoder *e, const struct qtypes *types)
{
    struct pack_array fields = pack_open(&e->p);
    bool other_class = e->question.rclass != DOC_DNS_CLASS_IN;

    for (size_t i = 0; i < types->count; i++) {
        pack_name(&e->p, e->question.name);
        if (other_class || types->items[i] != DOC_DNS_AAAA || i + 1 < types->count)
            pack_uint(&e->p, types->items[i]);
        if (other_class)
            pack_uint(&e->p, e->question.rclass);
    }
    pack_close(&e->p, fields);
}

static bool is_question(const struct doc_dns_question *a, const struct doc_dns_question *b)
{
    return b && a->type == b->type && a->rclass == b->rclass && same_spelling(a->name, b->name);
}

struct shape {
    bool is_response;
    const struct doc_dns_question *known; /* what the reader has already, or NULL */
    const struct qtypes *brief;           /* the questions of a brief message, or NULL */
};

static void put_whole(struct encoder *e, const struct shape *shape)
{
    if (!is_question(&e->question, shape->known))
        put_questions(e, &(struct qtypes){ { e->question.type }, 1 });
    if (shape->is_response)
        put_section(e, DOC_DNS_ANSWER);
    put_last_sections(e, shape->is_response ? DOC_DNS_AUTHORITY : DOC_DNS_ANSWER);
}

static void put_brief(struct encoder *e, const struct shape *shape)
{
    if (shape->brief->count > 0)
        put_questions(e, shape->brief);
    if (shape->is_response && e->parser.count[DOC_DNS_ANSWER] == 0)
        pack_close(&e->p, pack_open(&e->p));
    else if (shape->is_response)
        put_section(e, DOC_DNS_ANSWER);
}

static bool encode(const uint8_t *msg, size_t len, struct shape shape, struct doc_writer *out)
{
    struct pack_names names;
    uint8_t data[UINT16_MAX];
    struct encoder e = {
        .p = { .out = *out, .names = &names }, .msg = msg, .len = len, .data = data
    };

    if (!doc_dns_get_question(msg, len, &e.question) || !doc_dns_parse_begin(&e.parser, msg, len))
        return false;

    struct pack_array message = pack_open(&e.p);
    if (!shape.is_response && shape.brief && shape.brief->count == 1)
        pack_bool(&e.p, false);
    if (e.parser.flags != (shape.is_response ? DOC_DNS_QR : 0))
        pack_uint(&e.p, e.parser.flags);
    if (shape.brief)
        put_brief(&e, &shape);
    else
        put_whole(&e, &shape);
    pack_close(&e.p, message);

    if (e.p.out.failed || e.p.steps > UNPACK_ITEMS_MAX)
        return false;
    *out = e.p.out;
    return true;
}

bool dns_cbor_encode_query(const uint8_t *msg, size_t len, struct doc_writer *out)
{
    return encode(msg, len, (struct shape){ 0 }, out);
}

bool dns_cbor_encode_response(const uint8_t *msg, size_t len,
                              const struct doc_dns_question *question, bool include_question,
                              struct doc_writer *out)
{
    return encode(msg, len, (struct shape){ true, .known = include_question ? NULL : question },
                  out);
}

bool dns_cbor_encode_brief_query(const uint8_t *msg, size_t len, const struct qtypes *types,
                                 struct doc_writer *out)
{
    return encode(msg, len, (struct shape){ .brief = types }, out);
}

bool dns_cbor_encode_brief_response(const uint8_t *msg, size_t len, const struct qtypes *listed,
                                    struct doc_writer *out)
{
    return encode(msg, len, (struct shape){ true, .brief = listed }, out);
}
