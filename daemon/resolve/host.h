/* Host-name lookups: hosts file, search list, A and AAAA side by side, CNAMEs; and the reverse. */
#ifndef DOCD_RESOLVE_HOST_H
#define DOCD_RESOLVE_HOST_H

#include "daemon/resolve/resolver.h"

enum host_outcome {
    HOST_FOUND,
    HOST_NO_NAME,
    HOST_NO_DATA,
    HOST_BAD_NAME,   /* the text is no host name */
    HOST_CNAME_LOOP, /* or a chain that is too long */
    HOST_FAILED,     /* see from.failure and from.reason; an RCODE such as SERVFAIL counts */
};

struct host_address {
    int family;
    uint8_t bytes[16];
    uint32_t ttl;
};

/* Valid during the callback only. */
struct host_result {
    enum host_outcome outcome;
    const char *const *names; /* the canonical name, then the aliases; printable ASCII */
    size_t name_count;
    const struct host_address *addresses;
    size_t address_count;
    uint32_t ttl; /* for the result as a whole */
    /* How long the same query gives the same result, short of on_invalidate; 0 if in doubt. */
    uint32_t reuse_s;
    bool authenticated;
    struct provenance from;
};

struct host_query {
    const char *name;       /* as the user wrote it; NULL for a reverse lookup */
    const uint8_t *address; /* for a reverse lookup */
    int family;             /* AF_INET, AF_INET6, or AF_UNSPEC for both */
    bool no_search;
    const char *overrides; /* lines of resolv.conf(5) for this lookup alone, or NULL */
    uint64_t client;       /* as in struct query */
    void (*on_result)(void *user, const struct host_result *result);
    trace_fn *on_trace; /* or NULL */
    void *user;
};

struct host_lookup;

/* The handle and the callback behave as with resolver_ask. */
void host_ask(struct resolver *resolver, const struct host_query *query,
              struct host_lookup **handle);
void host_cancel(struct host_lookup **handle);

#endif
