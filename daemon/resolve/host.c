#include "daemon/resolve/host.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/resolve/host_local.h"
#include "daemon/resolve/host_walk.h"
#include "daemon/resolve/state.h"

/* A question that starts within this time of the lookup is bounded by the resolver's own limit. */
enum { DEADLINE_SLACK_MS = 20 };

/* The question of one type for the present candidate. */
struct part {
    struct host_lookup *owner;
    uint16_t type;
    struct lookup *lookup; /* NULL once it has its outcome */
    struct host_chain chain;
    struct provenance from; /* its strings are those below */
    char upstream[256], protection[48], reason[256];
};

struct host_lookup {
    struct resolver *resolver;
    struct host_query query; /* for its callbacks; what else it points to is gone */
    struct host_lookup **handle;
    struct host_walk walk;
    struct part parts[2];
    size_t part_count;
    uint64_t started_ms, timeout_ms;
    struct timer deadline;
    bool asking;          /* answers may come from within resolver_ask */
    bool drops_addresses; /* no-aaaa, and IPv6 alone is wanted: A only tells if the name exists */
    bool has_overrides;
    const char *family_rule; /* why a family that is wanted is not asked for, or NULL */
    struct part miss;        /* what to report if nothing is found */
    uint32_t reuse_s;
};

static void advance(struct host_lookup *lookup);

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static struct host_result failure(enum failure kind, const char *reason)
{
    return (struct host_result){
        .outcome = HOST_FAILED,
        .from = { .failure = kind, .reason = reason },
    };
}

static void stop_asking(struct host_lookup *lookup)
{
    for (size_t i = 0; i < lookup->part_count; i++)
        lookup_cancel(&lookup->parts[i].lookup);
    timer_fini(&lookup->deadline);
    *lookup->handle = NULL;
}

static void free_lookup(struct host_lookup *lookup)
{
    for (size_t i = 0; i < lookup->part_count; i++)
        host_chain_fini(&lookup->parts[i].chain);
    host_walk_fini(&lookup->walk);
    free(lookup);
}

static void finish(struct host_lookup *lookup, struct host_result result)
{
    stop_asking(lookup);
    lookup->query.on_result(lookup->query.user, &result);
    free_lookup(lookup);
}

static const char *keep_text(char *out, size_t cap, const char *text)
{
    if (!text)
        return NULL;
    out[0] = '\0';
    return strncat(out, text, cap - 1);
}

static void keep_provenance(struct part *part, struct provenance from)
{
    part->from = from;
    part->from.upstream = keep_text(part->upstream, sizeof part->upstream, from.upstream);
    part->from.protection = keep_text(part->protection, sizeof part->protection, from.protection);
    part->from.reason = keep_text(part->reason, sizeof part->reason, from.reason);
}

static void on_answer(void *user, const struct answer *answer)
{
    struct part *part = user;

    host_chain_init(&part->chain, answer->message, answer->len);
    keep_provenance(part, answer->from);
    if (part->owner->drops_addresses && part->chain.outcome == HOST_FOUND)
        part->chain.outcome = HOST_NO_DATA;
    part->chain.is_alias &= !part->owner->drops_addresses;
    if (answer->from.failure == FAILURE_CNAME_LOOP)
        part->chain.outcome = HOST_CNAME_LOOP;
    if (part->chain.outcome == HOST_FAILED && answer->from.failure == FAILURE_NONE) {
        part->from.failure = FAILURE_SERVER;
        part->from.reason = part->chain.reason;
    }
    if (!part->owner->asking)
        advance(part->owner);
}

/* What has been answered by now still counts. */
static void on_deadline(void *user)
{
    struct host_lookup *lookup = user;

    for (size_t i = 0; i < lookup->part_count; i++) {
        struct part *part = &lookup->parts[i];

        if (!part->lookup)
            continue;
        lookup_cancel(&part->lookup);
        part->chain.outcome = HOST_FAILED;
        part->from = failure(FAILURE_TIMEOUT, "no answer came in time").from;
    }
    advance(lookup);
}

static bool keep_deadline(struct host_lookup *lookup)
{
    if (now_ms() - lookup->started_ms <= DEADLINE_SLACK_MS)
        return true;
    if (!lookup->deadline.fire && !timer_init(&lookup->deadline, on_deadline, lookup))
        return false;
    timer_at(&lookup->deadline, lookup->started_ms + lookup->timeout_ms);
    return true;
}

static void on_trace(void *user, const struct trace *datagram)
{
    const struct part *part = user;

    part->owner->query.on_trace(part->owner->query.user, datagram);
}

