/* TTL arithmetic on a valid message, in place. OPT and TSIG records have no TTL and are skipped. */
#ifndef DOC_DNS_TTL_H
#define DOC_DNS_TTL_H

#include "src/dns/message.h"

/* A TTL with its top bit set counts as 0 (RFC 2181 section 8). */
uint32_t doc_dns_ttl_sum(uint32_t ttl, uint32_t seconds);

/* The smallest TTL, or 0 if there is no record. */
uint32_t doc_dns_ttl_min(const uint8_t *msg, size_t len);
/* These stop at DOC_DNS_TTL_MAX and at 0. */
void doc_dns_ttl_add(uint8_t *msg, size_t len, uint32_t seconds);
void doc_dns_ttl_subtract(uint8_t *msg, size_t len, uint32_t seconds);
void doc_dns_ttl_clamp(uint8_t *msg, size_t len, uint32_t lowest, uint32_t highest);

#endif
