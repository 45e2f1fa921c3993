/* A DNS response as CoAP caches see it (RFC 9953 section 4.3.2). */
#ifndef DOC_SERVER_REPRESENTATION_H
#define DOC_SERVER_REPRESENTATION_H

#include "src/dns/message.h"

enum { DOC_ETAG_LEN = 4 };

struct doc_representation {
    const uint8_t *body; /* borrowed */
    size_t len;
    uint16_t format;
    uint32_t max_age;
    uint8_t etag[DOC_ETAG_LEN];
};

/*
 * Copies a valid message that has one question, with each record set in an order that depends on
 * its data alone. The sets keep their order, and so a CNAME chain does. A set with more than
 * scratch_count records is sorted in pieces. Returns the length, or 0 if it does not fit.
 */
size_t doc_representation_sort(const uint8_t *msg, size_t len, struct doc_dns_record *scratch,
                               size_t scratch_count, uint8_t *out, size_t cap);

/* Subtracts the smallest TTL from all TTLs of a valid message, and returns it. */
uint32_t doc_representation_take_max_age(uint8_t *msg, size_t len);

/* Sets the ETag from the body alone, so that every server at every time gives the same one. */
void doc_representation_tag(struct doc_representation *representation);

#endif
