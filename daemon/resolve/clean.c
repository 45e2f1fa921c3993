#include "daemon/resolve/clean.h"

#include <stdlib.h>

#include "daemon/format/dns_chain.h"
#include "src/dns/builder.h"
#include "src/dns/ttl.h"

enum { SOA_MIN_LEN = 22 };

struct cleaner {
    const struct cache_key *key;
    const uint8_t *msg;
    size_t len;
    struct doc_dns_parser start; /* copy it to walk the records */
    struct chain chain;
    struct doc_dns_builder out;
    uint32_t ttl_max_s;
};

static bool is_dnssec_type(uint16_t type)
{
    return type == DOC_DNS_RRSIG || type == DOC_DNS_NSEC || type == DOC_DNS_NSEC3;
}

/* The type that a record signs, or 0 if it is no signature. */
static uint16_t signed_type(const struct cleaner *c, const struct doc_dns_record *record)
{
    bool is_signature = record->type == DOC_DNS_RRSIG && record->rdata_len >= 2;

    return is_signature ? doc_load_u16(c->msg + record->rdata_pos) : 0;
}

/* Whether the name at pos is the record's own, or lies below it. */
static bool encloses(const struct cleaner *c, const struct doc_dns_record *record, size_t pos)
{
    uint8_t zone[DOC_DNS_NAME_MAX];
    uint8_t name[DOC_DNS_NAME_MAX];

    return doc_dns_get_name(c->msg, c->len, record->name_pos, zone) &&
           doc_dns_get_name(c->msg, c->len, pos, name) && doc_dns_name_is_under(name, zone);
}

static bool same_owner(const struct cleaner *c, const struct doc_dns_record *a,
                       const struct doc_dns_record *b)
{
    return doc_dns_name_equal_at(c->msg, a->name_pos, c->msg, b->name_pos);
}

static void keep(struct cleaner *c, struct doc_dns_record record)
{
    record.ttl = doc_dns_ttl_sum(record.ttl, 0);
    if (record.ttl > c->ttl_max_s)
        record.ttl = c->ttl_max_s;
    doc_dns_build_copy(&c->out, c->msg, &record);
}

static void keep_signatures(struct cleaner *c, const struct doc_dns_record *of)
{
    struct doc_dns_parser parser = c->start;
    struct doc_dns_record record;

    while (c->key->dnssec_ok && doc_dns_parse_next(&parser, &record))
        if (record.section == of->section && signed_type(c, &record) == of->type &&
            same_owner(c, &record, of))
            keep(c, record);
}

static void keep_signed(struct cleaner *c, const struct doc_dns_record *record)
{
    keep(c, *record);
    keep_signatures(c, record);
}

/* Finds the DNAME that a CNAME was made from (RFC 6672 section 3.1). */
static bool find_dname(const struct cleaner *c, const struct doc_dns_record *cname,
                       struct doc_dns_record *dname)
{
    struct doc_dns_parser parser = c->start;

    while (doc_dns_parse_next(&parser, dname) && dname->section == DOC_DNS_ANSWER)
        if (dname->type == DOC_DNS_DNAME && dname->rclass == cname->rclass &&
            encloses(c, dname, cname->name_pos) && !same_owner(c, dname, cname))
            return true;
    return false;
}

/* Keeps a CNAME's DNAME, unless one of the first links of the chain has brought it along. */
static void keep_dname(struct cleaner *c, const struct doc_dns_record *cname, size_t links_before)
{
    struct doc_dns_record dname;

    if (!find_dname(c, cname, &dname))
        return;
    for (size_t i = 0; i < links_before; i++)
        if (encloses(c, &dname, c->chain.links[i].name_pos))
            return;
    keep_signed(c, &dname);
}

static void keep_chain(struct cleaner *c)
{
    for (size_t i = 0; i < c->chain.link_count; i++) {
        keep_dname(c, &c->chain.links[i], i);
        keep_signed(c, &c->chain.links[i]);
    }
}

