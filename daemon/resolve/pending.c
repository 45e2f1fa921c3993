#include "daemon/resolve/pending.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/resolve/attempts.h"
#include "daemon/resolve/respond.h"

struct lookup {
    TAILQ_ENTRY(lookup) link;
    struct flight *flight;
    struct lookup **handle;
    struct query query;
    struct quota_holder holder;
    uint64_t stale_ms, deadline_ms;
};

struct flight {
    struct table_node node;
    LIST_ENTRY(flight) link;
    struct resolver *resolver;
    struct cache_key key;
    struct quota_holder holder;
    TAILQ_HEAD(, lookup) lookups; /* with none left it goes on, for the cache and for retries */
    struct attempts attempts;     /* for the key's question, or for the target of `start` */
    struct timer timer;
    uint64_t deadline_ms, first_lookup_due_ms;

    const struct server *source; /* of the best reply so far, or NULL */
    enum doc_dns_rcode rcode;    /* its error, or NOERROR */
    uint8_t *start;              /* a dangling chain, while its target is looked up */
    size_t start_len;
    const struct server *start_source;
};

static uint64_t earlier(uint64_t a_ms, uint64_t b_ms)
{
    return a_ms < b_ms ? a_ms : b_ms;
}

static void schedule(struct flight *flight)
{
    timer_at(&flight->timer, earlier(earlier(flight->deadline_ms, flight->attempts.due_ms),
                                     flight->first_lookup_due_ms));
}

void lookup_cancel(struct lookup **handle)
{
    struct lookup *lookup = *handle;

    if (!lookup)
        return;
    *handle = NULL;
    TAILQ_REMOVE(&lookup->flight->lookups, lookup, link);
    quota_release(&lookup->flight->resolver->quota, lookup->holder);
    free(lookup);
}

/* Ends a lookup, and returns the query that is yet to be answered. */
static struct query lookup_end(struct lookup *lookup)
{
    struct query query = lookup->query;

    lookup_cancel(lookup->handle);
    return query;
}

/* After this, equal questions no longer find the flight. */
static void flight_close(struct flight *flight)
{
    attempts_reset(&flight->attempts, 0);
    table_remove(&flight->resolver->flights_by_key, &flight->node);
    LIST_REMOVE(flight, link);
    quota_release(&flight->resolver->quota, flight->holder);
}

static void flight_free(struct flight *flight)
{
    timer_fini(&flight->timer);
    free(flight->start);
    free(flight);
}

/* An upstream's own error is passed on in preference to a failure of ours. */
static void lookup_fail(struct lookup *lookup, struct provenance from)
{
    const struct flight *flight = lookup->flight;
    struct query query = lookup_end(lookup);
    enum doc_dns_rcode rcode = DOC_DNS_SERVFAIL;

    if (flight->source && !from.cname_loop) {
        from = provenance_of(flight->source, SOURCE_UPSTREAM);
        /* An error about a CNAME's target would be misread as one about the question. */
        rcode = flight->start ? DOC_DNS_SERVFAIL : flight->rcode;
    }
    respond_stale_or(flight->resolver, &query, &flight->key, rcode, from);
}

static struct provenance failure_of(const struct server *server, enum answer_failure failure,
                                    const char *reason)
{
    struct provenance from = { .source = SOURCE_UPSTREAM };

    if (server)
        from = provenance_of(server, SOURCE_UPSTREAM);
    from.failure = failure;
    from.reason = reason;
    return from;
}

static void flight_fail(struct flight *flight, struct provenance from)
{
    struct error reason; /* a callback may cause the upstream's last error to change */

    fail(&reason, "%s", from.reason);
    from.reason = reason.text;
    flight_close(flight);
    while (!TAILQ_EMPTY(&flight->lookups))
        lookup_fail(TAILQ_FIRST(&flight->lookups), from);
    flight_free(flight);
}

/* Goes on to the next server. If there is none, `reason` or the last one's error ends the flight.
 */
