/* Reading and adding EDNS options (RFC 6891 section 6.1.2). */
#ifndef DOCD_FORMAT_EDNS_H
#define DOCD_FORMAT_EDNS_H

#include "src/dns/message.h"

enum { EDNS_TCP_KEEPALIVE = 11, EDNS_PADDING = 12 };

/* RFC 8467 section 4.1. */
enum { EDNS_QUERY_BLOCK = 128, EDNS_RESPONSE_BLOCK = 468 };

/* Returns how many options have this code. `value` then spans the data of the first. */
unsigned edns_find_option(const uint8_t *msg, size_t len, uint16_t code, struct doc_reader *value);
bool edns_has_option(const uint8_t *msg, size_t len, uint16_t code);

/* These take a valid message and return its new length. What does not fit cap is left out. */

/* Adds an OPT record unless there is one. */
size_t edns_ensure_opt(uint8_t *msg, size_t len, size_t cap, uint16_t udp_size);
/* Only if the last record is an OPT record. A NULL value stands for zeros. */
size_t edns_add_option(uint8_t *msg, size_t len, size_t cap, uint16_t code, const uint8_t *value,
                       size_t value_len);
/* Likewise pads to a multiple of `block`, or to cap (RFC 7830). */
size_t edns_pad(uint8_t *msg, size_t len, size_t cap, size_t block);

#endif
