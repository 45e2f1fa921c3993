#include "daemon/format/dns_repair.h"

#include <string.h>

#include "src/dns/builder.h"
#include "src/dns/rdata.h"

enum { POINTER = 0xc0 };

static bool has_question(const uint8_t *msg, size_t len)
{
    return len > DOC_DNS_HEADER_LEN && doc_load_u16(msg + 4) > 0;
}

bool dns_is_response_to(const uint8_t *msg, size_t len, const uint8_t *query, size_t query_len)
{
    if (len < DOC_DNS_HEADER_LEN || has_question(msg, len))
        return doc_dns_answers(msg, len, query, query_len);
    unsigned flags = doc_load_u16(msg + 2), rcode = flags & DOC_DNS_RCODE_MASK;

    return (flags & DOC_DNS_QR) &&
           ((flags & DOC_DNS_TC) || (rcode != DOC_DNS_NOERROR && rcode != DOC_DNS_NXDOMAIN));
}

/* Unlike doc_dns_name_read, this lets the first pointer lead forwards. */
static bool read_owner(struct doc_reader *r, uint8_t name[2 * DOC_DNS_NAME_MAX])
{
    size_t start = r->pos, len = 0;
    uint8_t label_len;

    while ((label_len = doc_reader_u8(r)) > 0 && label_len <= DOC_DNS_LABEL_MAX &&
           doc_reader_take(r, label_len))
        len += 1U + label_len;
    if (r->failed || len >= DOC_DNS_NAME_MAX || (label_len > 0 && label_len < POINTER))
        return false;

    size_t rest = label_len ? (size_t)(label_len - POINTER) << 8 | doc_reader_u8(r) : start + len;
    size_t rest_len =
        rest >= DOC_DNS_HEADER_LEN ? doc_dns_get_name(r->buf, r->len, rest, name + len) : 0;

    memcpy(name, r->buf + start, len);
    return rest_len > 0 && len + rest_len <= DOC_DNS_NAME_MAX;
}

static bool read_record(struct doc_reader *r, uint8_t name[2 * DOC_DNS_NAME_MAX],
                        struct doc_dns_record *record)
{
    r->failed |= !read_owner(r, name);
    record->type = doc_reader_u16(r);
    record->rclass = doc_reader_u16(r);
    record->ttl = doc_reader_u32(r);
    record->rdata_len = doc_reader_u16(r);
    record->rdata_pos = r->pos;
    return doc_reader_take(r, record->rdata_len) != NULL;
}

/* False if its data is malformed. */
static bool copy_record(struct doc_dns_builder *b, const uint8_t *msg, const uint8_t *name,
                        const struct doc_dns_record *record)
{
    static uint8_t data[DOC_DNS_MESSAGE_MAX];
    struct doc_writer w = { .buf = data, .cap = sizeof data };

    if (doc_dns_rdata_expand(msg, record, &w) != DOC_OK)
        return false;
    doc_dns_build_record(b, record->section,
                         &(struct doc_dns_new_record){ name, record->type, record->rclass,
                                                       record->ttl, data, w.len });
    return true;
}

static bool bears_on(uint16_t asked, uint16_t type)
{
    return type == asked || asked == DOC_DNS_ANY || type == DOC_DNS_CNAME || type == DOC_DNS_DNAME;
}

/* Some routers append the answers to the query, so that its OPT record stands in their place. */
static bool copy_records(struct doc_dns_builder *b, const uint8_t *msg, size_t len,
                         struct doc_dns_record *opt)
{
    struct doc_dns_parser p;
    struct doc_dns_record record = { 0 };
    uint8_t name[2 * DOC_DNS_NAME_MAX];
    unsigned index = 0, kept = 0;

    doc_dns_parse_begin(&p, msg, len);
    unsigned answers = p.count[DOC_DNS_ANSWER], others = answers + p.count[DOC_DNS_AUTHORITY];

    for (unsigned left = others + p.count[DOC_DNS_ADDITIONAL];
         left > 0 && p.reader.pos < len && read_record(&p.reader, name, &record); left--) {
        if (record.type == DOC_DNS_OPT) {
            *opt = record;
            continue;
        }
        record.section = index < answers  ? DOC_DNS_ANSWER
                         : index < others ? DOC_DNS_AUTHORITY
                                          : DOC_DNS_ADDITIONAL;
        index++;
        if (copy_record(b, msg, name, &record))
            kept += record.section == DOC_DNS_ANSWER;
        else if (record.section == DOC_DNS_ANSWER && bears_on(p.qtype, record.type))
            return false;
    }
    /* With all of its answers missing it would read as a denial. */
    return answers == 0 || (kept > 0 && (index >= answers || !p.reader.failed));
}

size_t dns_repair(const uint8_t *msg, size_t len, const uint8_t *query, size_t query_len,
                  uint8_t *out, size_t cap)
{
    struct doc_dns_question question;
    struct doc_dns_record opt = { 0 };
    struct doc_dns_builder b;

    doc_dns_get_question(query, query_len, &question);
    doc_dns_build_begin(&b, out, cap, doc_load_u16(msg),
                        (uint16_t)(doc_load_u16(msg + 2) & ~DOC_DNS_OPCODE_MASK));
    doc_dns_build_question(&b, &question);
    if (has_question(msg, len) && !copy_records(&b, msg, len, &opt))
        return 0;
    if (opt.type == DOC_DNS_OPT)
        doc_dns_build_opt(&b, opt.rclass, opt.ttl);
    return !b.writer.failed && doc_dns_validate(out, b.writer.len) == DOC_OK ? b.writer.len : 0;
}
