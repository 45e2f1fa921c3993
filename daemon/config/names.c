#include "daemon/config/names.h"

#include <stdlib.h>
#include <string.h>

bool names_have(const struct names *names, const uint8_t *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (doc_dns_name_equal(names->items[i], name))
            return true;
    return false;
}

bool names_cover(const struct names *domains, const uint8_t *name)
{
    for (size_t i = 0; i < domains->count; i++)
        if (doc_dns_name_is_under(name, domains->items[i]))
            return true;
    return false;
}

bool names_equal(const struct names *a, const struct names *b)
{
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (!doc_dns_name_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

bool names_add(struct names *names, const uint8_t *name)
{
    if (names_have(names, name))
        return true;
    void *items = reallocarray(names->items, names->count + 1, sizeof *names->items);

    if (!items)
        return false;
    names->items = items;
    memset(names->items[names->count], 0, sizeof *names->items);
    memcpy(names->items[names->count++], name, doc_dns_name_len(name));
    return true;
}

bool names_add_all(struct names *names, const struct names *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (!names_add(names, more->items[i]))
            return false;
    return true;
}

bool names_add_reverse_zones(struct names *names, const struct network *network)
{
    bool is_ipv4 = network_is_ipv4(network);
    size_t address_len = is_ipv4 ? 4 : 16;
    unsigned label_bits = is_ipv4 ? 8 : 4;
    unsigned host_bits = 128U - network->prefix_len;
    /* The bits of the zone's own label that the prefix leaves open, and where they lie. */
    unsigned open_bits = host_bits % label_bits, below = host_bits - open_bits;
    unsigned mask = ((1U << open_bits) - 1) << below % 8;

    for (unsigned value = 0; value < 1U << open_bits; value++) {
        uint8_t bytes[16], name[DOC_DNS_NAME_MAX];
        const uint8_t *zone = name;

        memcpy(bytes, network->bytes, sizeof bytes);
        if (open_bits > 0)
            bytes[15 - below / 8] = (uint8_t)((bytes[15 - below / 8] & ~mask) | value << below % 8);
        doc_dns_name_from_address(name, bytes + sizeof bytes - address_len, address_len);
        for (unsigned i = 0; i < below / label_bits; i++)
            zone += *zone + 1;
        if (!names_add(names, zone))
            return false;
    }
    return true;
}

void names_fini(struct names *names)
{
    free(names->items);
    *names = (struct names){ 0 };
}
