/* Where an upstream's next hop is: its fixed addresses, or what its Bootstrap= servers say. */
#ifndef DOCD_UPSTREAM_BOOTSTRAP_H
#define DOCD_UPSTREAM_BOOTSTRAP_H

#include "daemon/config/config.h"

struct bootstrap;

/*
 * Borrows the config. `changed` is called from the loop when a search ends, well or not, and when
 * one may start that was wanted too soon after the last.
 */
struct bootstrap *bootstrap_new(const struct upstream_config *config, void (*changed)(void *user),
                                void *user);
void bootstrap_free(struct bootstrap *bootstrap);

/*
 * The address to use now. NULL if none is known: then a search runs, or will at a later call, and
 * `error` says why the last one failed (empty while one runs). An expired address serves while it
 * is looked up again.
 */
const struct address *bootstrap_address(struct bootstrap *bootstrap, struct error *error);

/* The present address does not answer: go on to the next, and look the name up again after all. */
void bootstrap_advance(struct bootstrap *bootstrap);

#endif
