#include "daemon/format/edns.h"

#include <string.h>

#include "src/dns/builder.h"

enum { OPTION_HEADER_LEN = 4, RDATA_LEN_LEN = 2 };

bool edns_has_option(const uint8_t *msg, size_t len, uint16_t code)
{
    struct doc_dns_record opt;

    if (!doc_dns_find_opt(msg, len, &opt))
        return false;
    struct doc_reader r = { .buf = msg + opt.rdata_pos, .len = opt.rdata_len };

    while (r.pos < r.len && !r.failed) {
        if (doc_reader_u16(&r) == code)
            return true;
        doc_reader_take(&r, doc_reader_u16(&r));
    }
    return false;
}

size_t edns_ensure_opt(uint8_t *msg, size_t len, size_t cap, uint16_t udp_size)
{
    struct doc_dns_builder builder = { .writer = { .buf = msg, .cap = cap, .len = len } };
    struct doc_dns_record opt;

    if (!doc_dns_find_opt(msg, len, &opt))
        doc_dns_build_opt(&builder, udp_size, 0);
    return builder.writer.len;
}

size_t edns_pad(uint8_t *msg, size_t len, size_t cap, size_t block)
{
    size_t least = len + OPTION_HEADER_LEN;
    size_t padded = (least + block - 1) / block * block;
    struct doc_dns_record opt;

    if (least > cap || !doc_dns_find_opt(msg, len, &opt) || opt.rdata_pos + opt.rdata_len != len)
        return len;
    if (padded > cap)
        padded = cap;
    doc_store_u16(msg + opt.rdata_pos - RDATA_LEN_LEN, (uint16_t)(padded - opt.rdata_pos));
    doc_store_u16(msg + len, EDNS_PADDING);
    doc_store_u16(msg + len + 2, (uint16_t)(padded - least));
    memset(msg + least, 0, padded - least);
    return padded;
}
