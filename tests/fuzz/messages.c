#include "tests/fuzz/messages.h"

#include <string.h>

#include "src/dns/builder.h"
#include "src/dns/rdata.h"

#define ZONE "\7example\3org\0"
#define DATA(text) (const uint8_t *)(text), sizeof(text) - 1

static const struct {
    uint16_t type;
    const uint8_t *data;
    size_t len;
} samples[SAMPLE_COUNT] = {
    { DOC_DNS_SOA, DATA("\2ns" ZONE "\4root" ZONE "\0\0\0\1\0\0\0\2\0\0\0\3\0\0\0\4\0\0\1\0") },
    { DOC_DNS_A, DATA("\300\0\2\1") },
    { DOC_DNS_AAAA, DATA("\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\1") },
    { DOC_DNS_PTR, DATA("\4host" ZONE) },
    { DOC_DNS_MX, DATA("\0\12\4mail" ZONE) },
    { DOC_DNS_TXT, DATA("\5hello\3\"\\\n") },
    { DOC_DNS_SRV, DATA("\0\1\0\2\26\63\3srv" ZONE) },
    { DOC_DNS_SVCB, DATA("\0\1\3doc" ZONE "\0\1\0\3\2co\0\3\0\2\26\64\0\12\0\4\3dns") },
    { DOC_DNS_HTTPS, DATA("\0\1\0\0\0\0\2\0\4\0\4\0\4\300\0\2\1") },
    { DOC_DNS_DNAME, DATA("\3net\0") },
    { DOC_DNS_NSEC, DATA("\1x" ZONE "\0\1\100") },
    { DOC_DNS_RRSIG, DATA("\0\1\15\3\0\0\1\0\0\0\0\2\0\0\0\1\0\7" ZONE "signature") },
};

struct doc_writer message_writer(void)
{
    static uint8_t bytes[DOC_DNS_MESSAGE_MAX];

    return (struct doc_writer){ bytes, sizeof bytes, 0, false };
}

struct doc_dns_question sample_question(size_t index)
{
    return (struct doc_dns_question){ "\3www" ZONE, samples[index % SAMPLE_COUNT].type,
                                      DOC_DNS_CLASS_IN };
}

static struct piece query_for(const struct doc_dns_question *question)
{
    uint8_t bytes[512];
    struct doc_dns_builder b;

    doc_dns_build_begin(&b, bytes, sizeof bytes, 0, DOC_DNS_RD);
    doc_dns_build_question(&b, question);
    return piece_of(bytes, b.writer.len);
}

struct piece sample_query(size_t index)
{
    struct doc_dns_question question = sample_question(index);

    return query_for(&question);
}

static void add_sample(struct doc_dns_builder *b, enum doc_dns_section section, const uint8_t *name,
                       size_t index)
{
    doc_dns_build_record(b, section,
                         &(struct doc_dns_new_record){ name, samples[index].type, DOC_DNS_CLASS_IN,
                                                       300, samples[index].data,
                                                       samples[index].len });
}

struct piece sample_response(size_t index)
{
    struct doc_dns_question question = sample_question(index);
    struct doc_dns_new_record alias = { question.name, DOC_DNS_CNAME, 1, 60, DATA("\3cdn" ZONE) };
    uint8_t bytes[512];
    struct doc_dns_builder b;

    doc_dns_build_begin(&b, bytes, sizeof bytes, 0, DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA);
    doc_dns_build_question(&b, &question);
    doc_dns_build_record(&b, DOC_DNS_ANSWER, &alias);
    for (size_t i = 0; i <= index % 2; i++)
        add_sample(&b, DOC_DNS_ANSWER, alias.rdata, index);
    if (index % 3 == 1) {
        add_sample(&b, DOC_DNS_AUTHORITY, (const uint8_t *)ZONE, 0);
        doc_dns_build_opt(&b, 1232, DOC_DNS_EDNS_DO);
    }
    return piece_of(bytes, b.writer.len);
}

static void put_name_at(struct doc_writer *w, struct piece message, size_t pos)
{
    uint8_t name[DOC_DNS_NAME_MAX];

    doc_writer_bytes(w, name, doc_dns_get_name(message.bytes, message.len, pos, name));
}

static struct piece flatten(struct piece message)
{
    static uint8_t flat[1 << 23];
    struct doc_writer w = { flat, sizeof flat, 0, false };
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    CHECK(doc_dns_validate(message.bytes, message.len) == DOC_OK);
    CHECK(doc_dns_parse_begin(&parser, message.bytes, message.len));
    doc_writer_bytes(&w, message.bytes + 2, DOC_DNS_HEADER_LEN - 2);
    put_name_at(&w, message, DOC_DNS_HEADER_LEN);
    doc_writer_u16(&w, parser.qtype);
    doc_writer_u16(&w, parser.qclass);
    while (doc_dns_parse_next(&parser, &record)) {
        put_name_at(&w, message, record.name_pos);
        doc_writer_u16(&w, record.type);
        doc_writer_u16(&w, record.rclass);
        doc_writer_u32(&w, record.ttl);
        CHECK(doc_dns_rdata_expand(message.bytes, &record, &w) == DOC_OK);
    }
    return piece_of(flat, w.len);
}

void check_same_content(struct piece a, struct piece b)
{
    struct piece flat = flatten(b);

    CHECK(piece_is(flatten(a), flat.bytes, flat.len));
}

enum doc_status device_parse(struct doc_answer *answer, const struct doc_dns_question *question,
                             struct doc_payload response)
{
    struct piece query = query_for(question);

    return doc_answer_parse(answer, &(struct doc_payload){ query.bytes, query.len, DOC_FORMAT_DNS },
                            &response, 7);
}

void check_same_for_device(const struct doc_dns_question *question, struct doc_payload a,
                           struct doc_payload b)
{
    static uint8_t data[2][DOC_DNS_MESSAGE_MAX];
    struct doc_answer first, second;
    struct doc_record want, got;

    CHECK(device_parse(&first, question, a) == device_parse(&second, question, b));
    while (doc_answer_next(&first, data[0], sizeof data[0], &want) == DOC_OK) {
        CHECK(doc_answer_next(&second, data[1], sizeof data[1], &got) == DOC_OK);
        CHECK(got.type == want.type && got.ttl == want.ttl && got.len == want.len);
        CHECK(memcmp(data[0], data[1], got.len) == 0);
    }
    CHECK(doc_answer_next(&second, data[1], sizeof data[1], &got) == DOC_NO_DATA);
}
