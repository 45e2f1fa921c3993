/* Where an upstream's next hop is: its fixed addresses, or what its Bootstrap= servers say. */
#ifndef DOCD_UPSTREAM_BOOTSTRAP_H
#define DOCD_UPSTREAM_BOOTSTRAP_H

#include "daemon/config/config.h"

struct bootstrap;

/*
 * Borrows the config. `changed` is called from the loop: when there are new addresses, or with the
 * reason when there are none and a search has failed.
 */
struct bootstrap *bootstrap_new(const struct upstream_config *config,
                                void (*changed)(void *user, const char *failure), void *user);
void bootstrap_free(struct bootstrap *bootstrap);

/*
 * The address to try now, or NULL if none is known. In that case, or if it has expired, one more
 * server is asked. Nothing is repeated but by calling this again, and the first answer counts.
 */
const struct address *bootstrap_address(struct bootstrap *bootstrap);
size_t bootstrap_count(const struct bootstrap *bootstrap);

/* The present address does not answer: go on to the next, and look the name up again after all. */
void bootstrap_advance(struct bootstrap *bootstrap);
/* This one does. */
void bootstrap_prefer(struct bootstrap *bootstrap, const struct address *address);

#endif
