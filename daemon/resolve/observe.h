/* Observe=: keeps the addresses of chosen names fresh in the cache, without a client asking. */
#ifndef DOCD_RESOLVE_OBSERVE_H
#define DOCD_RESOLVE_OBSERVE_H

#include "daemon/resolve/state.h"

/* They start from the loop, by when `routes` must be the resolver's. NULL when out of memory. */
struct observers *observers_new(struct resolver *resolver, struct routes *routes);
void observers_free(struct observers *observers);
/* Frees one and returns the other: `old`, which may be NULL, goes on if nothing has changed. */
struct observers *observers_replace(struct observers *old, struct observers *fresh);
/* Has them all ask again, as after a flush. */
void observers_renew(struct observers *observers);

#endif
