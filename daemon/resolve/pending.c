#include "daemon/resolve/pending.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/resolve/attempts.h"
#include "daemon/resolve/respond.h"

enum {
    LINGER_MS = 30000,        /* on a slow link a query outlives its clients, to fill the cache */
    LINGER_PENDING_MAX = 256, /* unless so many are open that others may need the room */
};

struct lookup {
    TAILQ_ENTRY(lookup) link;
    struct pending_query *pending;
    struct lookup **handle;
    struct query query;
    struct quota *quota;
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
    uint64_t started_ms, deadline_ms, first_lookup_due_ms;
    bool is_lingering;
    bool predates_flush; /* it answers those who wait, and leaves no trace */
    bool saw_path_failure;

    const struct server *source; /* of the best reply so far, or NULL */
    enum doc_dns_rcode rcode;    /* its error, or NOERROR */
    struct ede ede;
    uint8_t *start; /* a dangling chain, while its target is looked up */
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

/* NOLINTBEGIN(*unix.Malloc): the analyzer misses that lookup_end unlinks what it frees */

/* Ends a lookup, and returns the query that is yet to be answered. */
static struct query lookup_end(struct lookup *lookup)
{
    struct query query = lookup->query;

    *lookup->handle = NULL;
    TAILQ_REMOVE(&lookup->pending->lookups, lookup, link);
    quota_release(lookup->quota, lookup->holder);
    free(lookup);
    return query;
}

void lookup_cancel(struct lookup **handle)
{
    if (!*handle)
        return;
    struct query query = lookup_end(*handle);

    if (query.on_cancel)
        query.on_cancel(query.user);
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
static struct cached_failure outcome_of(const struct pending_query *pending, struct provenance from)
{
    if (!pending->source || from.failure == FAILURE_CNAME_LOOP)
        return (struct cached_failure){ DOC_DNS_SERVFAIL, from };
    from = provenance_of(pending->source, SOURCE_UPSTREAM);
    from.ede =
        provenance_ede(&(struct provenance){ .failure = FAILURE_SERVER, .ede = pending->ede });
    /* An error about a CNAME's target would be misread as one about the question. */
    return (struct cached_failure){ pending->start ? DOC_DNS_SERVFAIL : pending->rcode, from };
}

/*
 * A failure of the path is not cached, since it must end the moment that the path is back. For the
 * same reason there is no back-off while a server that might know better is out of reach.
 */
static void cache_failure(const struct pending_query *pending, struct provenance from)
{
    bool is_of_question = failure_is_of_question(from.failure);
    bool heard_all = is_of_question && !pending->saw_path_failure && pending->attempts.untried == 0;
    struct cached_failure outcome = outcome_of(pending, from);

    if ((is_of_question || pending->source) && !pending->predates_flush)
        failure_cache_add(&pending->resolver->failures, &pending->key, &outcome, heard_all,
                          now_ms());
}

static void lookup_fail(struct lookup *lookup, struct provenance from)
{
    const struct pending_query *pending = lookup->pending;
    struct query query = lookup_end(lookup);
    struct cached_failure outcome = outcome_of(pending, from);

    respond_stale_or(pending->resolver, &query, &pending->key, outcome.rcode, outcome.from);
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
    cache_failure(pending, from);
    pending_close(pending);
    while (!TAILQ_EMPTY(&pending->lookups))
        lookup_fail(TAILQ_FIRST(&pending->lookups), from);
    pending_free(pending);
}

static enum failure or_general(enum failure code)
{
    return code == FAILURE_NONE ? FAILURE_UPSTREAM : code;
}

/* Goes on to the next server. If there is none, `from` or the last one's error ends the query. */
static void pending_advance_or(struct pending_query *pending, struct provenance from)
{
    const struct server *tried_before = pending->attempts.last_tried;

    if (attempts_advance(&pending->attempts)) {
        schedule(pending);
        return;
    }
    const struct server *last = pending->attempts.last_tried;

    if (last != tried_before)
        from = failure_of(last, or_general(last->upstream->last_failure),
                          last->upstream->last_error.text);
    pending_fail(pending, from);
}

static void pending_advance(struct pending_query *pending)
{
    pending_advance_or(
        pending, failure_of(NULL, FAILURE_NO_DOMAIN, failure_info(FAILURE_NO_DOMAIN)->summary));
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
    answer.from.ede = clean->ede;
    if (clean->ede.code == EDE_STALE_ANSWER) {
        /* The upstream failed to refresh it, and is given time as after any other failure. */
        struct cached_failure failure = { DOC_DNS_SERVFAIL, answer.from };

        failure_cache_add(&resolver->failures, &pending->key, &failure, true, now_ms());
        answer.from.source = SOURCE_STALE;
    } else {
        failure_cache_remove(&resolver->failures, &pending->key);
    }
    counter_add(COUNT_REVALIDATIONS, reply->revalidated);
    if (!pending->predates_flush)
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
    struct route route = routes_find_for(pending->resolver->routes, &key->question);
    struct answer answer;
    struct clean_answer clean;

    attempts_reset(&pending->attempts, route.servers);
    if (!local_answer(pending->resolver, key, true, &answer)) {
        if (route.special.kind == SPECIAL_NONE) {
            pending_advance(pending);
            return;
        }
        answer = special_answer(key, &route.special);
    }
    clean_reply(pending, answer.message, answer.len, false, &clean);
    if (clean.verdict == VERDICT_COMPLETE)
        pending_succeed(pending, pending->start_source, &clean, &(struct upstream_reply){ 0 });
    else
        pending_fail(pending, failure_of(NULL, FAILURE_BAD_ANSWER, clean.problem));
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
    enum failure code = reply->message ? FAILURE_BAD_ANSWER : or_general(reply->code);

    costs_add(&pending->resolver->costs, pending->key.question.name, reply->bytes);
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
        pending->ede = clean.ede;
        attempts->skip_down = true;
        pending_advance_or(pending,
                           failure_of(server, FAILURE_SERVER, "the server answered with an error"));
        break;
    case VERDICT_UNUSABLE:
        pending->saw_path_failure |= !failure_is_of_question(code);
        pending_advance_or(pending, failure_of(server, code, clean.problem));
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

/* A device has the same Timeout= as a rule, and began earlier: it must hear before it gives up. */
static uint64_t time_limit_ms(const struct pending_query *pending, bool for_device)
{
    uint64_t timeout_ms = resolver_settings(pending->resolver)->timeout_ms;

    return for_device ? timeout_ms - timeout_ms / 5 : timeout_ms;
}

/* Why a server has not answered. `detail` may say more. */
static enum failure cause_of_silence(const struct pending_query *pending,
                                     const struct server *server, const char **detail)
{
    const struct upstream *upstream = server->upstream;

    if (upstream->rtt_ms > time_limit_ms(pending, false)) {
        *detail = "the round trip takes longer than that; raise Timeout=";
        return FAILURE_SLOW_LINK;
    }
    if (upstream->last_error.text[0] && upstream->last_error_ms > upstream->heard_ms &&
        !failure_is_of_question(upstream->last_failure)) {
        *detail = upstream->last_error.text;
        return upstream->last_failure == FAILURE_NONE ? FAILURE_TIMEOUT : upstream->last_failure;
    }
    return upstream->heard_ms > pending->started_ms ? FAILURE_SLOW_NAME : FAILURE_TIMEOUT;
}

static struct provenance timeout_of(const struct pending_query *pending, bool for_device,
                                    struct error *reason)
{
    const struct server *server = pending->attempts.last_tried;
    const char *detail = "";
    enum failure cause = server ? cause_of_silence(pending, server, &detail) : FAILURE_TIMEOUT;
    struct provenance from = failure_of(server, cause, reason->text);

    fail(reason, "timed out after %g s%s%s", (double)time_limit_ms(pending, for_device) / 1000,
         detail[0] ? ": " : "", detail);
    from.timed_out = true;
    return from;
}

/* A link that has never been measured may be slow too. */
static bool is_link_slow(const struct pending_query *pending)
{
    const struct server *server = pending->attempts.last_tried;

    return server && (server->upstream->rtt_ms == 0 ||
                      server->upstream->rtt_ms > time_limit_ms(pending, false) / 4);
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

    if (now >= pending->deadline_ms && !pending->is_lingering && is_link_slow(pending) &&
        pending->resolver->pending_by_key.count <= LINGER_PENDING_MAX) {
        pending->is_lingering = true;
        pending->deadline_ms += LINGER_MS;
    }
    if (now >= pending->deadline_ms) {
        struct provenance from = timeout_of(pending, false, &reason);

        attempts_give_up(&pending->attempts);
        pending_fail(pending, from);
        return;
    }
    /* A callback may cancel any lookup, so each search starts afresh. */
    for (struct lookup *lookup; (lookup = find_due_lookup(pending, now));) {
        struct provenance from = timeout_of(pending, lookup->query.for_device, &reason);

        if (now >= lookup->deadline_ms)
            cache_failure(pending, from);
        lookup_fail(lookup, from);
    }
    pending_advance(pending);
}

/* NOLINTEND(*unix.Malloc) */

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
        .started_ms = now_ms(),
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
    uint64_t end_ms = now + time_limit_ms(pending, false);

    lookup->pending = pending;
    lookup->query.waiting_since_us = now_us();
    lookup->stale_ms = has_stale ? now + STALE_WAIT_MS : NEVER;
    lookup->deadline_ms = now + time_limit_ms(pending, lookup->query.for_device);
    TAILQ_INSERT_TAIL(&pending->lookups, lookup, link);
    quota_take(lookup->quota, lookup->holder);
    *lookup->handle = lookup;
    if (!has_stale)
        attempts_probe_early(&pending->attempts);
    if (end_ms > pending->deadline_ms || pending->is_lingering)
        pending->deadline_ms = end_ms;
    pending->is_lingering = false;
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
    bool device_joins = query->for_device && !is_new;
    struct quota *quota = device_joins ? &resolver->joined_quota : &resolver->quota;

    if (!quota_allows(quota, device_joins ? QUOTA_JOINED_UNITS : QUOTA_UNITS, holder,
                      is_new ? 2 : 1))
        return false;

    struct lookup *lookup = malloc(sizeof *lookup);

    if (lookup && is_new)
        pending = pending_new(resolver, request, holder);
    if (!lookup || !pending) {
        free(lookup);
        return false;
    }
    *lookup =
        (struct lookup){ .handle = handle, .query = *query, .quota = quota, .holder = holder };
    pending_join(pending, lookup, request->has_stale);
    if (is_new) {
        pending_advance(pending);
    } else {
        counter_add(COUNT_MERGED, 1);
        schedule(pending);
    }
    return true;
}

void pending_refresh(struct resolver *resolver, const struct pending_request *request)
{
    struct quota_holder holder = quota_holder(request->query->client, request->query->client_port);

    if (pending_find(resolver, request->key) ||
        !quota_allows(&resolver->quota, QUOTA_UNITS, holder, 1))
        return;

    struct pending_query *pending = pending_new(resolver, request, holder);

    if (pending)
        pending_advance(pending);
}

void pending_note_flush(struct resolver *resolver)
{
    struct pending_query *pending;

    LIST_FOREACH(pending, &resolver->pending, link) {
        pending->predates_flush = true;
        /* Under another hash, later questions do not find it. */
        table_move(&resolver->pending_by_key, &pending->node, ~pending->key.hash);
    }
}

void pending_reroute_all(struct resolver *resolver)
{
    struct pending_query *pending;

    failure_cache_clear(&resolver->failures); /* other servers may do better */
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