static void ask_part(struct host_lookup *lookup, struct part *part)
{
    struct query query = {
        .question = { .type = part->type, .rclass = DOC_DNS_CLASS_IN },
        .client = lookup->query.client,
        .on_answer = on_answer,
        .on_trace = lookup->query.on_trace ? on_trace : NULL,
        .user = part,
    };

    memcpy(query.question.name, host_walk_name(&lookup->walk), DOC_DNS_NAME_MAX);
    host_chain_fini(&part->chain);
    resolver_ask(lookup->resolver, &query, &part->lookup);
}

/* False if the lookup is over and freed. */
static bool ask_candidate(struct host_lookup *lookup)
{
    if (!keep_deadline(lookup)) {
        finish(lookup, failure(FAILURE_OVERLOAD, "out of memory"));
        return false;
    }
    lookup->asking = true;
    for (size_t i = 0; i < lookup->part_count; i++)
        ask_part(lookup, &lookup->parts[i]);
    lookup->asking = false;
    return true;
}

/* Addresses outweigh all else, and a failure outweighs a denial by the other family. */
static int weight_of(const struct part *part)
{
    static const int weights[] = {
        [HOST_NO_NAME] = 0, [HOST_NO_DATA] = 1, [HOST_CNAME_LOOP] = 2,
        [HOST_FAILED] = 4,  [HOST_FOUND] = 5,
    };

    /* An outage outweighs a server's error, after which the search would go on. */
    return weights[part->chain.outcome] - (part->from.failure == FAILURE_SERVER);
}

static const struct part *deciding_part(const struct host_lookup *lookup)
{
    const struct part *first = &lookup->parts[0];
    const struct part *last = &lookup->parts[lookup->part_count - 1];

    return weight_of(last) > weight_of(first) ? last : first;
}

static struct host_result result_of(const struct host_lookup *lookup, const struct part *part)
{
    bool denied = part->chain.outcome == HOST_NO_NAME || part->chain.outcome == HOST_NO_DATA;

    return (struct host_result){
        .outcome = part->chain.outcome,
        .ttl = denied || part->chain.outcome == HOST_FOUND ? part->chain.ttl : 0,
        .reuse_s = lookup->reuse_s,
        .authenticated = part->chain.authenticated,
        .from = part->from,
    };
}

static bool merge_addresses(struct host_chain *into, const struct host_chain *other)
{
    size_t count = into->address_count + other->address_count;
    struct host_address *all = reallocarray(into->addresses, count, sizeof *all);

    if (!all)
        return false;
    memcpy(all + into->address_count, other->addresses, other->address_count * sizeof *all);
    into->addresses = all;
    into->address_count = count;
    into->ttl = least(into->ttl, other->ttl);
    into->authenticated &= other->authenticated;
    return true;
}

static struct host_result found(struct host_lookup *lookup, const struct part *part)
{
    const struct part *other = &lookup->parts[lookup->part_count - 1];
    bool both = other != part && other->chain.outcome == HOST_FOUND;

    if (both && !merge_addresses(&lookup->parts[0].chain, &other->chain))
        return failure(FAILURE_OVERLOAD, "out of memory");
    struct host_result result = result_of(lookup, part);

    if (both && other->from.source > part->from.source)
        result.from = other->from;
    result.names = (const char *const *)part->chain.names;
    result.name_count = part->chain.name_count;
    result.addresses = part->chain.addresses;
    result.address_count = part->chain.address_count;
    return result;
}

/* Local answers have TTL 0, but hold until the resolver says otherwise. */
static uint32_t reuse_of(const struct part *part)
{
    if (part->from.failure != FAILURE_NONE || part->from.source == SOURCE_STALE)
        return 0;
    bool is_local = part->from.source == SOURCE_LOCAL || part->from.source == SOURCE_HOSTS;

    return is_local ? DOC_DNS_TTL_MAX : part->chain.ttl;
}

static void pass_miss(struct host_lookup *lookup, const struct part *part)
{
    if (host_walk_pass(&lookup->walk, &part->chain, &part->from)) {
        lookup->miss.chain = (struct host_chain){ .outcome = part->chain.outcome,
                                                  .ttl = part->chain.ttl,
                                                  .authenticated = part->chain.authenticated };
        keep_provenance(&lookup->miss, part->from);
    }
    /* A search domain that can never give an address is a mistake in the set-up. */
    if (lookup->walk.withheld_domain && !lookup->has_overrides &&
        local_names_may_warn(lookup->resolver->local))
        log_line(LOG_WARNING, "%s", lookup->walk.withheld);
}

static struct host_result nothing_found(const struct host_lookup *lookup)
{
    struct host_result result = result_of(lookup, &lookup->miss);

    if (result.outcome == HOST_FAILED)
        result.reuse_s = 0;
    if (lookup->walk.withheld[0])
        result.from.withheld = lookup->walk.withheld;
    else if (result.outcome == HOST_NO_DATA && lookup->family_rule)
        result.from.withheld = lookup->family_rule;
    return result;
}

