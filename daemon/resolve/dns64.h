/* DNS64 (RFC 6147): IPv6 addresses for names that have only IPv4 ones, and their reverse names. */
#ifndef DOCD_RESOLVE_DNS64_H
#define DOCD_RESOLVE_DNS64_H

#include "daemon/resolve/resolver.h"

typedef void ask_fn(struct resolver *resolver, const struct query *query, struct lookup **handle);

/* As resolver_ask, by way of `ask`. False, with nothing done, when out of memory. */
bool dns64_ask(struct resolver *resolver, const struct config *config, const struct query *query,
               struct lookup **handle, ask_fn *ask);

#endif
