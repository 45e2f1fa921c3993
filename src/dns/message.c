#include "src/dns/message.h"

#include "src/dns/rdata.h"

bool doc_dns_parse_begin(struct doc_dns_parser *p, const uint8_t *msg, size_t len)
{
    struct doc_reader *r = &p->reader;

    doc_zero(p, sizeof *p);
    r->buf = msg;
    r->len = len;
    p->id = doc_reader_u16(r);
    p->flags = doc_reader_u16(r);
    for (size_t i = 0; i < 4; i++)
        p->count[i] = doc_reader_u16(r);
    for (unsigned i = 0; i < p->count[DOC_DNS_QUESTION] && doc_dns_name_read(r, NULL); i++) {
        uint32_t type_and_class = doc_reader_u32(r);

        if (i == 0) {
            p->qtype = (uint16_t)(type_and_class >> 16);
            p->qclass = (uint16_t)type_and_class;
        }
    }
    return !r->failed;
}

bool doc_dns_parse_next(struct doc_dns_parser *p, struct doc_dns_record *record)
{
    struct doc_reader *r = &p->reader;

    while (p->left == 0) {
        if (p->section == DOC_DNS_ADDITIONAL)
            return false;
        p->section = (enum doc_dns_section)(p->section + 1);
        p->left = p->count[p->section];
    }
    p->left--;
    record->section = p->section;
    record->name_pos = r->pos;
    doc_dns_name_read(r, NULL);
    record->type = doc_reader_u16(r);
    record->rclass = doc_reader_u16(r);
    record->ttl = doc_reader_u32(r);
    record->rdata_len = doc_reader_u16(r);
    record->rdata_pos = r->pos;
    return doc_reader_take(r, record->rdata_len) != NULL;
}

size_t doc_dns_get_name(const uint8_t *msg, size_t len, size_t pos, uint8_t *out)
{
    struct doc_reader r = { .buf = msg, .len = len, .pos = pos };

    return pos < len ? doc_dns_name_read(&r, out) : 0;
}

static bool begin_with_one_question(struct doc_dns_parser *p, const uint8_t *msg, size_t len)
{
    return doc_dns_parse_begin(p, msg, len) && p->count[DOC_DNS_QUESTION] == 1;
}

bool doc_dns_get_question(const uint8_t *msg, size_t len, struct doc_dns_question *question)
{
    struct doc_dns_parser p;

    if (!begin_with_one_question(&p, msg, len))
        return false;
    question->type = p.qtype;
    question->rclass = p.qclass;
    return doc_dns_get_name(msg, len, DOC_DNS_HEADER_LEN, question->name) > 0;
}

bool doc_dns_answers(const uint8_t *response, size_t response_len, const uint8_t *query,
                     size_t query_len)
{
    struct doc_dns_parser r;
    struct doc_dns_parser q;

    return begin_with_one_question(&r, response, response_len) &&
           begin_with_one_question(&q, query, query_len) && (r.flags & DOC_DNS_QR) &&
           ((r.flags ^ q.flags) & DOC_DNS_OPCODE_MASK) == 0 && r.qtype == q.qtype &&
           r.qclass == q.qclass &&
           doc_dns_name_equal_at(response, DOC_DNS_HEADER_LEN, query, DOC_DNS_HEADER_LEN);
}

/* RFC 6891 section 6.1: owned by the root, in the additional section, and a list of options. */
static bool opt_is_valid(const uint8_t *msg, const struct doc_dns_record *opt)
{
    struct doc_reader r = { .buf = msg + opt->rdata_pos, .len = opt->rdata_len };
    size_t name_pos = opt->name_pos;

    while (!r.failed && r.pos < r.len) {
        doc_reader_u16(&r);
        doc_reader_take(&r, doc_reader_u16(&r));
    }
    return !r.failed && opt->section == DOC_DNS_ADDITIONAL &&
           *doc_dns_name_next_label(msg, &name_pos) == 0;
}

enum doc_status doc_dns_validate(const uint8_t *msg, size_t len)
{
    struct doc_dns_parser p;
    struct doc_dns_record record;
    unsigned opts = 0;

    doc_dns_parse_begin(&p, msg, len);
    while (doc_dns_parse_next(&p, &record)) {
        if (record.type == DOC_DNS_OPT && (++opts > 1 || !opt_is_valid(msg, &record)))
            return DOC_MALFORMED;
        if (doc_dns_rdata_expand(msg, &record, NULL) != DOC_OK)
            return DOC_MALFORMED;
    }
    return p.reader.failed || p.reader.pos != len ? DOC_MALFORMED : DOC_OK;
}

bool doc_dns_find_opt(const uint8_t *msg, size_t len, struct doc_dns_record *opt)
{
    struct doc_dns_parser p;

    if (!doc_dns_parse_begin(&p, msg, len) || p.count[DOC_DNS_ADDITIONAL] == 0)
        return false;
    while (doc_dns_parse_next(&p, opt))
        if (opt->type == DOC_DNS_OPT)
            return true;
    return false;
}