static void flight_advance(struct flight *flight, const struct server *server, const char *reason)
{
    const struct server *tried_before = flight->attempts.last_tried;

    if (attempts_advance(&flight->attempts)) {
        schedule(flight);
        return;
    }
    if (flight->attempts.last_tried != tried_before) {
        server = flight->attempts.last_tried;
        reason = server->upstream->last_error.text;
    }
    flight_fail(flight, failure_of(server, FAILURE_UPSTREAM,
                                   reason ? reason : "no upstream is configured for this name"));
}

/* A chain put together from several answers is only as well protected as the weakest. */
static const struct server *weakest_source(const struct flight *flight, const struct server *server)
{
    return flight->start && server->is_protected ? flight->start_source : server;
}

static void flight_succeed(struct flight *flight, const struct server *server,
                           const struct clean_answer *clean, const struct upstream_reply *reply)
{
    struct resolver *resolver = flight->resolver;
    const struct server *source = weakest_source(flight, server);
    struct answer answer = { clean->message, clean->len, provenance_of(source, SOURCE_UPSTREAM) };

    answer.from.revalidated = reply->revalidated;
    resolver->statistics.revalidated += reply->revalidated;
    resolver_store(resolver, &flight->key, clean, source->index,
                   flight->start ? (struct validator){ 0 } : reply->validator);
    flight_close(flight);
    while (!TAILQ_EMPTY(&flight->lookups)) {
        struct query query = lookup_end(TAILQ_FIRST(&flight->lookups));

        respond(resolver, &query, answer, 0);
    }
    flight_free(flight);
}

static void clean_reply(const struct flight *flight, const uint8_t *msg, size_t len, bool trusted,
                        struct clean_answer *clean)
{
    struct raw_answer raw = { msg, len, trusted, flight->start, flight->start_len };

    clean_answer(clean, &flight->key, &raw);
}

/* A CNAME's target is held to the same rules as a client's question. */
static void ask_for_target(struct flight *flight)
{
    const struct cache_key *key = &flight->attempts.key;
    struct route route = routes_find(flight->resolver->routes, key->question.name);
    struct answer answer;
    struct clean_answer clean;

    attempts_reset(&flight->attempts, route.servers);
    if (!local_answer(flight->resolver, key, true, &answer)) {
        if (!route.is_barred) {
            flight_advance(flight, NULL, NULL);
            return;
        }
        answer = empty_answer(key, DOC_DNS_NXDOMAIN, (struct provenance){ 0 });
    }
    clean_reply(flight, answer.message, answer.len, false, &clean);
    if (clean.verdict == VERDICT_COMPLETE)
        flight_succeed(flight, flight->start_source, &clean, &(struct upstream_reply){ 0 });
    else
        flight_fail(flight, failure_of(NULL, FAILURE_UPSTREAM, clean.problem));
}

/* Clients see RA set and take a chain that stops short for "no data", so it has to be finished. */
static void follow_chain(struct flight *flight, const struct server *server,
                         const struct clean_answer *clean)
{
    struct doc_dns_question question = flight->key.question;
    uint8_t *start = malloc(clean->len);

    if (!start) {
        flight_fail(flight, failure_of(NULL, FAILURE_OVERLOAD, "out of memory"));
        return;
    }
    memcpy(start, clean->message, clean->len);
    flight->start_source = weakest_source(flight, server);
    free(flight->start);
    flight->start = start;
    flight->start_len = clean->len;
    flight->source = NULL;
    memcpy(question.name, clean->target, sizeof question.name);
    cache_key_init(&flight->attempts.key, &question, flight->key.dnssec_ok,
                   flight->key.checking_disabled);
    ask_for_target(flight);
}

