/* Leaves out of an answer what a client on a costly link can do without. Not for DNSSEC's. */
#ifndef DOCD_FORMAT_TRIM_H
#define DOCD_FORMAT_TRIM_H

#include "src/dns/message.h"

enum { TRIM_ADDRESSES_MAX = 100 };

struct trim {
    bool flatten;           /* addresses stand under the name asked, without the CNAME chain */
    bool short_soa;         /* a denial's SOA keeps only what negative caching needs */
    unsigned max_addresses; /* 0 for all */
    uint64_t seed;          /* which addresses stay depends on this and on them alone */
};

/*
 * Copies a valid response with one question and no OPT record. Returns the length, or 0 if there is
 * nothing to trim or no room.
 */
size_t trim_answer(const struct trim *trim, const uint8_t *msg, size_t len, uint8_t *out,
                   size_t cap);

/*
 * Appends an SOA that carries the negative TTL (RFC 2308 section 3) to a valid response that has
 * one question and only an answer section. Returns the length.
 */
size_t trim_restore_soa(uint8_t *msg, size_t len, size_t cap, uint32_t ttl_s);

#endif
