#include "daemon/resolve/host_chain.h"

#include <stdlib.h>
#include <string.h>

#include "src/host/text.h"

struct walk {
    struct host_chain *chain;
    struct doc_dns_parser start;
    size_t name_pos; /* the end of the chain so far */
};

static enum host_outcome failed(struct host_chain *chain, const char *reason)
{
    chain->reason = reason;
    return HOST_FAILED;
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
static bool add_name(const struct walk *walk, size_t pos)
{
    struct host_chain *chain = walk->chain;
    uint8_t name[DOC_DNS_NAME_MAX];
    char text[DOC_DNS_NAME_TEXT_MAX];
    struct address address;

    if (chain->name_count == HOST_NAMES_MAX ||
        doc_dns_get_name(walk->start.reader.buf, walk->start.reader.len, pos, name) == 0)
        return true;
    doc_dns_name_to_text(text, name);
    if (!doc_host_name_is_valid(doc_text_of(text)) || address_parse(&address, text, 0))
        return true;
    chain->names[chain->name_count] = strdup(text);
    if (!chain->names[chain->name_count])
        return false;
    chain->name_count++;
    return true;
}

/* Finds the next record of a type that belongs to the end of the chain, and counts its TTL. */
static bool next_owned(const struct walk *walk, struct doc_dns_parser *parser, uint16_t type,
                       struct doc_dns_record *record)
{
    const uint8_t *msg = parser->reader.buf;

    while (doc_dns_parse_next(parser, record) && record->section == DOC_DNS_ANSWER) {
        if (record->type == type && record->rclass == DOC_DNS_CLASS_IN &&
            doc_dns_name_equal_at(msg, record->name_pos, msg, walk->name_pos)) {
            limit_ttl(walk->chain, record->ttl);
            return true;
        }
    }
    return false;
}

/* The resolver has put the chain in order, completed it and refused loops. */
static bool follow_cnames(struct walk *walk, bool keeps_names)
{
    struct doc_dns_parser parser = walk->start;
    struct doc_dns_record record;

    while (!keeps_names || add_name(walk, walk->name_pos)) {
        if (!next_owned(walk, &parser, DOC_DNS_CNAME, &record))
            return true;
        walk->name_pos = record.rdata_pos;
        walk->chain->is_alias = true;
    }
    return false;
}

/* RFC 2308 section 5: a denial lasts as long as its SOA record, and without one not at all. */
static enum host_outcome denied(const struct walk *walk, enum host_outcome outcome)
{
    struct doc_dns_parser parser = walk->start;
    struct doc_dns_record record;
    uint32_t ttl = 0;

    while (doc_dns_parse_next(&parser, &record))
        if (record.section == DOC_DNS_AUTHORITY && record.type == DOC_DNS_SOA)
            ttl = record.ttl;
    limit_ttl(walk->chain, ttl);
    return outcome;
}

static enum host_outcome collect_names(const struct walk *walk)
{
    struct doc_dns_parser parser = walk->start;
    struct doc_dns_record record;

    while (next_owned(walk, &parser, DOC_DNS_PTR, &record))
        if (!add_name(walk, record.rdata_pos))
            return failed(walk->chain, "out of memory");
    return walk->chain->name_count > 0 ? HOST_FOUND : denied(walk, HOST_NO_DATA);
}

static void put_last_name_first(struct host_chain *chain)
{
    char *last = chain->names[chain->name_count - 1];

    for (size_t i = chain->name_count - 1; i > 0; i--)
        chain->names[i] = chain->names[i - 1];
    chain->names[0] = last;
}

static enum host_outcome collect_addresses(const struct walk *walk)
{
    struct host_chain *chain = walk->chain;
    struct doc_dns_parser parser = walk->start;
    struct doc_dns_record record;
    bool ipv4 = parser.qtype == DOC_DNS_A;

    chain->addresses = calloc(parser.count[DOC_DNS_ANSWER] + 1U, sizeof *chain->addresses);
    if (!chain->addresses)
        return failed(chain, "out of memory");
    while (next_owned(walk, &parser, parser.qtype, &record)) {
        if (record.rdata_len != (ipv4 ? 4 : 16))
            return failed(chain, "the answer has an address of the wrong length");
        struct host_address *address = &chain->addresses[chain->address_count++];

        *address = (struct host_address){ .family = ipv4 ? AF_INET : AF_INET6, .ttl = chain->ttl };
        memcpy(address->bytes, parser.reader.buf + record.rdata_pos, record.rdata_len);
    }
    if (chain->address_count == 0 || chain->name_count == 0)
        return denied(walk, HOST_NO_DATA);
    put_last_name_first(chain);
    return HOST_FOUND;
}

static const char *describe_rcode(unsigned rcode)
{
    if (rcode == DOC_DNS_SERVFAIL)
        return "the server answered SERVFAIL";
    return rcode == DOC_DNS_REFUSED ? "the server answered REFUSED"
                                    : "the server answered with an error";
}

static enum host_outcome read_answer(struct walk *walk)
{
    unsigned rcode = walk->start.flags & DOC_DNS_RCODE_MASK;
    bool is_reverse = walk->start.qtype == DOC_DNS_PTR;

    walk->chain->is_servfail = rcode == DOC_DNS_SERVFAIL;
    if (rcode != DOC_DNS_NOERROR && rcode != DOC_DNS_NXDOMAIN)
        return failed(walk->chain, describe_rcode(rcode));
    walk->chain->authenticated = (walk->start.flags & DOC_DNS_AD) != 0;
    if (!follow_cnames(walk, !is_reverse))
        return failed(walk->chain, "out of memory");
    if (rcode == DOC_DNS_NXDOMAIN)
        return denied(walk, HOST_NO_NAME);
    return is_reverse ? collect_names(walk) : collect_addresses(walk);
}

void host_chain_init(struct host_chain *chain, const uint8_t *msg, size_t len)
{
    struct walk walk = { .chain = chain, .name_pos = DOC_DNS_HEADER_LEN };

    *chain = (struct host_chain){ .ttl = DOC_DNS_TTL_MAX };
    chain->outcome = doc_dns_parse_begin(&walk.start, msg, len)
                         ? read_answer(&walk)
                         : failed(chain, "the answer is malformed");
}

void host_chain_fini(struct host_chain *chain)
{
    for (size_t i = 0; i < chain->name_count; i++)
        free(chain->names[i]);
    free(chain->addresses);
    *chain = (struct host_chain){ 0 };
}
