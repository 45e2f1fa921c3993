/* Lists of domains. */
#ifndef DOCD_CONFIG_NAMES_H
#define DOCD_CONFIG_NAMES_H

#include "daemon/config/config.h"

bool names_have(const struct names *names, const uint8_t *name);
/* Whether the name is one of the domains, or under one. */
bool names_cover(const struct names *domains, const uint8_t *name);
bool names_equal(const struct names *a, const struct names *b);

/* These leave out what the list has already. False when out of memory. */
bool names_add(struct names *names, const uint8_t *name);
bool names_add_all(struct names *names, const struct names *more);
/* The zones that hold this network's addresses and no others: four for a /22, 128 at most. */
bool names_add_reverse_zones(struct names *names, const struct network *network);

void names_fini(struct names *names);

#endif
