#include "daemon/format/edns.h"

#include <string.h>

#include "src/dns/builder.h"

enum { OPTION_HEADER_LEN = 4, RDATA_LEN_LEN = 2 };

unsigned edns_find_option(const uint8_t *msg, size_t len, uint16_t code, struct doc_reader *value)
{
    struct doc_dns_record opt;
    unsigned count = 0;

    if (!doc_dns_find_opt(msg, len, &opt))
        return 0;
    struct doc_reader r = { .buf = msg + opt.rdata_pos, .len = opt.rdata_len };

    while (r.pos < r.len && !r.failed) {
        uint16_t found = doc_reader_u16(&r);
        uint16_t value_len = doc_reader_u16(&r);
        const uint8_t *bytes = doc_reader_take(&r, value_len);

        if (bytes && found == code && count++ == 0)
            *value = (struct doc_reader){ .buf = bytes, .len = value_len };
    }
    return count;
}

bool edns_has_option(const uint8_t *msg, size_t len, uint16_t code)
{
    struct doc_reader value;

    return edns_find_option(msg, len, code, &value) > 0;
}

size_t edns_ensure_opt(uint8_t *msg, size_t len, size_t cap, uint16_t udp_size)
{
    struct doc_dns_builder builder = { .writer = { .buf = msg, .cap = cap, .len = len } };
    struct doc_dns_record opt;

    if (!doc_dns_find_opt(msg, len, &opt))
        doc_dns_build_opt(&builder, udp_size, 0);
    return builder.writer.len;
}

size_t edns_add_option(uint8_t *msg, size_t len, size_t cap, uint16_t code, const uint8_t *value,
                       size_t value_len)
{
    size_t value_pos = len + OPTION_HEADER_LEN;
    struct doc_dns_record opt;

    if (value_pos + value_len > cap || !doc_dns_find_opt(msg, len, &opt) ||
        opt.rdata_pos + opt.rdata_len != len)
        return len;
    doc_store_u16(msg + opt.rdata_pos - RDATA_LEN_LEN,
                  (uint16_t)(value_pos + value_len - opt.rdata_pos));
    doc_store_u16(msg + len, code);
    doc_store_u16(msg + len + 2, (uint16_t)value_len);
    if (value)
        memcpy(msg + value_pos, value, value_len);
    else
        memset(msg + value_pos, 0, value_len);
    return value_pos + value_len;
}

size_t edns_pad(uint8_t *msg, size_t len, size_t cap, size_t block)
{
    size_t least = len + OPTION_HEADER_LEN;
    size_t padded = (least + block - 1) / block * block;

    if (least > cap)
        return len;
    return edns_add_option(msg, len, cap, EDNS_PADDING, NULL,
                           (padded < cap ? padded : cap) - least);
}