static void keep_data(struct cleaner *c)
{
    struct doc_dns_parser parser = c->start;
    struct doc_dns_record record;
    struct doc_dns_record last = { 0 };

    while (doc_dns_parse_next(&parser, &record)) {
        if (!chain_ends_in(&c->chain, c->msg, &record))
            continue;
        if (c->chain.type == DOC_DNS_ANY && !c->key->dnssec_ok && is_dnssec_type(record.type))
            continue;
        if (record.type == DOC_DNS_CNAME && last.type == 0)
            keep_dname(c, &record, c->chain.link_count);
        keep(c, record);
        last = record;
    }
    if (last.type != 0 && c->chain.type != DOC_DNS_ANY && c->chain.type != DOC_DNS_RRSIG)
        keep_signatures(c, &last);
}

/* Finds an authority record of a zone that holds the chain's end. */
static bool find_authority(const struct cleaner *c, uint16_t type, struct doc_dns_record *record)
{
    struct doc_dns_parser parser = c->start;

    while (doc_dns_parse_next(&parser, record))
        if (record->section == DOC_DNS_AUTHORITY && record->type == type &&
            encloses(c, record, c->chain.end_pos))
            return true;
    return false;
}

/* Its TTL, and that of the proofs after it, becomes the negative TTL (RFC 2308 section 5). */
static bool keep_soa(struct cleaner *c)
{
    struct doc_dns_record soa;

    if (!find_authority(c, DOC_DNS_SOA, &soa) || soa.rdata_len < SOA_MIN_LEN)
        return false;

    struct doc_reader minimum = { c->msg, c->len, soa.rdata_pos + soa.rdata_len - 4, false };
    uint32_t ttl_s = doc_dns_ttl_sum(doc_reader_u32(&minimum), 0);

    c->ttl_max_s = ttl_s < TTL_MAX_S ? ttl_s : TTL_MAX_S;
    keep_signed(c, &soa);
    return true;
}

/* A validator needs these for denials, and for answers made from a wildcard. */
static void keep_proofs(struct cleaner *c)
{
    struct doc_dns_parser parser = c->start;
    struct doc_dns_record record;

    while (c->key->dnssec_ok && doc_dns_parse_next(&parser, &record)) {
        uint16_t type = record.type == DOC_DNS_RRSIG ? signed_type(c, &record) : record.type;

        if (record.section == DOC_DNS_AUTHORITY && (type == DOC_DNS_NSEC || type == DOC_DNS_NSEC3))
            keep(c, record);
    }
}

static void reject(struct clean_answer *out, enum clean_verdict verdict, const char *problem)
{
    out->verdict = verdict;
    out->problem = problem;
}

/* No data and no SOA. Even with RA a CNAME may be all that a server knows, as with dnsmasq's. */
static void judge_open_end(struct clean_answer *out, const struct cleaner *c,
                           const struct raw_answer *raw)
{
    struct doc_dns_record delegation;

    if (out->rcode != DOC_DNS_NOERROR)
        return;
    if (!doc_dns_name_equal_at(out->target, 0, raw->message, DOC_DNS_HEADER_LEN))
        out->verdict = VERDICT_DANGLING;
    else if (!(c->start.flags & (DOC_DNS_AA | DOC_DNS_RA)) &&
             find_authority(c, DOC_DNS_NS, &delegation))
        reject(out, VERDICT_UNUSABLE, "the server does not recurse, and sent a referral");
}

static void rebuild(struct clean_answer *out, struct cleaner *c, const struct raw_answer *raw)
{
    static uint8_t buffer[DOC_DNS_MESSAGE_MAX];
    unsigned kept_flags = DOC_DNS_RCODE_MASK | (raw->trusted ? DOC_DNS_AD : 0);
    unsigned flags = DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA | (c->start.flags & kept_flags);

    doc_dns_build_begin(&c->out, buffer, sizeof buffer, 0, (uint16_t)flags);
    doc_dns_build_question(&c->out, &c->key->question);
    keep_chain(c);
    keep_data(c);

    bool conclusive = c->chain.answered || keep_soa(c);

    keep_proofs(c);
    out->message = buffer;
    out->len = c->out.writer.len;
    out->ttl_s = conclusive ? doc_dns_ttl_min(buffer, out->len) : 0;
    if (c->out.writer.failed)
        reject(out, VERDICT_UNUSABLE, "the answer is too large");
    else if (!conclusive)
        judge_open_end(out, c, raw);
}

