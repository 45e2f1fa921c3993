/* The upstreams of one configuration, and which of them a name goes to. */
#ifndef DOCD_RESOLVE_ROUTES_H
#define DOCD_RESOLVE_ROUTES_H

#include "daemon/resolve/server.h"
#include "daemon/resolve/special.h"

/* A bit for each server, by its index. */
typedef uint32_t server_set;

struct route {
    server_set servers;
    struct special_zone special; /* if there are no servers because docd answers for that zone */
};

struct routes {
    struct config *config;
    /* For each server of the routes that these replaced: those here that are the same one. */
    server_set successors[CONFIG_UPSTREAMS_MAX];
    size_t count;
    struct server servers[];
};

/* Shares the upstreams of `previous`, which may be NULL, where they are the same. */
struct routes *routes_new(struct config *config, struct routes *previous, struct error *error);
void routes_free(struct routes *routes);

/* The servers whose Domains= match the most of the name. */
struct route routes_find(const struct routes *routes, const uint8_t *name);
/* The same, but a DS record lies in the parent's zone (RFC 4035 section 4.2). */
struct route routes_find_for(const struct routes *routes, const struct doc_dns_question *question);
/* The first of a set that is not down, or else the first; NULL if it is empty. */
struct server *routes_pick(struct routes *routes, server_set set);
/* The server that took over from one of the previous routes, if the name still goes to it. */
struct server *routes_successor(struct routes *routes, uint8_t previous_index, const uint8_t *name);

static inline server_set server_bit(size_t index)
{
    return (server_set)1 << index;
}

#endif
