#include "daemon/listen/dns_message.h"

#include <string.h>

#include "daemon/format/edns.h"
#include "src/dns/builder.h"

enum {
    CLASSIC_UDP_SIZE = 512,
    OPT_LEN = 11,
    CLASS_ANY = 255,
    TYPE_FIRST_META = 128, /* RFC 6895 section 3.1 */
    FLAGS_POS = 2,
    COUNTS_POS = 4,
};

void client_query_refuse(struct client_query *client, enum doc_dns_rcode rcode, enum ede_code ede)
{
    client->refusal = rcode;
    client->refusal_ede = ede;
}

static void judge_question(struct client_query *client)
{
    uint16_t type = client->question.type, rclass = client->question.rclass;
    bool is_transfer = type == DOC_DNS_AXFR || type == DOC_DNS_IXFR;

    if (type == DOC_DNS_OPT || type == DOC_DNS_TSIG)
        client->refusal = DOC_DNS_FORMERR;
    else if (type >= TYPE_FIRST_META && type < DOC_DNS_ANY && !is_transfer)
        client_query_refuse(client, DOC_DNS_NOTIMP, EDE_NOT_SUPPORTED);
    else if (is_transfer || (rclass != DOC_DNS_CLASS_IN && rclass != CLASS_ANY))
        client_query_refuse(client, DOC_DNS_REFUSED, EDE_NOT_SUPPORTED);
}

/* Returns the EDNS version, or 0 without EDNS. */
static uint8_t read_edns(struct client_query *client, const uint8_t *msg, size_t len)
{
    struct doc_dns_record opt;

    client->has_edns = doc_dns_find_opt(msg, len, &opt);
    if (!client->has_edns)
        return 0;
    client->is_padded = opt.rdata_len > 0 && edns_has_option(msg, len, EDNS_PADDING);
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
        .len = (uint16_t)len,
        .udp_size = CLASSIC_UDP_SIZE,
    };
    client->has_question = doc_dns_get_question(msg, len, &client->question);

    bool valid = doc_dns_validate(msg, len) == DOC_OK;
    uint8_t edns_version = valid ? read_edns(client, msg, len) : 0;

    if (edns_version != 0)
        client->refusal = DOC_DNS_BADVERS;
    else if (client->flags & DOC_DNS_OPCODE_MASK)
        client_query_refuse(client, DOC_DNS_NOTIMP, EDE_NOT_SUPPORTED);
    else if (!valid || !client->has_question)
        client->refusal = DOC_DNS_FORMERR;
    else
        judge_question(client);
    return true;
}

bool client_query_equal(const struct client_query *a, const struct client_query *b)
{
    size_t name_len = a->has_question ? doc_dns_name_len(a->question.name) : 0;

    return a->id == b->id && a->flags == b->flags && a->len == b->len && a->refusal == b->refusal &&
           a->has_edns == b->has_edns && a->dnssec_ok == b->dnssec_ok &&
           a->udp_size == b->udp_size && a->question.type == b->question.type &&
           a->question.rclass == b->question.rclass &&
           memcmp(a->question.name, b->question.name, name_len) == 0;
}

struct query client_query_to_query(const struct client_query *client)
{
    return (struct query){
        .question = client->question,
        .dnssec_ok = client->dnssec_ok,
        .checking_disabled = client->flags & DOC_DNS_CD,
        .for_device = client->is_device,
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

static size_t write_unanswered(const struct client_query *client, uint8_t *out)
{
    struct doc_dns_builder builder;
    unsigned outcome =
        client->refusal ? (unsigned)client->refusal & DOC_DNS_RCODE_MASK : DOC_DNS_TC;

    doc_dns_build_begin(&builder, out, CLASSIC_UDP_SIZE, 0,
                        (uint16_t)(DOC_DNS_QR | DOC_DNS_RA | outcome));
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

static size_t append_errors(const struct client_query *client, const struct answer *answer,
                            uint8_t *out, size_t len, size_t room)
{
    /* A refusal is never longer than the query, so it amplifies nothing. */
    if (!answer)
        return ede_add_option(out, len, client->len < room ? client->len : room,
                              &(struct ede){ .code = (uint16_t)client->refusal_ede });

    struct ede ede = provenance_ede(&answer->from);

    /* Stubs set AD. Microcontrollers, whose buffers may have no byte to spare, do not. */
    if (!client->has_edns && client->is_device && (client->flags & DOC_DNS_AD) && ede.code != 0)
        return ede_add_record(out, len, room, ede.code);
    len = ede_add_option(out, len, room, &ede);
    if (answer->from.is_cached_failure && ede.code != EDE_CACHED_ERROR)
        len = ede_add_option(out, len, room, &(struct ede){ .code = EDE_CACHED_ERROR });
    return len;
}

size_t client_query_reply(const struct client_query *client, const struct answer *answer,
                          uint8_t *out, size_t room)
{
    size_t opt_len = client->has_edns ? OPT_LEN : 0;
    size_t len = answer ? write_answer(client, answer->message, answer->len, out, room - opt_len)
                        : write_unanswered(client, out);

    doc_store_u16(out, client->id);
    doc_store_u16(out + FLAGS_POS, reply_flags(client, doc_load_u16(out + FLAGS_POS)));
    if (client->has_edns)
        len = append_opt(client, out, len);
    return append_errors(client, answer, out, len, room);
}
