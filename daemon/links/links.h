/*
 * Keeps the resolver's configuration in step with the network: the links' servers and domains, the
 * NAT64 prefix, and the zones of link-local addresses. If none is in use, it watches nothing.
 */
#ifndef DOCD_LINKS_LINKS_H
#define DOCD_LINKS_LINKS_H

#include "daemon/links/table.h"
#include "daemon/resolve/resolver.h"

enum { UNPROTECTED_MAX_S = 24 * 3600 };

struct links;

/* The resolver has just been made from `config`, and outlives the links. */
struct links *links_new(struct resolver *resolver, struct config *config, struct error *error);
/* In place of resolver_reload. Changes nothing when it fails. */
bool links_reload(struct links *links, struct config *config, struct error *error);
/* Takes NULL. */
void links_free(struct links *links);

/* Each of these is in force when it returns. The first takes over the announcement. */
bool links_announce(struct links *links, struct announcement *announcement, struct error *error);
/* A NULL program stands for all. Returns whether anything had been announced. */
bool links_withdraw(struct links *links, const char *interface, const char *program);
/* Sends all names to the link's servers for that long; 0 ends it. */
bool links_unprotect(struct links *links, const char *interface, uint32_t seconds,
                     struct error *error);

/* Valid until the loop runs again. */
const struct link_table *links_get_table(const struct links *links);
/* The interface that gets all names, or NULL. */
const char *links_get_unprotected(const struct links *links, uint64_t *seconds_left);

#endif