static void clean_message(struct clean_answer *out, const struct cache_key *key,
                          const struct raw_answer *raw, const uint8_t *msg, size_t len)
{
    struct cleaner c = { .key = key, .msg = msg, .len = len, .ttl_max_s = TTL_MAX_S };

    doc_dns_parse_begin(&c.start, msg, len);
    if (!chain_follow(&c.chain, msg, len)) {
        reject(out, VERDICT_LOOP, "the CNAME chain loops, or is too long");
    } else if (c.chain.answered && out->rcode == DOC_DNS_NXDOMAIN) {
        reject(out, VERDICT_UNUSABLE, "the answer has records of a name that it denies");
    } else {
        doc_dns_get_name(msg, len, c.chain.end_pos, out->target);
        rebuild(out, &c, raw);
    }
}

static void copy_section(struct doc_dns_builder *builder, const uint8_t *msg, size_t len,
                         enum doc_dns_section section)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    doc_dns_parse_begin(&parser, msg, len);
    while (doc_dns_parse_next(&parser, &record))
        if (record.section == section)
            doc_dns_build_copy(builder, msg, &record);
}

/* Cleans the one response that a server which recurses would have made of the two. */
static void clean_joined(struct clean_answer *out, const struct cache_key *key,
                         const struct raw_answer *raw, unsigned flags)
{
    uint8_t *joined = malloc(DOC_DNS_MESSAGE_MAX);
    struct doc_dns_builder builder;

    if (!joined) {
        reject(out, VERDICT_UNUSABLE, "out of memory");
        return;
    }
    if (!(doc_load_u16(raw->start + 2) & DOC_DNS_AD))
        flags &= ~DOC_DNS_AD;
    doc_dns_build_begin(&builder, joined, DOC_DNS_MESSAGE_MAX, 0, (uint16_t)flags);
    doc_dns_build_question(&builder, &key->question);
    copy_section(&builder, raw->start, raw->start_len, DOC_DNS_ANSWER);
    copy_section(&builder, raw->message, raw->len, DOC_DNS_ANSWER);
    copy_section(&builder, raw->start, raw->start_len, DOC_DNS_AUTHORITY);
    copy_section(&builder, raw->message, raw->len, DOC_DNS_AUTHORITY);
    if (builder.writer.failed)
        reject(out, VERDICT_UNUSABLE, "the answer is too large");
    else
        clean_message(out, key, raw, joined, builder.writer.len);
    free(joined);
}

/* RFC 8914 section 3: the text says that the error is not ours. */
static struct ede passed_on(struct ede theirs)
{
    struct ede ede = { .code = theirs.code };

    if (theirs.text[0])
        text_format(ede.text, sizeof ede.text, "upstream: %s", theirs.text);
    else if (theirs.code != 0)
        text_format(ede.text, sizeof ede.text, "reported by the upstream");
    return ede;
}

void clean_answer(struct clean_answer *out, const struct cache_key *key,
                  const struct raw_answer *raw)
{
    unsigned flags = doc_load_u16(raw->message + 2);
    struct doc_dns_record opt;

    *out = (struct clean_answer){ VERDICT_COMPLETE, .rcode = flags & DOC_DNS_RCODE_MASK };
    out->ede = passed_on(ede_read(raw->message, raw->len));
    if (doc_dns_find_opt(raw->message, raw->len, &opt) && opt.ttl >> 24 != 0)
        reject(out, VERDICT_UNUSABLE, "the answer has an extended RCODE");
    else if (flags & DOC_DNS_OPCODE_MASK)
        reject(out, VERDICT_UNUSABLE, "the answer has the wrong OPCODE");
    else if (flags & DOC_DNS_TC)
        reject(out, VERDICT_UNUSABLE, "the answer is truncated");
    else if (out->rcode != DOC_DNS_NOERROR && out->rcode != DOC_DNS_NXDOMAIN)
        out->verdict = VERDICT_ERROR;
    else if (raw->start)
        clean_joined(out, key, raw, flags);
    else
        clean_message(out, key, raw, raw->message, raw->len);
}
