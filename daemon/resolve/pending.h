/* A question on its way upstream, shared by every lookup that asks it meanwhile. */
#ifndef DOCD_RESOLVE_PENDING_H
#define DOCD_RESOLVE_PENDING_H

#include "daemon/resolve/state.h"

/* RFC 8767 section 5: how long a client waits before an expired answer stands in. */
enum { STALE_WAIT_MS = 1800 };

struct pending_request {
    const struct query *query;
    const struct cache_key *key;
    server_set servers; /* not empty */
    bool has_stale;
};

/* As resolver_ask. False, with nothing done, when there is no room for the lookup. */
bool pending_ask(struct resolver *resolver, const struct pending_request *request,
                 struct lookup **handle);
/* Brings the cache up to date, if there is room, with no lookup that waits for it. */
void pending_refresh(struct resolver *resolver, const struct pending_request *request);

/* Moves every pending query to routes that have just replaced the earlier ones. Calls no client. */
void pending_reroute_all(struct resolver *resolver);
/* What is in flight may be the very answer that was to be flushed. */
void pending_note_flush(struct resolver *resolver);
void pending_free_all(struct resolver *resolver);

#endif
