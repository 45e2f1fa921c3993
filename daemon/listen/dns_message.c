#include "daemon/listen/dns_message.h"

#include <string.h>

#include "src/dns/builder.h"

enum {
    CLASSIC_UDP_SIZE = 512,
    OPT_LEN = 11,
    CLASS_ANY = 255,
    TYPE_FIRST_META = 128, /* RFC 6895 section 3.1 */
    FLAGS_POS = 2,
    COUNTS_POS = 4,
};

static enum doc_dns_rcode judge_question(const struct doc_dns_question *question)
{
    uint16_t type = question->type;

    if (type == DOC_DNS_OPT || type == DOC_DNS_TSIG)
        return DOC_DNS_FORMERR;
    if (type == DOC_DNS_AXFR || type == DOC_DNS_IXFR)
        return DOC_DNS_REFUSED;
    if (type >= TYPE_FIRST_META && type < DOC_DNS_ANY)
        return DOC_DNS_NOTIMP;
    if (question->rclass != DOC_DNS_CLASS_IN && question->rclass != CLASS_ANY)
        return DOC_DNS_REFUSED;
    return DOC_DNS_NOERROR;
}

/* Returns the EDNS version, or 0 without EDNS. */
static uint8_t read_edns(struct client_query *client, const uint8_t *msg, size_t len)
{
    struct doc_dns_record opt;

    client->has_edns = doc_dns_find_opt(msg, len, &opt);
    if (!client->has_edns)
        return 0;
    client->dnssec_ok = opt.ttl & DOC_DNS_EDNS_DO;
    if (opt.rclass > CLASSIC_UDP_SIZE)
        client->udp_size = opt.rclass < CLIENT_UDP_SIZE_MAX ? opt.rclass : CLIENT_UDP_SIZE_MAX;
    return (uint8_t)(opt.ttl >> 16);
}

bool client_query_parse(struct client_query *client, const uint8_t *msg, size_t len)
{
    if (len < DOC_DNS_HEADER_LEN || (doc_load_u16(msg + FLAGS_POS) & DOC_DNS_QR))
        return false;
    *client = (struct client_query){
        .id = doc_load_u16(msg),
        .flags = doc_load_u16(msg + FLAGS_POS),
        .udp_size = CLASSIC_UDP_SIZE,
    };
    client->has_question = doc_dns_get_question(msg, len, &client->question);

    bool valid = doc_dns_validate(msg, len) == DOC_OK;
    uint8_t edns_version = valid ? read_edns(client, msg, len) : 0;

    if (edns_version != 0)
        client->refusal = DOC_DNS_BADVERS;
    else if (client->flags & DOC_DNS_OPCODE_MASK)
        client->refusal = DOC_DNS_NOTIMP;
    else if (!valid || !client->has_question)
        client->refusal = DOC_DNS_FORMERR;
    else
        client->refusal = judge_question(&client->question);
    return true;
}

struct query client_query_to_query(const struct client_query *client)
{
    return (struct query){
        .question = client->question,
        .dnssec_ok = client->dnssec_ok,
        .checking_disabled = client->flags & DOC_DNS_CD,
    };
}

void query_set_client(struct query *query, const struct address *from)
{
    uint8_t key[ADDRESS_KEY_LEN];
    uint64_t halves[2];

    address_key(from, key);
    memcpy(halves, key, sizeof halves);
    query->client = halves[0] ^ halves[1];
    query->client_port = address_port(from);
}

static size_t write_refusal(const struct client_query *client, uint8_t *out, size_t cap)
{
    struct doc_dns_builder builder;
    unsigned rcode = (unsigned)client->refusal & DOC_DNS_RCODE_MASK;

    doc_dns_build_begin(&builder, out, cap, 0, (uint16_t)(DOC_DNS_QR | DOC_DNS_RA | rcode));
    if (client->has_question)
        doc_dns_build_question(&builder, &client->question);
    return builder.writer.len;
}

/* Keeps the records that fit, since some clients never retry over TCP. */
static size_t write_truncated(const uint8_t *answer, size_t answer_len, uint8_t *out, size_t cap)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;
    uint16_t count[4] = { [DOC_DNS_QUESTION] = 1 };

    doc_dns_parse_begin(&parser, answer, answer_len);

    size_t len = parser.reader.pos;

    while (doc_dns_parse_next(&parser, &record) && parser.reader.pos <= cap) {
        len = parser.reader.pos;
        count[record.section]++;
    }
    memcpy(out, answer, len);
    doc_store_u16(out + FLAGS_POS, parser.flags | DOC_DNS_TC);
    for (size_t i = 0; i < COUNT_OF(count); i++)
        doc_store_u16(out + COUNTS_POS + 2 * i, count[i]);
    return len;
}

static size_t write_answer(const struct client_query *client, const uint8_t *answer, size_t len,
                           uint8_t *out, size_t cap)
{
    const uint8_t *name = client->question.name;

    if (len <= cap)
        memcpy(out, answer, len);
    else
        len = write_truncated(answer, len, out, cap);
    memcpy(out + DOC_DNS_HEADER_LEN, name, doc_dns_name_len(name));
    return len;
}

static uint16_t reply_flags(const struct client_query *client, unsigned flags)
{
    const unsigned echoed = DOC_DNS_OPCODE_MASK | DOC_DNS_RD | DOC_DNS_CD;

    /* RFC 6840 section 5.8 */
    if (!client->dnssec_ok && !(client->flags & DOC_DNS_AD))
        flags &= ~DOC_DNS_AD;
    return (uint16_t)((flags & ~echoed) | (client->flags & echoed));
}

static size_t append_opt(const struct client_query *client, uint8_t *out, size_t len)
{
    struct doc_dns_builder builder = { .writer = { .buf = out, .cap = len + OPT_LEN, .len = len } };
    uint32_t extended_rcode = (uint32_t)client->refusal >> 4;

    doc_dns_build_opt(&builder, CLIENT_UDP_SIZE_MAX,
                      extended_rcode << 24 | (client->dnssec_ok ? DOC_DNS_EDNS_DO : 0));
    return builder.writer.len;
}

size_t client_query_reply(const struct client_query *client, const uint8_t *answer,
                          size_t answer_len, uint8_t *out, size_t cap)
{
    size_t room = client->has_edns ? cap - OPT_LEN : cap;
    size_t len = answer ? write_answer(client, answer, answer_len, out, room)
                        : write_refusal(client, out, room);

    doc_store_u16(out, client->id);
    doc_store_u16(out + FLAGS_POS, reply_flags(client, doc_load_u16(out + FLAGS_POS)));
    return client->has_edns ? append_opt(client, out, len) : len;
}
