#include "daemon/format/dns_repair.h"

#include "src/dns/builder.h"
#include "src/dns/rdata.h"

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

/* Some routers append the answers to the query, so that its OPT record stands in their place. */
static bool copy_records(struct doc_dns_builder *b, const uint8_t *msg, size_t len,
                         struct doc_dns_record *opt)
{
    struct doc_dns_parser p;
    struct doc_dns_record record;
    unsigned index = 0;

    doc_dns_parse_begin(&p, msg, len);
    unsigned answers = p.count[DOC_DNS_ANSWER], others = answers + p.count[DOC_DNS_AUTHORITY];

    while (p.reader.pos < len && doc_dns_parse_next(&p, &record)) {
        if (record.type == DOC_DNS_OPT) {
            *opt = record;
            continue;
        }
        record.section = index < answers  ? DOC_DNS_ANSWER
                         : index < others ? DOC_DNS_AUTHORITY
                                          : DOC_DNS_ADDITIONAL;
        index++;
        if (doc_dns_rdata_expand(msg, &record, NULL) == DOC_OK)
            doc_dns_build_copy(b, msg, &record);
        else if (record.section == DOC_DNS_ANSWER)
            return false;
    }
    /* With all of its answers missing it would read as a denial. */
    return index >= answers || (index > 0 && !p.reader.failed);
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
