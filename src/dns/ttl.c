#include "src/dns/ttl.h"

enum { TTL_BEFORE_RDATA = 6 };

static uint32_t usable(uint32_t ttl)
{
    return ttl > DOC_DNS_TTL_MAX ? 0 : ttl;
}

static bool next_with_ttl(struct doc_dns_parser *p, struct doc_dns_record *record)
{
    while (doc_dns_parse_next(p, record))
        if (record->type != DOC_DNS_OPT && record->type != DOC_DNS_TSIG)
            return true;
    return false;
}

uint32_t doc_dns_ttl_sum(uint32_t ttl, uint32_t seconds)
{
    uint32_t sum = usable(ttl) + seconds;

    return (sum | seconds) > DOC_DNS_TTL_MAX ? DOC_DNS_TTL_MAX : sum;
}

uint32_t doc_dns_ttl_min(const uint8_t *msg, size_t len)
{
    struct doc_dns_parser p;
    struct doc_dns_record record;
    uint32_t smallest = UINT32_MAX;

    doc_dns_parse_begin(&p, msg, len);
    while (next_with_ttl(&p, &record))
        if (usable(record.ttl) < smallest)
            smallest = usable(record.ttl);
    return usable(smallest);
}

static void adjust(uint8_t *msg, size_t len, uint32_t more, uint32_t less, uint32_t lowest,
                   uint32_t highest)
{
    struct doc_dns_parser p;
    struct doc_dns_record record;

    doc_dns_parse_begin(&p, msg, len);
    while (next_with_ttl(&p, &record)) {
        uint32_t ttl = doc_dns_ttl_sum(record.ttl, more);

        ttl = ttl > less ? ttl - less : 0;
        ttl = ttl < lowest ? lowest : ttl;
        doc_store_u32(msg + record.rdata_pos - TTL_BEFORE_RDATA, ttl > highest ? highest : ttl);
    }
}

void doc_dns_ttl_add(uint8_t *msg, size_t len, uint32_t seconds)
{
    adjust(msg, len, seconds, 0, 0, DOC_DNS_TTL_MAX);
}

void doc_dns_ttl_subtract(uint8_t *msg, size_t len, uint32_t seconds)
{
    adjust(msg, len, 0, seconds, 0, DOC_DNS_TTL_MAX);
}

void doc_dns_ttl_clamp(uint8_t *msg, size_t len, uint32_t lowest, uint32_t highest)
{
    adjust(msg, len, 0, 0, lowest, highest);
}
