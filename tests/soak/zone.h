/* The soak's zone. What "nNUMBER.test" holds follows from the number, so nothing is stored. */
#ifndef SOAK_ZONE_H
#define SOAK_ZONE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { ZONE_NAMES = 1000000, ZONE_RARE = 1000 };
enum { ZONE_ADDRESSES_MAX = 40 }; /* as AAAA records, two blocks of CoAP */

static inline bool zone_has(uint32_t number)
{
    return number % 16 != 0;
}

/* Then it is never answered. */
static inline bool zone_is_dead(uint32_t number)
{
    return number % ZONE_RARE == ZONE_RARE - 1;
}

/* Then it is answered only from a second after it was first asked for. */
static inline bool zone_is_slow(uint32_t number)
{
    return number % ZONE_RARE == ZONE_RARE - 2;
}

/* Then it is a CNAME for "host.nNUMBER.test". */
static inline bool zone_is_alias(uint32_t number)
{
    return number % 4 == 3;
}

static inline unsigned zone_address_count(uint32_t number, bool ipv6)
{
    if (!zone_has(number) || (ipv6 && number % 16 == 1))
        return 0;
    return number % 16 == 2 ? ZONE_ADDRESSES_MAX : 1 + number % 3;
}

static inline uint32_t zone_ttl(uint32_t number)
{
    return number % 23;
}

/* Returns its length. The index is the last byte. */
static inline size_t zone_address(uint8_t out[16], uint32_t number, bool ipv6, unsigned index)
{
    size_t len = ipv6 ? 16 : 4;

    memset(out, 0x20, len);
    out[len - 4] = (uint8_t)(16 + (number >> 16));
    out[len - 3] = (uint8_t)(number >> 8);
    out[len - 2] = (uint8_t)number;
    out[len - 1] = (uint8_t)index;
    return len;
}

#endif