static void on_reply(struct attempts *attempts, struct server *server,
                     const struct upstream_reply *reply)
{
    struct flight *flight = CONTAINER_OF(attempts, struct flight, attempts);
    struct clean_answer clean = { VERDICT_UNUSABLE, .problem = reply->failure };
    struct provenance loop;

    if (reply->message)
        clean_reply(flight, reply->message, reply->len, server->is_trusted, &clean);
    switch (clean.verdict) {
    case VERDICT_COMPLETE:
        flight_succeed(flight, server, &clean, reply);
        break;
    case VERDICT_DANGLING:
        follow_chain(flight, server, &clean);
        break;
    case VERDICT_LOOP:
        loop = failure_of(server, FAILURE_UPSTREAM, clean.problem);
        loop.cname_loop = true;
        flight_fail(flight, loop);
        break;
    case VERDICT_ERROR:
        flight->source = server;
        flight->rcode = clean.rcode;
        attempts->skip_down = true;
        flight_advance(flight, server, "the server answered with an error");
        break;
    case VERDICT_UNUSABLE:
        flight_advance(flight, server, clean.problem);
        break;
    }
}

static void on_trace(void *user, const struct trace *datagram)
{
    const struct flight *flight = CONTAINER_OF(user, struct flight, attempts);
    const struct lookup *lookup;

    TAILQ_FOREACH(lookup, &flight->lookups, link)
        if (lookup->query.on_trace)
            lookup->query.on_trace(lookup->query.user, datagram);
}

static struct provenance timeout_of(const struct flight *flight, struct error *reason)
{
    const struct server *server = flight->attempts.last_tried;
    uint64_t timeout_ms = resolver_settings(flight->resolver)->timeout_ms;
    const struct upstream *upstream = server ? server->upstream : NULL;

    if (upstream && upstream->last_error.text[0] &&
        upstream->last_error_ms > server->health.answered_ms)
        fail(reason, "timed out after %g s: %s", (double)timeout_ms / 1000,
             upstream->last_error.text);
    else
        fail(reason, "timed out after %g s", (double)timeout_ms / 1000);
    return failure_of(server, FAILURE_TIMEOUT, reason->text);
}

/* Also works out when the next one is due, if none is now. */
static struct lookup *find_due_lookup(struct flight *flight, uint64_t now)
{
    const struct cache_entry *entry = cache_find(&flight->resolver->cache, &flight->key);
    struct lookup *lookup;

    flight->first_lookup_due_ms = NEVER;
    TAILQ_FOREACH(lookup, &flight->lookups, link) {
        if (lookup->stale_ms <= now &&
            !may_serve_stale(flight->resolver, entry, lookup->query.for_device))
            lookup->stale_ms = NEVER;

        uint64_t due_ms = earlier(lookup->stale_ms, lookup->deadline_ms);

        if (due_ms <= now)
            return lookup;
        flight->first_lookup_due_ms = earlier(flight->first_lookup_due_ms, due_ms);
    }
    return NULL;
}

static void on_timer(void *user)
{
    struct flight *flight = user;
    uint64_t now = now_ms();
    struct error reason;

    if (now >= flight->deadline_ms) {
        struct provenance from = timeout_of(flight, &reason);

        attempts_give_up(&flight->attempts);
        flight_fail(flight, from);
        return;
    }
    /* A callback may cancel any lookup, so each search starts afresh. */
    for (struct lookup *lookup; (lookup = find_due_lookup(flight, now));)
        lookup_fail(lookup, timeout_of(flight, &reason));
    flight_advance(flight, NULL, NULL);
}

static struct flight *flight_find(const struct resolver *resolver, const struct cache_key *key)
{
    struct table_node *node = table_first(&resolver->flights_by_key, key->hash);

    while (node && !cache_key_equal(&CONTAINER_OF(node, struct flight, node)->key, key))
        node = table_next(node);
    return node ? CONTAINER_OF(node, struct flight, node) : NULL;
}

static struct flight *flight_new(struct resolver *resolver, const struct flight_request *request,
                                 struct quota_holder holder)
{
    struct flight *flight = malloc(sizeof *flight);

