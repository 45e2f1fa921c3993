/* One question of a host lookup, followed along its CNAME chain through one or more answers. */
#ifndef DOCD_RESOLVE_HOST_CHAIN_H
#define DOCD_RESOLVE_HOST_CHAIN_H

#include "daemon/resolve/host.h"

enum { HOST_CNAMES_MAX = 16, HOST_NAMES_MAX = 64 };

struct host_chain {
    struct doc_dns_question question; /* A, AAAA or PTR, at the end of the chain so far */
    unsigned cname_count;
    enum host_outcome outcome;
    const char *reason;          /* of HOST_FAILED */
    char *names[HOST_NAMES_MAX]; /* valid host names only; the canonical one is first */
    size_t name_count;
    struct host_address *addresses;
    size_t address_count;
    uint32_t ttl; /* the least on the way */
    bool authenticated;
};

void host_chain_init(struct host_chain *chain, const uint8_t *name, uint16_t type);
/* Safe on a zeroed chain. */
void host_chain_fini(struct host_chain *chain);

/* Reads a valid answer to the question. True with an outcome; false to ask the new question. */
bool host_chain_read(struct host_chain *chain, const uint8_t *msg, size_t len);

#endif
