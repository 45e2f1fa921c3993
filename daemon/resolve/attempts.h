/* The requests that one question has open with its upstreams: failover and return. */
#ifndef DOCD_RESOLVE_ATTEMPTS_H
#define DOCD_RESOLVE_ATTEMPTS_H

#include "daemon/resolve/state.h"

struct attempts {
    /* The owner sets these. */
    struct resolver *resolver;
    struct cache_key key;
    void (*on_reply)(struct attempts *attempts, struct server *server,
                     const struct upstream_reply *reply);
    trace_fn *on_trace; /* or NULL; its user is this struct */
    struct flow flow;
    bool skip_down; /* a server has refused the name: those that are down are not worth a wait */

    bool probes_early;
    LIST_HEAD(, attempt) open;
    server_set untried;
    uint64_t due_ms; /* when to call attempts_advance, or NEVER */
    const struct server *last_tried;
};

/* Forgets what was tried. Nothing is sent before attempts_advance. */
void attempts_reset(struct attempts *attempts, server_set servers);
/* Asks the next server, and leaves the earlier requests open. False if none is open after that. */
bool attempts_advance(struct attempts *attempts);
/* A client waits that has no stale answer to fall back on. It holds for later requests too. */
void attempts_probe_early(struct attempts *attempts);
/* Cancels every request, and counts them as failed. */
void attempts_give_up(struct attempts *attempts);

/* After a reload: keeps the requests to upstreams that go on, and that the name still goes to. */
void attempts_reroute(struct attempts *attempts);

#endif
