#include "daemon/base/nat64.h"

#include <string.h>

#include "src/wire/wire.h"

enum {
    RESERVED_BYTE = 8, /* bits 64 to 71 are always zero: RFC 6052 section 2.2 */
    OPTION_PREF64 = 38,
    OPTION_PREF64_LEN = 16,
};

/* In the order of RFC 8781's Prefix Length Code. */
static const uint8_t lengths[] = { 96, 64, 56, 48, 40, 32 };

static struct network prefix_of(const uint8_t *bytes, uint8_t prefix_len)
{
    struct network prefix = { .prefix_len = prefix_len };

    memcpy(prefix.bytes, bytes, prefix_len / 8U);
    return prefix;
}

bool nat64_prefix_is_valid(const struct network *prefix)
{
    if (!memchr(lengths, prefix->prefix_len, sizeof lengths))
        return false;
    struct network bare = prefix_of(prefix->bytes, prefix->prefix_len);

    return memcmp(bare.bytes, prefix->bytes, sizeof bare.bytes) == 0 &&
           bare.bytes[RESERVED_BYTE] == 0 && doc_load_u16(bare.bytes) != 0 &&
           bare.bytes[0] < 0xfe; /* neither link-local nor multicast */
}

/* Where a byte of the IPv4 address lies. */
static size_t place(const struct network *prefix, size_t index)
{
    size_t start = prefix->prefix_len / 8U;

    return start + index + (start <= RESERVED_BYTE && start + index >= RESERVED_BYTE);
}

static bool never_leaves_link(const uint8_t ipv4[4])
{
    return ipv4[0] == 0 || ipv4[0] == 127 || ipv4[0] >= 224 || (ipv4[0] == 169 && ipv4[1] == 254);
}

/* RFC 1918 and RFC 6598. */
static bool is_private(const uint8_t ipv4[4])
{
    return ipv4[0] == 10 || (ipv4[0] == 172 && (ipv4[1] & 0xf0) == 16) ||
           (ipv4[0] == 192 && ipv4[1] == 168) || (ipv4[0] == 100 && (ipv4[1] & 0xc0) == 64);
}

bool nat64_embed(const struct network *prefix, const uint8_t ipv4[4], uint8_t out[16])
{
    static const uint8_t well_known[16] = { 0x00, 0x64, 0xff, 0x9b };

    /* RFC 6052 section 3.1. */
    if (prefix->prefix_len == 0 || never_leaves_link(ipv4) ||
        (is_private(ipv4) && memcmp(prefix->bytes, well_known, sizeof well_known) == 0))
        return false;
    memcpy(out, prefix->bytes, 16);
    for (size_t i = 0; i < 4; i++)
        out[place(prefix, i)] = ipv4[i];
    return true;
}

bool nat64_map(const struct network *prefix, const struct address *address, struct address *out)
{
    uint8_t bytes[16];

    if (address->sa.sa_family != AF_INET ||
        !nat64_embed(prefix, (const uint8_t *)&address->in.sin_addr, bytes))
        return false;
    *out = address_from_bytes(bytes, sizeof bytes, address_port(address));
    return true;
}

bool nat64_extract(const struct network *prefix, const uint8_t ipv6[16], uint8_t out[4])
{
    if (prefix->prefix_len == 0 || memcmp(prefix->bytes, ipv6, prefix->prefix_len / 8U) != 0)
        return false;
    for (size_t i = 0; i < 4; i++)
        out[i] = ipv6[place(prefix, i)];
    return true;
}

/* The longest first: a prefix may happen to hold the well-known address too, but a suffix is 0. */
bool nat64_prefix_from_address(struct network *prefix, const uint8_t ipv6[16])
{
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        uint8_t ipv4[4];

        *prefix = prefix_of(ipv6, lengths[i]);
        if (nat64_extract(prefix, ipv6, ipv4) && ipv4[0] == 192 && ipv4[1] == 0 && ipv4[2] == 0 &&
            (ipv4[3] == 170 || ipv4[3] == 171))
            return nat64_prefix_is_valid(prefix);
    }
    return false;
}

bool nat64_prefix_from_option(struct network *prefix, uint32_t *lifetime_s, const uint8_t *option,
                              size_t len)
{
    if (len != OPTION_PREF64_LEN || option[0] != OPTION_PREF64)
        return false;
    /* 13 bits of lifetime in units of 8 s, then 3 for the length. */
    uint16_t field = doc_load_u16(option + 2);
    size_t code = field & 7U;

    if (code >= COUNT_OF(lengths))
        return false;
    *prefix = prefix_of(option + 4, lengths[code]);
    *lifetime_s = field & ~7U;
    return nat64_prefix_is_valid(prefix);
}
