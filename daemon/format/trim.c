#include "daemon/format/trim.h"

#include <string.h>

#include "daemon/format/dns_chain.h"
#include "src/dns/builder.h"
#include "src/dns/ttl.h"
#include "src/hash/siphash.h"

/* Two root names and five numbers, of which MINIMUM is the last. */
enum { SHORT_SOA_LEN = 22, MINIMUM_LEN = 4 };

/* The record's own TTL is to decide, since a 2.03 can renew it but not the data. */
enum { RESTORED_MINIMUM_S = 86400 };

static void put_short_soa(struct doc_dns_builder *builder, const uint8_t *zone, uint32_t ttl_s,
                          uint32_t minimum_s)
{
    uint8_t data[SHORT_SOA_LEN] = { 0 };
    struct doc_dns_new_record soa = {
        zone, DOC_DNS_SOA, DOC_DNS_CLASS_IN, ttl_s, data, sizeof data
    };

    doc_store_u32(data + SHORT_SOA_LEN - MINIMUM_LEN, minimum_s);
    doc_dns_build_record(builder, DOC_DNS_AUTHORITY, &soa);
}

static void copy_short_soa(struct doc_dns_builder *builder, const uint8_t *msg,
                           const struct doc_dns_record *soa)
{
    size_t end = soa->rdata_pos + soa->rdata_len;
    struct doc_reader minimum = { msg, end, end - MINIMUM_LEN, false };
    uint8_t zone[DOC_DNS_NAME_MAX];

    doc_dns_get_name(msg, end, soa->name_pos, zone);
    put_short_soa(builder, zone, soa->ttl, doc_reader_u32(&minimum));
}

static bool is_address(const struct doc_dns_parser *parser, const struct doc_dns_record *record)
{
    return record->section == DOC_DNS_ANSWER && record->type == parser->qtype;
}

/* Rendezvous hashing: an address that comes or goes moves only the devices that it concerns. */
static uint64_t rank_of(const struct trim *trim, const uint8_t *msg,
                        const struct doc_dns_record *address)
{
    uint8_t key[DOC_SIPHASH_KEY_LEN] = { 0 };

    doc_store_u32(key, (uint32_t)(trim->seed >> 32));
    doc_store_u32(key + 4, (uint32_t)trim->seed);
    return doc_siphash(key, msg + address->rdata_pos, address->rdata_len);
}

/* The rank of the last address that stays. */
static uint64_t last_rank(const struct trim *trim, struct doc_dns_parser parser)
{
    uint64_t best[TRIM_ADDRESSES_MAX + 1];
    struct doc_dns_record record;

    memset(best, 0xff, sizeof best);
    while (doc_dns_parse_next(&parser, &record)) {
        if (!is_address(&parser, &record))
            continue;
        uint64_t rank = rank_of(trim, parser.reader.buf, &record);
        size_t at = trim->max_addresses;

        for (; at > 0 && best[at - 1] > rank; at--)
            best[at] = best[at - 1];
        best[at] = rank;
    }
    return best[trim->max_addresses - 1];
}

/* Turns off each kind of trimming that would not change this message. */
static struct trim what_applies(struct trim trim, const struct doc_dns_parser *parser)
{
    bool is_for_addresses = parser->qtype == DOC_DNS_A || parser->qtype == DOC_DNS_AAAA;
    struct chain chain;

    /* NXDOMAIN is about the end of the chain: the alias itself exists. */
    trim.flatten = trim.flatten && is_for_addresses &&
                   (parser->flags & DOC_DNS_RCODE_MASK) == DOC_DNS_NOERROR &&
                   chain_follow(&chain, parser->reader.buf, parser->reader.len) &&
                   chain.link_count > 0;
    /* Those who ask for an SOA look for a name's zone, and read it from the denial. */
    trim.short_soa =
        trim.short_soa && parser->qtype != DOC_DNS_SOA && parser->count[DOC_DNS_AUTHORITY] > 0;
    if (!is_for_addresses || parser->count[DOC_DNS_ANSWER] <= trim.max_addresses)
        trim.max_addresses = 0;
    return trim;
}

size_t trim_answer(const struct trim *trim, const uint8_t *msg, size_t len, uint8_t *out,
                   size_t cap)
{
    struct doc_dns_parser parser;
    struct doc_dns_question question;
    struct doc_dns_builder builder;
    struct doc_dns_record record;

    doc_dns_parse_begin(&parser, msg, len);

    const struct trim todo = what_applies(*trim, &parser);

    if (!todo.flatten && !todo.short_soa && todo.max_addresses == 0)
        return 0;
    uint64_t rank_max = todo.max_addresses > 0 ? last_rank(&todo, parser) : UINT64_MAX;
    uint32_t chain_ttl_s = doc_dns_ttl_min(msg, len);

    doc_dns_get_question(msg, len, &question);
    doc_dns_build_begin(&builder, out, cap, parser.id, parser.flags);
    doc_dns_build_question(&builder, &question);
    while (doc_dns_parse_next(&parser, &record)) {
        bool is_denial = record.section == DOC_DNS_AUTHORITY && record.type == DOC_DNS_SOA &&
                         record.rdata_len >= SHORT_SOA_LEN;

        if (is_address(&parser, &record) ? rank_of(&todo, msg, &record) > rank_max
                                         : todo.flatten && !is_denial)
            continue;
        if (todo.flatten) {
            record.name_pos = DOC_DNS_HEADER_LEN;
            record.ttl = chain_ttl_s;
        }
        if (is_denial && todo.short_soa)
            copy_short_soa(&builder, msg, &record);
        else
            doc_dns_build_copy(&builder, msg, &record);
    }
    return builder.writer.failed ? 0 : builder.writer.len;
}

size_t trim_restore_soa(uint8_t *msg, size_t len, size_t cap, uint32_t ttl_s)
{
    struct doc_dns_builder builder = { .writer = { .buf = msg, .cap = cap, .len = len } };
    bool is_missing = (doc_load_u16(msg + 2) & DOC_DNS_RCODE_MASK) == DOC_DNS_NXDOMAIN;
    uint8_t name[DOC_DNS_NAME_MAX];
    struct chain chain;

    if (!chain_follow(&chain, msg, len))
        return len;
    doc_dns_get_name(msg, len, chain.end_pos, name);
    /* The real zone is unknown. This is the deepest that it can be, so it is in any bailiwick. */
    put_short_soa(&builder, is_missing && name[0] != 0 ? name + 1 + name[0] : name, ttl_s,
                  RESTORED_MINIMUM_S);
    return builder.writer.len;
}
