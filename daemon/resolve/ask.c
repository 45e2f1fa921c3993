/* The way of a question: local names, the cache, then an upstream. */
#include "daemon/base/log.h"
#include "daemon/resolve/dns64.h"
#include "daemon/resolve/local.h"
#include "daemon/resolve/pending.h"
#include "daemon/resolve/policy.h"
#include "daemon/resolve/respond.h"

static bool is_family_off(const struct resolver *resolver, const struct query *query)
{
    const struct resolver_config *settings = resolver_settings(resolver);
    uint16_t type = query->question.type;

    return !query->for_device && !query->for_dns64 &&
           ((type == DOC_DNS_A && !settings->ipv4) || (type == DOC_DNS_AAAA && !settings->ipv6));
}

static void respond_no_data(struct resolver *resolver, const struct query *query,
                            const struct cache_key *key, const char *withheld)
{
    struct provenance from = { .source = SOURCE_LOCAL, .withheld = withheld };

    respond(resolver, query, empty_answer(key, DOC_DNS_NOERROR, from), 0);
}

static void respond_failure(struct resolver *resolver, const struct query *query,
                            const struct cache_key *key, enum failure failure, const char *reason)
{
    respond_stale_or(resolver, query, key, DOC_DNS_SERVFAIL,
                     (struct provenance){ SOURCE_LOCAL, .failure = failure, .reason = reason });
}

/* With nobody to ask, a local name has no other records. */
static void respond_unrouted(struct resolver *resolver, const struct query *query,
                             const struct cache_key *key)
{
    if (local_names_has(resolver->local, key->question.name, query->for_device))
        respond_no_data(resolver, query, key, NULL);
    else if (resolver->routes->count == 0)
        respond_failure(resolver, query, key, FAILURE_NO_UPSTREAM, "no upstream is configured");
    else
        respond_failure(
            resolver, query, key, FAILURE_NO_DOMAIN,
            "no upstream is configured for this name: it is outside the Domains= of each");
}

static bool respond_if_just_failed(struct resolver *resolver, const struct pending_request *request)
{
    const struct cached_failure *failure =
        failure_cache_find(&resolver->failures, request->key, now_ms());

    /* An upstream that gave a stale answer would give it again, which beats an error. */
    if (!failure || (failure->from.ede.code == EDE_STALE_ANSWER && !request->has_stale))
        return false;

    struct error reason; /* the callback may change the cache */
    struct provenance from = failure->from;

    if (from.reason) {
        fail(&reason, "%s", from.reason);
        from.reason = reason.text;
    }
    counter_add(COUNT_FAILURE_HITS, 1);
    respond_stale_or(resolver, request->query, request->key, failure->rcode, from);
    return true;
}

static void ask_upstream(struct resolver *resolver, const struct pending_request *request,
                         struct lookup **handle)
{
    const struct query *query = request->query;
    bool all_down = server_is_down(routes_pick(resolver->routes, request->servers));

    counter_add(COUNT_CACHE_MISSES, 1);
    if (request->has_stale && all_down && !query->refresh) {
        pending_refresh(resolver, request);
        respond_failure(resolver, query, request->key, FAILURE_UPSTREAM, "the upstream is down");
    } else if (!pending_ask(resolver, request, handle)) {
        log_limited(LOG_WARNING, "refused a lookup: too many are open, or memory is short");
        respond_failure(resolver, query, request->key, FAILURE_OVERLOAD,
                        "too many lookups are open");
    }
}

static void ask_beyond_cache(struct resolver *resolver, const struct query *query,
                             const struct cache_key *key, const struct cache_entry *entry,
                             struct lookup **handle)
{
    struct route route = routes_find_for(resolver->routes, &key->question);
    struct pending_request request = { query, key, route.servers,
                                       may_serve_stale(resolver, entry, query->for_device) };

    if (route.special.kind != SPECIAL_NONE)
        respond(resolver, query, special_answer(key, &route.special), 0);
    else if (route.servers == 0)
        respond_unrouted(resolver, query, key);
    else if (is_family_off(resolver, query))
        respond_no_data(resolver, query, key, FAMILY_OFF_RULE);
    else if (!respond_if_just_failed(resolver, &request))
        ask_upstream(resolver, &request, handle);
}

static void ask(struct resolver *resolver, const struct query *query, struct lookup **handle)
{
    struct cache_key key;
    struct answer local;

    *handle = NULL;
    counter_add(COUNT_QUERIES, 1);
    cache_key_init(&key, &query->question, query->dnssec_ok, query->checking_disabled);
    if (policy_refuse_name(query, key.question.name, &local) ||
        local_answer(resolver, &key, query->for_device, &local)) {
        respond(resolver, query, local, 0);
        return;
    }
    if (resolver->routes->count == 0) {
        respond_unrouted(resolver, query, &key);
        return;
    }
    const struct cache_entry *entry = cache_find(&resolver->cache, &key);

    if (query->refresh || is_family_off(resolver, query) ||
        !respond_if_fresh(resolver, query, entry))
        ask_beyond_cache(resolver, query, &key, entry, handle);
}

void resolver_ask(struct resolver *resolver, const struct query *query, struct lookup **handle)
{
    struct cache_key key;

    if (dns64_ask(resolver, resolver_get_config(resolver), query, handle, ask))
        return;
    *handle = NULL;
    cache_key_init(&key, &query->question, query->dnssec_ok, query->checking_disabled);
    respond_failure(resolver, query, &key, FAILURE_OVERLOAD, "out of memory");
}