    if (!flight)
        return NULL;
    *flight = (struct flight){
        .resolver = resolver,
        .key = *request->key,
        .holder = holder,
        .attempts = { .resolver = resolver,
                      .key = *request->key,
                      .on_reply = on_reply,
                      .on_trace = request->query->on_trace ? on_trace : NULL,
                      .taker = { holder.client_slot, holder.port_slot } },
        .deadline_ms = now_ms() + resolver_settings(resolver)->timeout_ms,
        .first_lookup_due_ms = NEVER,
    };
    TAILQ_INIT(&flight->lookups);
    attempts_reset(&flight->attempts, request->servers);
    if (!timer_init(&flight->timer, on_timer, flight) ||
        !table_insert(&resolver->flights_by_key, &flight->node, flight->key.hash)) {
        flight_free(flight);
        return NULL;
    }
    LIST_INSERT_HEAD(&resolver->flights, flight, link);
    quota_take(&resolver->quota, holder);
    return flight;
}

static void flight_join(struct flight *flight, struct lookup *lookup, bool has_stale)
{
    uint64_t now = now_ms();

    lookup->flight = flight;
    lookup->stale_ms = has_stale ? now + STALE_WAIT_MS : NEVER;
    lookup->deadline_ms = now + resolver_settings(flight->resolver)->timeout_ms;
    TAILQ_INSERT_TAIL(&flight->lookups, lookup, link);
    quota_take(&flight->resolver->quota, lookup->holder);
    *lookup->handle = lookup;
    if (!has_stale)
        attempts_hurry(&flight->attempts);
    if (lookup->deadline_ms > flight->deadline_ms)
        flight->deadline_ms = lookup->deadline_ms;
    flight->first_lookup_due_ms =
        earlier(flight->first_lookup_due_ms, earlier(lookup->stale_ms, lookup->deadline_ms));
}

bool flight_ask(struct resolver *resolver, const struct flight_request *request,
                struct lookup **handle)
{
    const struct query *query = request->query;
    struct quota_holder holder = quota_holder(query->client, query->client_port);
    struct flight *flight = flight_find(resolver, request->key);
    bool is_new = !flight;

    if (!quota_allows(&resolver->quota, holder, is_new ? 2 : 1))
        return false;

    struct lookup *lookup = malloc(sizeof *lookup);

    if (lookup && is_new)
        flight = flight_new(resolver, request, holder);
    if (!lookup || !flight) {
        free(lookup);
        return false;
    }
    *lookup = (struct lookup){ .handle = handle, .query = *query, .holder = holder };
    flight_join(flight, lookup, request->has_stale);
    if (is_new) {
        flight_advance(flight, NULL, NULL);
    } else {
        resolver->statistics.merged++;
        schedule(flight);
    }
    return true;
}

void flight_refresh(struct resolver *resolver, const struct flight_request *request)
{
    struct quota_holder holder = quota_holder(request->query->client, request->query->client_port);

    if (flight_find(resolver, request->key) || !quota_allows(&resolver->quota, holder, 1))
        return;

    struct flight *flight = flight_new(resolver, request, holder);

    if (flight)
        flight_advance(flight, NULL, NULL);
}

void flights_reroute(struct resolver *resolver)
{
    struct flight *flight;

    LIST_FOREACH(flight, &resolver->flights, link) {
        /* The start of a chain may have come from a server that is gone: begin again. */
        if (flight->start) {
            free(flight->start);
            flight->start = NULL;
            flight->attempts.key = flight->key;
            attempts_reset(&flight->attempts, 0);
        }
        flight->source = NULL;
        attempts_reroute(&flight->attempts);
        schedule(flight);
    }
}

bool flights_use(const struct resolver *resolver, const struct routes *routes)
{
    const struct flight *flight;

    LIST_FOREACH(flight, &resolver->flights, link)
        if (attempts_use(&flight->attempts, routes))
            return true;
    return false;
}

void flights_free(struct resolver *resolver)
{
    for (struct flight *flight = LIST_FIRST(&resolver->flights), *next; flight; flight = next) {
        next = LIST_NEXT(flight, link);
        flight_close(flight);
        flight_free(flight);
    }
    table_fini(&resolver->flights_by_key);
}
