#include "daemon/resolve/pending.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/resolve/attempts.h"
#include "daemon/resolve/respond.h"

struct lookup {
    TAILQ_ENTRY(lookup) link;
    struct pending_query *pending;
    struct lookup **handle;
    struct query query;
    struct quota_holder holder;
    uint64_t stale_ms, deadline_ms;
};

struct pending_query {
    struct table_node node;
    LIST_ENTRY(pending_query) link;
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

static void schedule(struct pending_query *pending)
{
    timer_at(&pending->timer, earlier(earlier(pending->deadline_ms, pending->attempts.due_ms),
                                      pending->first_lookup_due_ms));
}

void lookup_cancel(struct lookup **handle)
{
    struct lookup *lookup = *handle;

    if (!lookup)
        return;
    *handle = NULL;
    TAILQ_REMOVE(&lookup->pending->lookups, lookup, link);
    quota_release(&lookup->pending->resolver->quota, lookup->holder);
    free(lookup);
}

/* Ends a lookup, and returns the query that is yet to be answered. */
static struct query lookup_end(struct lookup *lookup)
{
    struct query query = lookup->query;

    lookup_cancel(lookup->handle);
    return query;
}

/* After this, equal questions no longer find the pending query. */
static void pending_close(struct pending_query *pending)
{
    attempts_reset(&pending->attempts, 0);
    table_remove(&pending->resolver->pending_by_key, &pending->node);
    LIST_REMOVE(pending, link);
    quota_release(&pending->resolver->quota, pending->holder);
}

static void pending_free(struct pending_query *pending)
{
    timer_fini(&pending->timer);
    free(pending->start);
    free(pending);
}

/* An upstream's own error is passed on in preference to a failure of ours. */
static void lookup_fail(struct lookup *lookup, struct provenance from)
{
    const struct pending_query *pending = lookup->pending;
    struct query query = lookup_end(lookup);
    enum doc_dns_rcode rcode = DOC_DNS_SERVFAIL;

    if (pending->source && from.failure != FAILURE_CNAME_LOOP) {
        from = provenance_of(pending->source, SOURCE_UPSTREAM);
        /* An error about a CNAME's target would be misread as one about the question. */
        rcode = pending->start ? DOC_DNS_SERVFAIL : pending->rcode;
    }
    respond_stale_or(pending->resolver, &query, &pending->key, rcode, from);
}

static struct provenance failure_of(const struct server *server, enum failure failure,
                                    const char *reason)
{
    struct provenance from = { .source = SOURCE_UPSTREAM };

    if (server)
        from = provenance_of(server, SOURCE_UPSTREAM);
    from.failure = failure;
    from.reason = reason;
    return from;
}

static void pending_fail(struct pending_query *pending, struct provenance from)
{
    struct error reason; /* a callback may cause the upstream's last error to change */

    fail(&reason, "%s", from.reason);
    from.reason = reason.text;
    pending_close(pending);
    while (!TAILQ_EMPTY(&pending->lookups))
        lookup_fail(TAILQ_FIRST(&pending->lookups), from);
    pending_free(pending);
}

/* Goes on to the next server. If there is none, `reason` or the last one's error ends the pending
 * query.
 */
static void pending_advance(struct pending_query *pending, const struct server *server,
                            const char *reason)
{
    const struct server *tried_before = pending->attempts.last_tried;

    if (attempts_advance(&pending->attempts)) {
        schedule(pending);
        return;
    }
    if (pending->attempts.last_tried != tried_before) {
        server = pending->attempts.last_tried;
        reason = server->upstream->last_error.text;
    }
    pending_fail(pending, failure_of(server, FAILURE_UPSTREAM,
                                     reason ? reason : "no upstream is configured for this name"));
}

/* A chain put together from several answers is only as well protected as the weakest. */
static const struct server *weakest_source(const struct pending_query *pending,
                                           const struct server *server)
{
    return pending->start && server->is_protected ? pending->start_source : server;
}

static void pending_succeed(struct pending_query *pending, const struct server *server,
                            const struct clean_answer *clean, const struct upstream_reply *reply)
{
    struct resolver *resolver = pending->resolver;
    const struct server *source = weakest_source(pending, server);
    struct answer answer = { clean->message, clean->len, provenance_of(source, SOURCE_UPSTREAM) };

    answer.from.revalidated = reply->revalidated;
    counter_add(COUNT_REVALIDATIONS, reply->revalidated);
    resolver_store(resolver, &pending->key, clean, source->index,
                   pending->start ? (struct etag){ 0 } : reply->etag);
    pending_close(pending);
    while (!TAILQ_EMPTY(&pending->lookups)) {
        struct query query = lookup_end(TAILQ_FIRST(&pending->lookups));

        respond(resolver, &query, answer, 0);
    }
    pending_free(pending);
}

static void clean_reply(const struct pending_query *pending, const uint8_t *msg, size_t len,
                        bool trusted, struct clean_answer *clean)
{
    struct raw_answer raw = { msg, len, trusted, pending->start, pending->start_len };

    clean_answer(clean, &pending->key, &raw);
}

/* A CNAME's target is held to the same rules as a client's question. */
static void ask_for_target(struct pending_query *pending)
{
    const struct cache_key *key = &pending->attempts.key;
    struct route route = routes_find(pending->resolver->routes, key->question.name);
    struct answer answer;
    struct clean_answer clean;

    attempts_reset(&pending->attempts, route.servers);
    if (!local_answer(pending->resolver, key, true, &answer)) {
        if (!route.is_barred) {
            pending_advance(pending, NULL, NULL);
            return;
        }
        answer = empty_answer(key, DOC_DNS_NXDOMAIN, (struct provenance){ 0 });
    }
    clean_reply(pending, answer.message, answer.len, false, &clean);
    if (clean.verdict == VERDICT_COMPLETE)
        pending_succeed(pending, pending->start_source, &clean, &(struct upstream_reply){ 0 });
    else
        pending_fail(pending, failure_of(NULL, FAILURE_UPSTREAM, clean.problem));
}

/* Clients see RA set and take a chain that stops short for "no data", so it has to be finished. */
static void follow_chain(struct pending_query *pending, const struct server *server,
                         const struct clean_answer *clean)
{
    struct doc_dns_question question = pending->key.question;
    uint8_t *start = malloc(clean->len);

    if (!start) {
        pending_fail(pending, failure_of(NULL, FAILURE_OVERLOAD, "out of memory"));
        return;
    }
    memcpy(start, clean->message, clean->len);
    pending->start_source = weakest_source(pending, server);
    free(pending->start);
    pending->start = start;
    pending->start_len = clean->len;
    pending->source = NULL;
    memcpy(question.name, clean->target, sizeof question.name);
    cache_key_init(&pending->attempts.key, &question, pending->key.dnssec_ok,
                   pending->key.checking_disabled);
    ask_for_target(pending);
}

static void on_reply(struct attempts *attempts, struct server *server,
                     const struct upstream_reply *reply)
{
    struct pending_query *pending = CONTAINER_OF(attempts, struct pending_query, attempts);
    struct clean_answer clean = { VERDICT_UNUSABLE, .problem = reply->failure };

    if (reply->message)
        clean_reply(pending, reply->message, reply->len, server->is_trusted, &clean);
    switch (clean.verdict) {
    case VERDICT_COMPLETE:
        pending_succeed(pending, server, &clean, reply);
        break;
    case VERDICT_DANGLING:
        follow_chain(pending, server, &clean);
        break;
    case VERDICT_LOOP:
        pending_fail(pending, failure_of(server, FAILURE_CNAME_LOOP, clean.problem));
        break;
    case VERDICT_ERROR:
        pending->source = server;
        pending->rcode = clean.rcode;
        attempts->skip_down = true;
        pending_advance(pending, server, "the server answered with an error");
        break;
    case VERDICT_UNUSABLE:
        pending_advance(pending, server, clean.problem);
        break;
    }
}

static void on_trace(void *user, const struct trace *datagram)
{
    const struct pending_query *pending = CONTAINER_OF(user, struct pending_query, attempts);
    const struct lookup *lookup;

    TAILQ_FOREACH(lookup, &pending->lookups, link)
        if (lookup->query.on_trace)
            lookup->query.on_trace(lookup->query.user, datagram);
}

static struct provenance timeout_of(const struct pending_query *pending, struct error *reason)
{
    const struct server *server = pending->attempts.last_tried;
    uint64_t timeout_ms = resolver_settings(pending->resolver)->timeout_ms;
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
static struct lookup *find_due_lookup(struct pending_query *pending, uint64_t now)
{
    const struct cache_entry *entry = cache_find(&pending->resolver->cache, &pending->key);
    struct lookup *lookup;

