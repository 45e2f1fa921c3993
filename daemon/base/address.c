#include "daemon/base/address.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAPPED_PREFIX_LEN = 12 };

/* The scopes of absent interfaces lie from here to INT32_MAX, far above any real index. */
enum { SCOPE_ABSENT = 1 << 30 };

static const uint8_t mapped_prefix[MAPPED_PREFIX_LEN] = { [10] = 0xff, [11] = 0xff };

/* Copies what comes before the separator; *rest is what follows it, or NULL. */
static bool split(char head[INET6_ADDRSTRLEN], const char **rest, const char *text, char separator)
{
    const char *end = strchrnul(text, separator);
    size_t len = (size_t)(end - text);

    if (len >= INET6_ADDRSTRLEN)
        return false;
    memcpy(head, text, len);
    head[len] = '\0';
    *rest = *end ? end + 1 : NULL;
    return true;
}

static bool parse_number(const char *text, unsigned long max, unsigned long *value)
{
    char *end;

    *value = strtoul(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && *end == '\0' && *value <= max;
}

bool address_follow_zone(struct address *address)
{
    if (!address->zone[0])
        return false;
    uint32_t before = address->in6.sin6_scope_id, scope = if_nametoindex(address->zone), hash = 0;

    /* Addresses in two absent zones must differ too. */
    for (const char *at = address->zone; *at; at++)
        hash = 131 * hash + (uint8_t)*at;
    address->in6.sin6_scope_id = scope != 0 ? scope : SCOPE_ABSENT + hash % SCOPE_ABSENT;
    return address->in6.sin6_scope_id != before;
}

bool address_zone_is_absent(const struct address *address)
{
    return address->sa.sa_family == AF_INET6 && address->in6.sin6_scope_id >= SCOPE_ABSENT;
}

bool address_parse(struct address *out, const char *text, uint16_t port)
{
    char host[INET6_ADDRSTRLEN];
    const char *zone;
    uint8_t bytes[16];
    unsigned long scope = 0;

    if (inet_pton(AF_INET, text, bytes) == 1) {
        *out = address_from_bytes(bytes, 4, port);
        return true;
    }
    if (!split(host, &zone, text, '%') || inet_pton(AF_INET6, host, bytes) != 1)
        return false;
    *out = address_from_bytes(bytes, 16, port);
    if (!zone)
        return true;
    if (parse_number(zone, ULONG_MAX, &scope)) {
        out->in6.sin6_scope_id = (uint32_t)scope;
        return scope > 0 && scope < SCOPE_ABSENT;
    }
    if (strlen(zone) >= sizeof out->zone || strpbrk(zone, "/:% \t"))
        return false;
    memcpy(out->zone, zone, strlen(zone));
    return address_follow_zone(out);
}

struct address address_from_bytes(const uint8_t *bytes, size_t len, uint16_t port)
{
    struct address out;

    memset(&out, 0, sizeof out);
    if (len == 4) {
        out.in.sin_family = AF_INET;
        out.in.sin_port = htons(port);
        memcpy(&out.in.sin_addr, bytes, 4);
    } else {
        out.in6.sin6_family = AF_INET6;
        out.in6.sin6_port = htons(port);
        memcpy(&out.in6.sin6_addr, bytes, 16);
    }
    return out;
}

static void to_ipv6_bytes(const struct address *address, uint8_t out[16])
{
    if (address->sa.sa_family == AF_INET) {
        memcpy(out, mapped_prefix, MAPPED_PREFIX_LEN);
        memcpy(out + MAPPED_PREFIX_LEN, &address->in.sin_addr, 4);
    } else {
        memcpy(out, &address->in6.sin6_addr, 16);
    }
}

static bool is_mapped(const uint8_t bytes[16])
{
    return memcmp(bytes, mapped_prefix, MAPPED_PREFIX_LEN) == 0;
}

const char *address_format(const struct address *address, char out[ADDRESS_TEXT_MAX])
{
    char host[INET6_ADDRSTRLEN];
    uint8_t bytes[16];

    to_ipv6_bytes(address, bytes);
    if (is_mapped(bytes)) {
        inet_ntop(AF_INET, bytes + MAPPED_PREFIX_LEN, host, sizeof host);
        text_format(out, ADDRESS_TEXT_MAX, "%s:%u", host, address_port(address));
        return out;
    }
    inet_ntop(AF_INET6, bytes, host, sizeof host);
    if (address_zone_is_absent(address))
        text_format(out, ADDRESS_TEXT_MAX, "[%s%%%.15s]:%u", host, address->zone,
                    address_port(address));
    else if (address->in6.sin6_scope_id != 0)
        text_format(out, ADDRESS_TEXT_MAX, "[%s%%%u]:%u", host, address->in6.sin6_scope_id,
                    address_port(address));
    else
        text_format(out, ADDRESS_TEXT_MAX, "[%s]:%u", host, address_port(address));
    return out;
}

bool address_is_unicast(const struct address *address)
{
    if (address->sa.sa_family == AF_INET6)
        return !IN6_IS_ADDR_UNSPECIFIED(&address->in6.sin6_addr) &&
               !IN6_IS_ADDR_MULTICAST(&address->in6.sin6_addr) &&
               !IN6_IS_ADDR_V4MAPPED(&address->in6.sin6_addr);
    uint32_t first = ntohl(address->in.sin_addr.s_addr) >> 24;

    return first > 0 && first < 224;
}

socklen_t address_len(const struct address *address)
{
    return address->sa.sa_family == AF_INET ? sizeof address->in : sizeof address->in6;
}

uint16_t address_port(const struct address *address)
{
    return ntohs(address->sa.sa_family == AF_INET ? address->in.sin_port : address->in6.sin6_port);
}

void address_key(const struct address *address, uint8_t out[ADDRESS_KEY_LEN])
{
    uint16_t port = address_port(address);
    uint32_t scope = address->sa.sa_family == AF_INET6 ? address->in6.sin6_scope_id : 0;

    to_ipv6_bytes(address, out);
    memcpy(out + 16, &port, sizeof port);
    memcpy(out + 16 + sizeof port, &scope, sizeof scope);
}

bool address_equal(const struct address *a, const struct address *b)
{
    uint8_t key_a[ADDRESS_KEY_LEN];
    uint8_t key_b[ADDRESS_KEY_LEN];

    address_key(a, key_a);
    address_key(b, key_b);
    return memcmp(key_a, key_b, ADDRESS_KEY_LEN) == 0;
}

bool address_is_loopback(const struct address *address)
{
    uint8_t bytes[16];

    to_ipv6_bytes(address, bytes);
    return is_mapped(bytes) ? bytes[MAPPED_PREFIX_LEN] == 127
                            : memcmp(bytes, &in6addr_loopback, 16) == 0;
}

bool address_is_link_local(const struct address *address)
{
    uint8_t bytes[16];

    to_ipv6_bytes(address, bytes);
    if (is_mapped(bytes))
        return bytes[MAPPED_PREFIX_LEN] == 169 && bytes[MAPPED_PREFIX_LEN + 1] == 254;
    return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

bool network_parse(struct network *out, const char *text)
{
    char host[INET6_ADDRSTRLEN];
    const char *prefix;
    struct address address;

    if (!split(host, &prefix, text, '/') || strchr(host, '%') || !address_parse(&address, host, 0))
        return false;
    unsigned long bits = address.sa.sa_family == AF_INET ? 32 : 128;
    unsigned long len = bits;

    if (prefix && !parse_number(prefix, bits, &len))
        return false;
    to_ipv6_bytes(&address, out->bytes);
    out->prefix_len = (uint8_t)(128 - bits + len);
    return true;
}

bool network_is_ipv4(const struct network *network)
{
    return network->prefix_len >= 8 * MAPPED_PREFIX_LEN && is_mapped(network->bytes);
}

const char *network_format(const struct network *network, char out[ADDRESS_TEXT_MAX])
{
    char host[INET6_ADDRSTRLEN];
    int skipped = network_is_ipv4(network) ? MAPPED_PREFIX_LEN : 0;

    inet_ntop(skipped ? AF_INET : AF_INET6, network->bytes + skipped, host, sizeof host);
    text_format(out, ADDRESS_TEXT_MAX, "%s/%d", host, network->prefix_len - 8 * skipped);
    return out;
}

static bool network_contains(const struct network *network, const uint8_t bytes[16])
{
    size_t whole = network->prefix_len / 8U;
    unsigned rest = network->prefix_len % 8U;

    /* "::/0" is all of IPv6, and none of IPv4. */
    if (is_mapped(bytes) && whole < MAPPED_PREFIX_LEN)
        return false;
    return memcmp(network->bytes, bytes, whole) == 0 &&
           (rest == 0 || (network->bytes[whole] ^ bytes[whole]) >> (8 - rest) == 0);
}

bool networks_contain(const struct network *networks, size_t count, const struct address *address)
{
    uint8_t bytes[16];

    to_ipv6_bytes(address, bytes);
    for (size_t i = 0; i < count; i++)
        if (network_contains(&networks[i], bytes))
            return true;
    return false;
}
