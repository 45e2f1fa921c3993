/* The CNAME chain that leads from a response's question to its answer. */
#ifndef DOCD_FORMAT_DNS_CHAIN_H
#define DOCD_FORMAT_DNS_CHAIN_H

#include "src/dns/message.h"

/* Each link costs passes over all records, so the second bounds their product. */
enum { CHAIN_LINKS_MAX = 16, CHAIN_WORK_MAX = 8192 };

struct chain {
    uint16_t type, rclass; /* of the question */
    struct doc_dns_record links[CHAIN_LINKS_MAX];
    size_t link_count;
    size_t end_pos; /* of the name where the chain ends */
    bool answered;  /* that name has records of the type asked for */
};

/* Takes a valid response with one question. False for a loop, and for a chain that is too long. */
bool chain_follow(struct chain *chain, const uint8_t *msg, size_t len);
/* Whether a record of that response is one of those that were asked for. */
bool chain_ends_in(const struct chain *chain, const uint8_t *msg,
                   const struct doc_dns_record *record);

#endif
