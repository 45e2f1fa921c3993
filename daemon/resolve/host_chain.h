/* What one answer says to a host lookup: the records on its question's own CNAME chain. */
#ifndef DOCD_RESOLVE_HOST_CHAIN_H
#define DOCD_RESOLVE_HOST_CHAIN_H

#include "daemon/resolve/host.h"

enum { HOST_NAMES_MAX = 64 };

struct host_chain {
    enum host_outcome outcome;
    const char *reason;          /* of HOST_FAILED */
    char *names[HOST_NAMES_MAX]; /* valid host names only; the canonical one is first */
    size_t name_count;
    struct host_address *addresses;
    size_t address_count;
    uint32_t ttl; /* the least on the way */
    bool authenticated;
    bool is_alias; /* the name asked has a CNAME */
    bool is_servfail;
};

/* Reads the resolver's answer to an A, AAAA or PTR question. */
void host_chain_init(struct host_chain *chain, const uint8_t *msg, size_t len);
/* Leaves it zeroed, and is safe on a zeroed one. */
void host_chain_fini(struct host_chain *chain);

#endif
