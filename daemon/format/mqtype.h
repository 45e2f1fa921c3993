/*
 * Several types of one name in one message: as the EDNS options of RFC 10029, or, for A and AAAA,
 * as two questions. All messages given here must be valid.
 */
#ifndef DOCD_FORMAT_MQTYPE_H
#define DOCD_FORMAT_MQTYPE_H

#include "src/dns/builder.h"

enum { MQTYPE_QUERY = 20, MQTYPE_RESPONSE = 21 };

/* The question's own, and the four further ones that RFC 10029 section 4 suggests. */
enum { QTYPES_MAX = 5 };

/* What an OPT record grows by with the longest list. */
enum { MQTYPE_OPTION_MAX = 4 + 2 * (QTYPES_MAX - 1) };

/* The first is that of the question. */
struct qtypes {
    uint16_t items[QTYPES_MAX];
    size_t count;
};

enum mqtype_list { MQTYPE_ABSENT, MQTYPE_LISTED, MQTYPE_INVALID };

bool qtypes_have(const struct qtypes *types, uint16_t type);

/* The question's type, then those in the option with that code. At most QTYPES_MAX in all. */
enum mqtype_list mqtype_read_option(const uint8_t *msg, size_t len, uint16_t code,
                                    struct qtypes *types);
/* Lists all types but the first, in an OPT record that is added if need be. Returns the length. */
size_t mqtype_add_option(uint8_t *msg, size_t len, size_t cap, uint16_t code,
                         const struct qtypes *types);

/* False unless there are two questions, for A and AAAA of one name, in either order. */
bool mqtype_read_questions(const uint8_t *msg, size_t len, struct qtypes *types);
/* Copies a message, with its first question once for each type. 0 if it does not fit. */
size_t mqtype_set_questions(const uint8_t *msg, size_t len, const struct qtypes *types,
                            uint8_t *out, size_t cap);

/* A response to one of the types, without an OPT record. */
struct mqtype_part {
    const uint8_t *msg;
    size_t len;
};

/* Whether the two have the same flags, RCODE and CNAME chain, so that one message can hold both. */
bool mqtype_can_merge(struct mqtype_part a, struct mqtype_part b);
/* The first part's header and question, and each record set once. 0 if it does not fit. */
size_t mqtype_merge(const struct mqtype_part *parts, size_t count, uint8_t *out, size_t cap);

#endif
