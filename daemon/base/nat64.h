/* IPv4 addresses embedded in IPv6 ones (RFC 6052). A prefix of length 0 stands for none. */
#ifndef DOCD_NAT64_H
#define DOCD_NAT64_H

#include "daemon/base/address.h"

/* Its IPv6 addresses give away the network's prefix (RFC 7050). */
#define NAT64_DISCOVERY_NAME ((const uint8_t *)"\10ipv4only\4arpa")

/* Whether it is a unicast prefix of an allowed length, with no bits set where none may be. */
bool nat64_prefix_is_valid(const struct network *prefix);

/* False for an address that a translator with this prefix would not carry. */
bool nat64_embed(const struct network *prefix, const uint8_t ipv4[4], uint8_t out[16]);
/* The same with the port; false for an IPv6 address too. */
bool nat64_map(const struct network *prefix, const struct address *address, struct address *out);
/* False unless the address is under the prefix. */
bool nat64_extract(const struct network *prefix, const uint8_t ipv6[16], uint8_t out[4]);

/* Finds the prefix in an address of ipv4only.arpa (RFC 7050 section 3). */
bool nat64_prefix_from_address(struct network *prefix, const uint8_t ipv6[16]);
/* Reads a whole option of a router advertisement. False unless it is PREF64 (RFC 8781). */
bool nat64_prefix_from_option(struct network *prefix, uint32_t *lifetime_s, const uint8_t *option,
                              size_t len);

#endif
