#include "daemon/format/dns_chain.h"

enum { CLASS_ANY = 255 };

static bool is_at_end(const struct chain *chain, const uint8_t *msg,
                      const struct doc_dns_record *record)
{
    return record->section == DOC_DNS_ANSWER &&
           (record->rclass == chain->rclass || chain->rclass == CLASS_ANY) &&
           doc_dns_name_equal_at(msg, record->name_pos, msg, chain->end_pos);
}

bool chain_ends_in(const struct chain *chain, const uint8_t *msg,
                   const struct doc_dns_record *record)
{
    return (record->type == chain->type || chain->type == DOC_DNS_ANY) &&
           is_at_end(chain, msg, record);
}

/* False at the end of the chain. */
static bool find_link(struct chain *chain, struct doc_dns_parser parser,
                      struct doc_dns_record *link)
{
    const uint8_t *msg = parser.reader.buf;
    struct doc_dns_record record;
    bool found = false;

    while (doc_dns_parse_next(&parser, &record) && record.section == DOC_DNS_ANSWER) {
        chain->answered = chain_ends_in(chain, msg, &record);
        if (chain->answered)
            return false;
        if (!found && record.type == DOC_DNS_CNAME && record.rdata_len > 0 &&
            is_at_end(chain, msg, &record)) {
            *link = record;
            found = true;
        }
    }
    return found;
}

bool chain_follow(struct chain *chain, const uint8_t *msg, size_t len)
{
    struct doc_dns_parser parser;
    struct doc_dns_record link;

    doc_dns_parse_begin(&parser, msg, len);
    *chain = (struct chain){ parser.qtype, parser.qclass, .end_pos = DOC_DNS_HEADER_LEN };

    size_t records = (size_t)parser.count[DOC_DNS_ANSWER] + parser.count[DOC_DNS_AUTHORITY] +
                     parser.count[DOC_DNS_ADDITIONAL];

    while (find_link(chain, parser, &link)) {
        if (chain->link_count == CHAIN_LINKS_MAX ||
            (chain->link_count + 1) * records > CHAIN_WORK_MAX)
            return false;
        chain->links[chain->link_count++] = link;
        chain->end_pos = link.rdata_pos;
    }
    return true;
}
