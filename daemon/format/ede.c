#include "daemon/format/ede.h"

#include <string.h>

#include "daemon/base/base.h"
#include "daemon/format/edns.h"
#include "src/dns/builder.h"
#include "src/dns/ttl.h"

enum { OPTION_CODE = 15, INFO_CODE_LEN = 2 };

const char *ede_name(uint16_t code)
{
    static const char *const names[] = {
        "Other Error",
        "Unsupported DNSKEY Algorithm",
        "Unsupported DS Digest Type",
        "Stale Answer",
        "Forged Answer",
        "DNSSEC Indeterminate",
        "DNSSEC Bogus",
        "Signature Expired",
        "Signature Not Yet Valid",
        "DNSKEY Missing",
        "RRSIGs Missing",
        "No Zone Key Bit Set",
        "NSEC Missing",
        "Cached Error",
        "Not Ready",
        "Blocked",
        "Censored",
        "Filtered",
        "Prohibited",
        "Stale NXDOMAIN Answer",
        "Not Authoritative",
        "Not Supported",
        "No Reachable Authority",
        "Network Error",
        "Invalid Data",
    };

    return code < COUNT_OF(names) ? names[code] : NULL;
}

static uint16_t read_record(const uint8_t *msg, size_t len)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    doc_dns_parse_begin(&parser, msg, len);
    while (parser.count[DOC_DNS_ADDITIONAL] > 0 && doc_dns_parse_next(&parser, &record))
        if (record.section == DOC_DNS_ADDITIONAL && record.type == DNS_TYPE_EDE &&
            record.rdata_len == INFO_CODE_LEN)
            return doc_load_u16(msg + record.rdata_pos);
    return 0;
}

struct ede ede_read(const uint8_t *msg, size_t len)
{
    struct doc_reader value;

    if (edns_find_option(msg, len, OPTION_CODE, &value) == 0 || value.len < INFO_CODE_LEN)
        return (struct ede){ .code = read_record(msg, len) };

    struct ede ede = { .code = doc_load_u16(value.buf) };
    const char *text = (const char *)value.buf + INFO_CODE_LEN;

    text_escape(ede.text, sizeof ede.text, text, strnlen(text, value.len - INFO_CODE_LEN));
    return ede;
}

size_t ede_add_option(uint8_t *msg, size_t len, size_t cap, const struct ede *ede)
{
    uint8_t value[INFO_CODE_LEN + sizeof ede->text];
    size_t text_len = strlen(ede->text);

    if (!ede_is_set(ede))
        return len;
    doc_store_u16(value, ede->code);
    memcpy(value + INFO_CODE_LEN, ede->text, text_len);

    size_t whole = edns_add_option(msg, len, cap, OPTION_CODE, value, INFO_CODE_LEN + text_len);

    if (whole > len || ede->code == 0)
        return whole;
    return edns_add_option(msg, len, cap, OPTION_CODE, value, INFO_CODE_LEN);
}

size_t ede_add_record(uint8_t *msg, size_t len, size_t cap, uint16_t code)
{
    struct doc_dns_builder builder = { .writer = { .buf = msg, .cap = cap, .len = len } };
    uint8_t data[INFO_CODE_LEN];
    const struct doc_dns_new_record record = {
        .name = (const uint8_t *)"",
        .type = DNS_TYPE_EDE,
        .rclass = DOC_DNS_CLASS_IN,
        .ttl = doc_dns_ttl_min(msg, len),
        .rdata = data,
        .rdata_len = sizeof data,
    };

    doc_store_u16(data, code);
    doc_dns_build_record(&builder, DOC_DNS_ADDITIONAL, &record);
    return builder.writer.len;
}
