/* An upstream is known by what it is, not by its place in a file, and so can outlive reloads. */
#ifndef DOCD_CONFIG_IDENTITY_H
#define DOCD_CONFIG_IDENTITY_H

#include "daemon/config/config.h"

/*
 * The copy keeps the keys of its config alive, but not its listeners. It only borrows `domains` and
 * `observe`. NULL when out of memory.
 */
struct upstream_config *upstream_config_copy(const struct upstream_config *upstream);
void upstream_config_free(struct upstream_config *copy);

/* Whether a session made for one would do for the other. Domains= and Observe= do not count. */
bool upstream_config_is_same(const struct upstream_config *a, const struct upstream_config *b);

#endif
