/* The configuration that the resolver works by: the loaded one, and what the network adds to it. */
#ifndef DOCD_LINKS_DERIVE_H
#define DOCD_LINKS_DERIVE_H

#include "daemon/links/table.h"

struct surroundings {
    const struct link_table *links;
    const struct link *unprotected; /* the link that gets all names, or NULL */
    struct network found_prefix;    /* for DNS64=auto */
};

/* Whether what is derived from it can change with the network. */
bool follows_network(const struct config *config);
/* A new reference, to `base` itself if there is nothing to add. NULL when out of memory. */
struct config *derive_config(struct config *base, const struct surroundings *around);
/* For two with the same base. */
bool derived_equal(const struct config *a, const struct config *b);

#endif
