/* The names of addresses (RFC 1035 section 3.5, RFC 3596 section 2.5). */
#include "src/dns/name.h"

static const uint8_t ipv4_zone[] = "\7in-addr\4arpa";
static const uint8_t ipv6_zone[] = "\3ip6\4arpa";

static void put_decimal_label(struct doc_writer *w, unsigned value)
{
    doc_writer_u8(w, (uint8_t)(1 + (value >= 10) + (value >= 100)));
    for (unsigned unit = 100; unit > 0; unit /= 10)
        if (value >= unit || unit == 1)
            doc_writer_u8(w, (uint8_t)('0' + value / unit % 10));
}

static void put_nibble_label(struct doc_writer *w, unsigned value)
{
    doc_writer_u8(w, 1);
    doc_writer_u8(w, (uint8_t)(value < 10 ? '0' + value : 'a' + value - 10));
}

size_t doc_dns_name_from_address(uint8_t *out, const uint8_t *address, size_t address_len)
{
    struct doc_writer w = { .buf = out, .cap = DOC_DNS_NAME_MAX };
    const uint8_t *zone = address_len == 4 ? ipv4_zone : ipv6_zone;

    for (size_t i = address_len; i-- > 0;) {
        if (address_len == 4) {
            put_decimal_label(&w, address[i]);
        } else {
            put_nibble_label(&w, address[i] & 15U);
            put_nibble_label(&w, (unsigned)address[i] >> 4);
        }
    }
    doc_writer_bytes(&w, zone, doc_dns_name_len(zone));
    return w.len;
}

/* Lenient: the caller checks the result by writing the name again. */
static unsigned read_label(const uint8_t **name)
{
    const uint8_t *label = *name;
    unsigned value = 0;

    for (size_t i = 1; i <= *label; i++)
        value = value * 10 + (label[i] & 15U) + (label[i] > '9' ? 9 : 0);
    if (*label != 0)
        *name += 1 + *label;
    return value;
}

size_t doc_dns_name_to_address(uint8_t out[16], const uint8_t *name)
{
    size_t len = doc_dns_name_is_under(name, ipv4_zone) ? 4 : 16;
    const uint8_t *label = name;
    uint8_t again[DOC_DNS_NAME_MAX];

    if (len == 16 && !doc_dns_name_is_under(name, ipv6_zone))
        return 0;
    for (size_t i = len; i-- > 0;) {
        unsigned value = read_label(&label);

        out[i] = (uint8_t)(len == 4 ? value : value | read_label(&label) << 4);
    }
    doc_dns_name_from_address(again, out, len);
    return doc_dns_name_equal(name, again) ? len : 0;
}
