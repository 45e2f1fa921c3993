#include "tests/simulation/dns_server.h"

#include <string.h>

#include "src/dns/builder.h"
#include "tests/fuzz/fuzz.h"

enum { UDP_SIZE = 1232, LARGE_BYTES = 900, RECORD_HEAD_LEN = 12, ADDRESS_MAX = 16 };

static size_t address_len_of(const struct doc_dns_question *question)
{
    return question->type == DOC_DNS_A ? 4 : ADDRESS_MAX;
}

static size_t address_count(const struct doc_dns_question *question)
{
    return question->name[1] == LARGE ? LARGE_BYTES / (RECORD_HEAD_LEN + address_len_of(question))
                                      : 1;
}

/* Its last byte is left for an index. */
static void make_address(const struct doc_dns_question *question, uint8_t out[ADDRESS_MAX])
{
    memset(out, 0, ADDRESS_MAX);
    doc_store_u32(out, (uint32_t)hash_bytes(question->name, doc_dns_name_len(question->name)));
}

size_t dns_server_answer(const uint8_t *query, size_t len, uint8_t *out, uint32_t *delay_ms)
{
    struct doc_dns_question question;
    struct doc_dns_builder b;
    uint8_t address[ADDRESS_MAX];

    CHECK(doc_dns_validate(query, len) == DOC_OK && doc_dns_get_question(query, len, &question));
    *delay_ms = question.name[1] == SLOW ? SLOW_MS : 1;
    if (question.name[1] == DEAD)
        return 0;
    doc_dns_build_begin(&b, out, UDP_SIZE, doc_load_u16(query),
                        DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA);
    doc_dns_build_question(&b, &question);
    make_address(&question, address);
    for (size_t i = 0; i < address_count(&question); i++) {
        struct doc_dns_new_record record = {
            question.name, question.type, question.rclass,
            RECORD_TTL_S,  address,       address_len_of(&question)
        };

        address[record.rdata_len - 1] = (uint8_t)i;
        doc_dns_build_record(&b, DOC_DNS_ANSWER, &record);
    }
    if (doc_dns_find_opt(query, len, &(struct doc_dns_record){ 0 }))
        doc_dns_build_opt(&b, UDP_SIZE, 0);
    return b.writer.len;
}

bool dns_server_confirms(const uint8_t *msg, size_t len)
{
    struct doc_dns_question question;
    struct doc_dns_parser parser;
    struct doc_dns_record record;
    uint8_t address[ADDRESS_MAX];
    uint64_t seen = 0;

    CHECK(doc_dns_get_question(msg, len, &question) && doc_dns_parse_begin(&parser, msg, len));
    make_address(&question, address);
    while (doc_dns_parse_next(&parser, &record) && record.section == DOC_DNS_ANSWER) {
        const uint8_t *data = msg + record.rdata_pos;

        if (record.rdata_len != address_len_of(&question) ||
            memcmp(data, address, record.rdata_len - 1U) != 0)
            return false;
        seen |= UINT64_C(1) << data[record.rdata_len - 1] % 64;
    }
    return seen == (UINT64_C(1) << address_count(&question)) - 1;
}
