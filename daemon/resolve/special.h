/* Special-use zones, whose names go upstream only if Domains= names the zone or a part of it. */
#ifndef DOCD_RESOLVE_SPECIAL_H
#define DOCD_RESOLVE_SPECIAL_H

#include "src/dns/name.h"

/* The length of the name of the special-use zone that holds this name, or 0. */
size_t special_zone_len(const uint8_t *name);

#endif