    pending->first_lookup_due_ms = NEVER;
    TAILQ_FOREACH(lookup, &pending->lookups, link) {
        if (lookup->stale_ms <= now &&
            !may_serve_stale(pending->resolver, entry, lookup->query.for_device))
            lookup->stale_ms = NEVER;

        uint64_t due_ms = earlier(lookup->stale_ms, lookup->deadline_ms);

        if (due_ms <= now)
            return lookup;
        pending->first_lookup_due_ms = earlier(pending->first_lookup_due_ms, due_ms);
    }
    return NULL;
}

static void on_timer(void *user)
{
    struct pending_query *pending = user;
    uint64_t now = now_ms();
    struct error reason;

    if (now >= pending->deadline_ms) {
        struct provenance from = timeout_of(pending, &reason);

        attempts_give_up(&pending->attempts);
        pending_fail(pending, from);
        return;
    }
    /* A callback may cancel any lookup, so each search starts afresh. */
    for (struct lookup *lookup; (lookup = find_due_lookup(pending, now));)
        lookup_fail(lookup, timeout_of(pending, &reason));
    pending_advance(pending, NULL, NULL);
}

static struct pending_query *pending_find(const struct resolver *resolver,
                                          const struct cache_key *key)
{
    struct table_node *node = table_first(&resolver->pending_by_key, key->hash);

    while (node && !cache_key_equal(&CONTAINER_OF(node, struct pending_query, node)->key, key))
        node = table_next(node);
    return node ? CONTAINER_OF(node, struct pending_query, node) : NULL;
}

static struct pending_query *pending_new(struct resolver *resolver,
                                         const struct pending_request *request,
                                         struct quota_holder holder)
{
    struct pending_query *pending = malloc(sizeof *pending);

