/* The transports that upstream_new chooses from. */
#ifndef DOCD_UPSTREAM_TRANSPORTS_H
#define DOCD_UPSTREAM_TRANSPORTS_H

#include "daemon/upstream/upstream.h"

#define SCHEME(id, name, port, traits, prefix)                                                     \
    struct upstream *prefix##_upstream_new(const struct upstream_config *config,                   \
                                           struct error *error);
#include "daemon/config/schemes.h"
#undef SCHEME

#endif
