#include "daemon/resolve/attempts.h"

#include <stdlib.h>

struct attempt {
    LIST_ENTRY(attempt) link;
    struct attempts *owner;
    struct server *server;
    struct upstream_request *request;
    uint64_t started_ms, overdue_ms; /* the latter: when the next server has its turn */
};

static void attempt_free(struct attempt *attempt)
{
    if (attempt->request)
        upstream_cancel(attempt->request);
    LIST_REMOVE(attempt, link);
    free(attempt);
}

/* With NULL, those to every server. */
static void cancel_to(struct attempts *attempts, const struct server *server)
{
    for (struct attempt *attempt = LIST_FIRST(&attempts->open), *next; attempt; attempt = next) {
        next = LIST_NEXT(attempt, link);
        if (!server || attempt->server == server)
            attempt_free(attempt);
    }
}

static void on_reply(void *user, const struct upstream_reply *reply)
{
    struct attempt *attempt = user;
    struct attempts *attempts = attempt->owner;
    struct server *server = attempt->server;

    attempt->request = NULL;
    attempt_free(attempt);
    server_note_reply(server, reply);
    attempts->on_reply(attempts, server, reply);
}

static void on_trace(void *user, const struct trace *datagram)
{
    const struct attempt *attempt = user;

    attempt->owner->on_trace(attempt->owner, datagram);
}

static void start(struct attempts *attempts, struct server *server)
{
    struct resolver *resolver = attempts->resolver;
    struct attempt *attempt = malloc(sizeof *attempt);
    struct upstream_query query = { .on_reply = on_reply, .user = attempt, .flow = attempts->flow };
    struct error error;

    attempts->last_tried = server;
    if (!attempt)
        return;
    cancel_to(attempts, server); /* one from before a reload */
    *attempt = (struct attempt){
        .owner = attempts,
        .server = server,
        .started_ms = now_ms(),
    };
    /* Nobody waits for a server that is known to be down. */
    attempt->overdue_ms =
        server_is_down(server) ? NEVER : attempt->started_ms + server->upstream->failover_ms;
    LIST_INSERT_HEAD(&attempts->open, attempt, link);
    query.on_trace = attempts->on_trace ? on_trace : NULL;
    attempt->request = server_ask(server, &attempts->key,
                                  cache_find(&resolver->cache, &attempts->key), query, &error);
    if (!attempt->request)
        attempt_free(attempt);
    else if (attempts->probes_early)
        upstream_probe_early(attempt->request);
}

/* Of those that are not overdue yet. */
static uint64_t first_overdue_ms(const struct attempts *attempts)
{
    const struct attempt *attempt;
    uint64_t first_ms = NEVER;

    LIST_FOREACH(attempt, &attempts->open, link)
        if (attempt->overdue_ms > now_ms() && attempt->overdue_ms < first_ms)
            first_ms = attempt->overdue_ms;
    return first_ms;
}

/* The untried servers before the chosen one are down, and would be preferred if they were back. */
static void probe_before(struct attempts *attempts, const struct server *chosen)
{
    for (size_t i = 0; i < chosen->index; i++)
        if (attempts->untried & server_bit(i))
            server_probe(&attempts->resolver->routes->servers[i], &attempts->key);
}

bool attempts_advance(struct attempts *attempts)
{
    while ((attempts->due_ms = first_overdue_ms(attempts)) == NEVER) {
        struct server *server = routes_pick(attempts->resolver->routes, attempts->untried);

        if (!server || (attempts->skip_down && server_is_down(server)))
            break;
        attempts->untried &= ~server_bit(server->index);
        probe_before(attempts, server);
        start(attempts, server);
    }
    return !LIST_EMPTY(&attempts->open);
}

void attempts_probe_early(struct attempts *attempts)
{
    struct attempt *attempt;

    attempts->probes_early = true;
    LIST_FOREACH(attempt, &attempts->open, link)
        upstream_probe_early(attempt->request);
}

void attempts_reset(struct attempts *attempts, server_set servers)
{
    cancel_to(attempts, NULL);
    attempts->untried = servers;
    attempts->skip_down = false;
    attempts->due_ms = 0;
    attempts->last_tried = NULL;
}

void attempts_give_up(struct attempts *attempts)
{
    const struct attempt *attempt;

    LIST_FOREACH(attempt, &attempts->open, link)
        server_note_silence(attempt->server, attempt->started_ms);
    cancel_to(attempts, NULL);
}

void attempts_reroute(struct attempts *attempts)
{
    struct routes *routes = attempts->resolver->routes;
    const uint8_t *name = attempts->key.question.name;

    for (struct attempt *attempt = LIST_FIRST(&attempts->open), *next; attempt; attempt = next) {
        next = LIST_NEXT(attempt, link);
        attempt->server = routes_successor(routes, attempt->server->index, name);
        if (!attempt->server || attempt->server->upstream != attempt->request->upstream)
            attempt_free(attempt);
    }
    /* All get a turn once those are overdue, since the new settings may be the ones that work. */
    attempts->untried = routes_find_for(routes, &attempts->key.question).servers;
    attempts->skip_down = false;
    attempts->due_ms = 0;
    attempts->last_tried = LIST_EMPTY(&attempts->open) ? NULL : LIST_FIRST(&attempts->open)->server;
}
