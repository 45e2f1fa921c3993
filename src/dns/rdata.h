/* Record data that holds names, which may be compressed (RFC 3597 section 4). */
#ifndef DOC_DNS_RDATA_H
#define DOC_DNS_RDATA_H

#include "src/dns/message.h"

/* Such data is `lead` fixed bytes, `strings` character strings, `names` names, and a tail. */
struct doc_dns_layout {
    uint8_t type, lead, strings, names;
    int8_t tail; /* its length, or -1 for any */
};

/* A writer may compress names only in the types of RFC 1035. */
static inline bool doc_dns_layout_may_compress(const struct doc_dns_layout *layout)
{
    return layout->type <= DOC_DNS_TXT;
}

/* NULL for a type whose data is opaque. */
const struct doc_dns_layout *doc_dns_rdata_layout(uint16_t type);

/* Moves from the start of the data to its first name. */
void doc_dns_rdata_skip_lead(struct doc_reader *r, const struct doc_dns_layout *layout);

/* Writes a record's data with every name in full; out may be NULL to check it only. */
enum doc_status doc_dns_rdata_expand(const uint8_t *msg, const struct doc_dns_record *record,
                                     struct doc_writer *out);

#endif
