/* What the dns+cbor encoder and decoder must agree on. */
#ifndef DOCD_FORMAT_DNS_CBOR_RULES_H
#define DOCD_FORMAT_DNS_CBOR_RULES_H

#include "src/dns/rdata.h"

enum { DNS_CBOR_UDP_SIZE = 512, DNS_CBOR_SOA_NUMBERS = 5 };

/* Whether the data of this type is one name and nothing else. */
static inline bool dns_cbor_data_is_name(uint16_t type)
{
    const struct doc_dns_layout *layout = doc_dns_rdata_layout(type);

    return layout && layout->lead == 0 && layout->strings == 0 && layout->names == 1 &&
           layout->tail == 0;
}

/* Reads a name outside a classic message, where a compression pointer has no meaning. */
static inline void dns_cbor_read_whole_name(struct doc_reader *r, uint8_t *name)
{
    size_t start = r->pos;
    size_t len = doc_dns_name_read(r, name);

    if (r->pos - start != len)
        r->failed = true;
}

#endif
