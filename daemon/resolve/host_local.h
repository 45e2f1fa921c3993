/* The host lookups that end at once: bad names, addresses written as names, and local names. */
#ifndef DOCD_RESOLVE_HOST_LOCAL_H
#define DOCD_RESOLVE_HOST_LOCAL_H

#include "daemon/resolve/host.h"
#include "daemon/resolve/local.h"

/* True after calling on_result. Otherwise `request` holds a valid host name, or an address. */
bool host_answer_locally(struct local_names *local, const struct host_query *query,
                         struct doc_host_request *request);

#endif