    if (!pending)
        return NULL;
    *pending = (struct pending_query){
        .resolver = resolver,
        .key = *request->key,
        .holder = holder,
        .attempts = { .resolver = resolver,
                      .key = *request->key,
                      .on_reply = on_reply,
                      .on_trace = request->query->on_trace ? on_trace : NULL,
                      .flow = { holder.client_slot, holder.port_slot } },
        .deadline_ms = now_ms() + resolver_settings(resolver)->timeout_ms,
        .first_lookup_due_ms = NEVER,
    };
    TAILQ_INIT(&pending->lookups);
    attempts_reset(&pending->attempts, request->servers);
    if (!timer_init(&pending->timer, on_timer, pending) ||
        !table_insert(&resolver->pending_by_key, &pending->node, pending->key.hash)) {
        pending_free(pending);
        return NULL;
    }
    LIST_INSERT_HEAD(&resolver->pending, pending, link);
    quota_take(&resolver->quota, holder);
    return pending;
}

static void pending_join(struct pending_query *pending, struct lookup *lookup, bool has_stale)
{
    uint64_t now = now_ms();

    lookup->pending = pending;
    lookup->stale_ms = has_stale ? now + STALE_WAIT_MS : NEVER;
    lookup->deadline_ms = now + resolver_settings(pending->resolver)->timeout_ms;
    TAILQ_INSERT_TAIL(&pending->lookups, lookup, link);
    quota_take(&pending->resolver->quota, lookup->holder);
    *lookup->handle = lookup;
    if (!has_stale)
        attempts_hurry(&pending->attempts);
    if (lookup->deadline_ms > pending->deadline_ms)
        pending->deadline_ms = lookup->deadline_ms;
    pending->first_lookup_due_ms =
        earlier(pending->first_lookup_due_ms, earlier(lookup->stale_ms, lookup->deadline_ms));
}

bool pending_ask(struct resolver *resolver, const struct pending_request *request,
                 struct lookup **handle)
{
    const struct query *query = request->query;
    struct quota_holder holder = quota_holder(query->client, query->client_port);
    struct pending_query *pending = pending_find(resolver, request->key);
    bool is_new = !pending;

    if (!quota_allows(&resolver->quota, holder, is_new ? 2 : 1))
        return false;

    struct lookup *lookup = malloc(sizeof *lookup);

    if (lookup && is_new)
        pending = pending_new(resolver, request, holder);
    if (!lookup || !pending) {
        free(lookup);
        return false;
    }
    *lookup = (struct lookup){ .handle = handle, .query = *query, .holder = holder };
    pending_join(pending, lookup, request->has_stale);
    if (is_new) {
        pending_advance(pending, NULL, NULL);
    } else {
        counter_add(COUNT_MERGED, 1);
        schedule(pending);
    }
    return true;
}

void pending_refresh(struct resolver *resolver, const struct pending_request *request)
{
    struct quota_holder holder = quota_holder(request->query->client, request->query->client_port);

    if (pending_find(resolver, request->key) || !quota_allows(&resolver->quota, holder, 1))
        return;

    struct pending_query *pending = pending_new(resolver, request, holder);

    if (pending)
        pending_advance(pending, NULL, NULL);
}

void pending_reroute_all(struct resolver *resolver)
{
    struct pending_query *pending;

    LIST_FOREACH(pending, &resolver->pending, link) {
        /* The start of a chain may have come from a server that is gone: begin again. */
        if (pending->start) {
            free(pending->start);
            pending->start = NULL;
            pending->attempts.key = pending->key;
            attempts_reset(&pending->attempts, 0);
        }
        pending->source = NULL;
        attempts_reroute(&pending->attempts);
        schedule(pending);
    }
}

bool pending_any_uses(const struct resolver *resolver, const struct routes *routes)
{
    const struct pending_query *pending;

    LIST_FOREACH(pending, &resolver->pending, link)
        if (attempts_use(&pending->attempts, routes))
            return true;
    return false;
}

void pending_free_all(struct resolver *resolver)
{
    for (struct pending_query *pending = LIST_FIRST(&resolver->pending), *next; pending;
         pending = next) {
        next = LIST_NEXT(pending, link);
        pending_close(pending);
        pending_free(pending);
    }
    table_fini(&resolver->pending_by_key);
}
