/* Extended DNS Errors (RFC 8914) in messages. */
#ifndef DOCD_FORMAT_EDE_H
#define DOCD_FORMAT_EDE_H

#include "src/dns/message.h"

/*
 * A reply to a query without OPT must have none (RFC 6891 section 7), and stubs leave OPT out to
 * save bytes. To them the INFO-CODE goes as the data of an additional record of this type, which
 * is for private use (RFC 6895 section 3.1).
 */
enum { DNS_TYPE_EDE = 0xff0f };

/* Zeroed, it is none: code 0, "Other Error", says nothing without text. */
struct ede {
    uint16_t code;
    char text[94]; /* printable ASCII */
};

static inline bool ede_is_set(const struct ede *ede)
{
    return ede->code != 0 || ede->text[0];
}

/* The registry's name for a code of RFC 8914, or NULL. */
const char *ede_name(uint16_t code);

/* The first error that a valid response reports, in either form. */
struct ede ede_read(const uint8_t *msg, size_t len);

/* These take a valid message and return its new length. What does not fit cap is left out. */

/* If the last record is an OPT record. The text is the first thing to go. */
size_t ede_add_option(uint8_t *msg, size_t len, size_t cap, const struct ede *ede);
/* Its TTL leaves the smallest one of the message as it is. */
size_t ede_add_record(uint8_t *msg, size_t len, size_t cap, uint16_t code);

#endif
