#include "daemon/resolve/host_chain.h"

#include <stdlib.h>
#include <string.h>

#include "src/host/text.h"

void host_chain_init(struct host_chain *chain, const uint8_t *name, uint16_t type)
{
    *chain = (struct host_chain){
        .question = { .type = type, .rclass = DOC_DNS_CLASS_IN },
        .ttl = DOC_DNS_TTL_MAX,
        .authenticated = true,
    };
    memcpy(chain->question.name, name, doc_dns_name_len(name));
}

void host_chain_fini(struct host_chain *chain)
{
    while (chain->name_count > 0)
        free(chain->names[--chain->name_count]);
    free(chain->addresses);
    chain->addresses = NULL;
}

static bool end(struct host_chain *chain, enum host_outcome outcome, const char *reason)
{
    chain->outcome = outcome;
    chain->reason = reason;
    return true;
}

static void limit_ttl(struct host_chain *chain, uint32_t ttl)
{
    if (ttl < chain->ttl)
        chain->ttl = ttl;
}

/*
 * Callers put these names in logs, shells and access checks, so one that is no host name, or poses
 * as an address, is left out. False when out of memory.
 */
static bool add_name(struct host_chain *chain, const uint8_t *name)
{
    char text[DOC_DNS_NAME_TEXT_MAX];
    struct address address;

    doc_dns_name_to_text(text, name);
    if (chain->name_count == HOST_NAMES_MAX || !doc_host_name_is_valid(doc_text_of(text)) ||
        address_parse(&address, text, 0))
        return true;
    chain->names[chain->name_count] = strdup(text);
    if (!chain->names[chain->name_count])
        return false;
    chain->name_count++;
    return true;
}

/* Finds the next record of a type that belongs to the end of the chain. */
static bool next_owned(const struct host_chain *chain, struct doc_dns_parser *parser, uint16_t type,
                       struct doc_dns_record *record)
{
    while (doc_dns_parse_next(parser, record) && record->section == DOC_DNS_ANSWER)
        if (record->type == type && record->rclass == DOC_DNS_CLASS_IN &&
            doc_dns_name_equal_at(parser->reader.buf, record->name_pos, chain->question.name, 0))
            return true;
    return false;
}

/* Records may come in any order, so each step searches from the start. True if the chain ended. */
static bool follow_cnames(struct host_chain *chain, const struct doc_dns_parser *start)
{
    bool keeps_names = chain->question.type != DOC_DNS_PTR;
    struct doc_dns_parser parser = *start;
    struct doc_dns_record record;

    if (keeps_names && chain->cname_count == 0 && !add_name(chain, chain->question.name))
        return end(chain, HOST_FAILED, "out of memory");
    while (next_owned(chain, &parser, DOC_DNS_CNAME, &record)) {
        if (++chain->cname_count > HOST_CNAMES_MAX)
            return end(chain, HOST_CNAME_LOOP, NULL);
        limit_ttl(chain, record.ttl);
        doc_dns_get_name(parser.reader.buf, parser.reader.len, record.rdata_pos,
                         chain->question.name);
        if (keeps_names && !add_name(chain, chain->question.name))
            return end(chain, HOST_FAILED, "out of memory");
        parser = *start;
    }
    return false;
}

static bool collect_names(struct host_chain *chain, struct doc_dns_parser parser)
{
    uint8_t name[DOC_DNS_NAME_MAX];
    struct doc_dns_record record;

    while (next_owned(chain, &parser, DOC_DNS_PTR, &record)) {
        limit_ttl(chain, record.ttl);
        doc_dns_get_name(parser.reader.buf, parser.reader.len, record.rdata_pos, name);
        if (!add_name(chain, name))
            return end(chain, HOST_FAILED, "out of memory");
    }
    return end(chain, chain->name_count > 0 ? HOST_FOUND : HOST_NO_DATA, NULL);
}

static bool collect_addresses(struct host_chain *chain, struct doc_dns_parser parser)
{
    bool ipv4 = chain->question.type == DOC_DNS_A;
    struct doc_dns_record record;

    chain->addresses = calloc(parser.count[DOC_DNS_ANSWER], sizeof *chain->addresses);
    if (!chain->addresses)
        return end(chain, HOST_FAILED, "out of memory");
    while (next_owned(chain, &parser, chain->question.type, &record)) {
        if (record.rdata_len != (ipv4 ? 4 : 16))
            return end(chain, HOST_FAILED, "the answer has an address of the wrong length");
        struct host_address *address = &chain->addresses[chain->address_count++];

        limit_ttl(chain, record.ttl);
        *address = (struct host_address){ .family = ipv4 ? AF_INET : AF_INET6, .ttl = chain->ttl };
        memcpy(address->bytes, parser.reader.buf + record.rdata_pos, record.rdata_len);
    }
    if (chain->name_count == 0)
        return end(chain, HOST_NO_NAME, NULL);

    /* The last name on the way is the canonical one. */
    char *canonical = chain->names[chain->name_count - 1];
    for (size_t i = chain->name_count - 1; i > 0; i--)
        chain->names[i] = chain->names[i - 1];
    chain->names[0] = canonical;
    return end(chain, HOST_FOUND, NULL);
}

/* RFC 2308 section 5: a denial lasts as long as its SOA record, and without one not at all. */
static bool read_denial(struct host_chain *chain, struct doc_dns_parser parser, bool moved)
{
    bool no_name = (parser.flags & DOC_DNS_RCODE_MASK) == DOC_DNS_NXDOMAIN;
    struct doc_dns_record record;
    bool has_soa = false;

    while (!has_soa && doc_dns_parse_next(&parser, &record))
        has_soa = record.section == DOC_DNS_AUTHORITY && record.type == DOC_DNS_SOA;
    /* A server that does not recurse stops where the chain leaves its zones. */
    if (moved && !no_name && !has_soa)
        return false;
    limit_ttl(chain, has_soa ? record.ttl : 0);
    return end(chain, no_name ? HOST_NO_NAME : HOST_NO_DATA, NULL);
}

static const char *describe_rcode(unsigned rcode)
{
    if (rcode == DOC_DNS_SERVFAIL)
        return "the server answered SERVFAIL";
    return rcode == DOC_DNS_REFUSED ? "the server answered REFUSED"
                                    : "the server answered with an error";
}

bool host_chain_read(struct host_chain *chain, const uint8_t *msg, size_t len)
{
    unsigned cnames_before = chain->cname_count;
    struct doc_dns_parser start;
    struct doc_dns_record record;

    if (!doc_dns_parse_begin(&start, msg, len))
        return end(chain, HOST_FAILED, "the answer is malformed");
    unsigned rcode = start.flags & DOC_DNS_RCODE_MASK;

    if (rcode != DOC_DNS_NOERROR && rcode != DOC_DNS_NXDOMAIN)
        return end(chain, HOST_FAILED, describe_rcode(rcode));
    chain->authenticated &= (start.flags & DOC_DNS_AD) != 0;
    if (follow_cnames(chain, &start))
        return true;

    struct doc_dns_parser parser = start;
    if (rcode == DOC_DNS_NXDOMAIN || !next_owned(chain, &parser, chain->question.type, &record))
        return read_denial(chain, start, chain->cname_count > cnames_before);
    return chain->question.type == DOC_DNS_PTR ? collect_names(chain, start)
                                               : collect_addresses(chain, start);
}
