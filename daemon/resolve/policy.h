/* AllowNames= and BlockNames= of the listener that a query came to. */
#ifndef DOCD_RESOLVE_POLICY_H
#define DOCD_RESOLVE_POLICY_H

#include "daemon/resolve/resolver.h"

/* These replace *answer with an NXDOMAIN that may be cached. It is valid until the next call. */

/* True if the name may not be looked up. `name` is the query's, in lower case. */
bool policy_refuse_name(const struct query *query, const uint8_t *name, struct answer *answer);
/* Only if an alias in the answer leads to a blocked name. */
void policy_check_aliases(const struct query *query, struct answer *answer);

#endif
