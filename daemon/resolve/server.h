/* An upstream as the resolver uses it: how it is asked, and what came of that. */
#ifndef DOCD_RESOLVE_SERVER_H
#define DOCD_RESOLVE_SERVER_H

#include "daemon/base/loop.h"
#include "daemon/resolve/cache.h"
#include "daemon/resolve/inspect.h"

struct server {
    const struct upstream_config *config;
    struct upstream *upstream;
    struct server *lender; /* during a reload, the other server that owns that; or NULL */
    uint8_t index;
    bool is_protected;
    bool is_trusted; /* protected, or on this machine: nobody on the way can forge its AD bit */
    struct {
        uint64_t queries, answers, failures;
    } health;
    struct upstream_request *probe;
    struct timer probe_timer;
};

/* Shares the upstream of `lender`, unless that is NULL. */
bool server_init(struct server *server, const struct upstream_config *config, uint8_t index,
                 struct server *lender, struct error *error);
/* Once a reload is certain. */
void server_take_over(struct server *server);
/* Safe on a zeroed server. */
void server_fini(struct server *server);
/* Carries health and counters over a reload. */
void server_inherit(struct server *server, const struct server *from);

/* Asks the key's question with the callbacks of `query`. `cached`, if any, may be revalidated. */
struct upstream_request *server_ask(struct server *server, const struct cache_key *key,
                                    const struct cache_entry *cached, struct upstream_query query,
                                    struct error *error);
/* Sends a copy of a client's question to see whether a server is back, unless one is under way. */
void server_probe(struct server *server, const struct cache_key *key);
void server_stop_probe(struct server *server);

static inline bool server_is_down(const struct server *server)
{
    return server->upstream->state == UPSTREAM_DOWN;
}

void server_note_reply(struct server *server, const struct upstream_reply *reply);
/* A request has waited in vain since then, and is given up. */
void server_note_silence(struct server *server, uint64_t since_ms);

#endif