/* True if there is another candidate to ask; otherwise the lookup is over and freed. */
static bool conclude_candidate(struct host_lookup *lookup)
{
    const struct part *part = deciding_part(lookup);

    for (size_t i = 0; i < lookup->part_count && part->from.failure != FAILURE_NO_DOMAIN; i++)
        lookup->reuse_s = least(lookup->reuse_s, reuse_of(&lookup->parts[i]));
    if (!host_walk_is_miss(&part->chain, &part->from)) {
        finish(lookup,
               part->chain.outcome == HOST_FOUND ? found(lookup, part) : result_of(lookup, part));
        return false;
    }
    pass_miss(lookup, part);
    if (host_walk_name(&lookup->walk))
        return true;
    finish(lookup, nothing_found(lookup));
    return false;
}

static void advance(struct host_lookup *lookup)
{
    while (!lookup->parts[0].lookup && !lookup->parts[1].lookup)
        if (!conclude_candidate(lookup) || !ask_candidate(lookup))
            return;
}

static void add_part(struct host_lookup *lookup, uint16_t type)
{
    struct part *part = &lookup->parts[lookup->part_count++];

    part->owner = lookup;
    part->type = type;
}

static void choose_parts(struct host_lookup *lookup, const struct host_query *query, bool no_aaaa)
{
    const struct resolver_config *config = resolver_settings(lookup->resolver);
    bool ipv4 = query->family != AF_INET6;
    bool ipv6 = query->family != AF_INET;

    if (!query->name) {
        add_part(lookup, DOC_DNS_PTR);
        return;
    }
    if (ipv6 && no_aaaa)
        lookup->family_rule = "\"options no-aaaa\" in ResolvConf= leaves out IPv6 addresses";
    if ((ipv4 && !config->ipv4) || (ipv6 && !config->ipv6))
        lookup->family_rule = FAMILY_OFF_RULE;
    lookup->drops_addresses = !ipv4 && no_aaaa && config->ipv6;
    if ((ipv4 || lookup->drops_addresses) && config->ipv4)
        add_part(lookup, DOC_DNS_A);
    if (ipv6 && config->ipv6 && !no_aaaa)
        add_part(lookup, DOC_DNS_AAAA);
}

static bool get_search(struct resolver *resolver, const struct host_query *query,
                       struct search *search)
{
    return local_names_get_search(resolver->local, resolver_settings(resolver), search) &&
           (!query->overrides || search_parse(search, NULL, doc_text_of(query->overrides)));
}

static bool plan(struct host_lookup *lookup, const struct host_query *query,
                 const struct doc_host_request *request)
{
    const char *text = (const char *)request->data;
    uint8_t name[DOC_DNS_NAME_MAX];
    struct search search = { 0 };

    if (query->name)
        doc_dns_name_from_text(name, text);
    else
        doc_dns_name_from_address(name, request->data, request->len);
    if (query->name && !get_search(lookup->resolver, query, &search))
        return false;
    if (query->name && (query->no_search || text[request->len - 1] == '.'))
        search_fini(&search);
    lookup->has_overrides = query->overrides && query->overrides[0];
    choose_parts(lookup, query, search.no_aaaa);

    bool planned = host_walk_init(&lookup->walk, &search, name);

    search_fini(&search);
    return planned;
}

void host_ask(struct resolver *resolver, const struct host_query *query,
              struct host_lookup **handle)
{
    struct doc_host_request request;

    *handle = NULL;
    if (host_answer_locally(resolver_get_local_names(resolver), query, &request)) {
        counter_add(COUNT_QUERIES, 1);
        counter_add(COUNT_LOCAL_ANSWERS, 1);
        durations_add(0);
        log_line(LOG_DEBUG, "%s: answered locally", query->name ? query->name : "an address");
        return;
    }

    struct host_lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup) {
        struct host_result result = failure(FAILURE_OVERLOAD, "out of memory");

        query->on_result(query->user, &result);
        return;
    }
    lookup->resolver = resolver;
    lookup->query = *query;
    lookup->handle = handle;
    lookup->started_ms = now_ms();
    lookup->timeout_ms = resolver_get_config(resolver)->resolver.timeout_ms;
    lookup->reuse_s = DOC_DNS_TTL_MAX;
    *handle = lookup;

    if (!plan(lookup, query, &request)) {
        finish(lookup, failure(FAILURE_OVERLOAD, "out of memory or file descriptors"));
    } else if (lookup->part_count == 0) {
        finish(lookup, (struct host_result){ .outcome = HOST_NO_DATA,
                                             .reuse_s = lookup->reuse_s,
                                             .from.withheld = lookup->family_rule });
    } else if (ask_candidate(lookup)) {
        advance(lookup);
    }
}

void host_cancel(struct host_lookup **handle)
{
    struct host_lookup *lookup = *handle;

    if (!lookup)
        return;
    stop_asking(lookup);
    free_lookup(lookup);
}
