/* A question and a record by their places in a message, whichever format that has. */
#ifndef DOC_CLIENT_ENTRY_H
#define DOC_CLIENT_ENTRY_H

#include "src/dns/message.h"

/* A name, or a record's data: it starts at the cursor, and the cursor's buffer is its message. */
struct doc_field {
    struct doc_reader at;
    bool is_cbor;
};

struct doc_subject {
    struct doc_field name;
    uint16_t type, rclass;
};

struct doc_entry {
    struct doc_subject subject;
    uint32_t ttl;
    struct doc_field data;
};

static inline struct doc_field doc_classic_field(const uint8_t *msg, size_t pos, size_t end)
{
    return (struct doc_field){ { msg, end, pos, false }, false };
}

#endif
