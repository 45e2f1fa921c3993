#include "daemon/upstream/pairs.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/counters.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/format/dns_chain.h"
#include "daemon/format/edns.h"
#include "daemon/format/mqtype.h"
#include "daemon/upstream/upstream.h"

enum {
    /* A program's two datagrams to port 53 come closer together than this. */
    HOLD_MS = 5,
    /* After this many waits in vain, nothing waits until a pair is seen again. */
    SINGLES_MAX = 8,
    /* A server cannot answer the second type before the first, so that is then asked by itself. */
    HEDGE_MS = 1200,
    HEDGE_UNMEASURED_MS = 3000,
    HEDGES_MAX = 8, /* so that a congested link is not burdened further */
    STRIKES_MAX = 2,
    LACK_KEPT_MS = 24 * 3600 * 1000,
    QUERY_MAX = 512,
};

/* A comes first, which is a byte shorter in dns+cbor, and is less often slow. */
static const uint16_t families[] = { DOC_DNS_A, DOC_DNS_AAAA };

/* One family's query. */
struct member {
    struct upstream_request handle;
    struct pair *pair;
    struct upstream_query query;
    uint8_t *copy; /* of what the query points to; NULL when the member is not open */
    bool is_in_joint, probes_early;
    struct upstream_request *own;
};

struct pair {
    struct table_node node;
    struct upstream *upstream;
    struct member members[COUNT_OF(families)];
    struct member *first; /* its type is the joint request's question; NULL until that is sent */
    struct upstream_request *joint;
    struct timer timer;
    uint64_t started_ms;
    bool is_held, is_probe, is_hedged;
    bool is_busy; /* a callback of its own is running */
};

static uint16_t type_of(const struct member *member)
{
    return families[member - member->pair->members];
}

static struct member *other_than(const struct member *member)
{
    return &member->pair->members[member == &member->pair->members[0]];
}

/* The server's support */

static void note_lack(struct upstream *upstream)
{
    if (upstream->pairing.support != PAIRING_LACKING)
        log_line(LOG_DEBUG, "%s: the server does not answer A and AAAA together",
                 upstream->config->uri.text);
    upstream->pairing.support = PAIRING_LACKING;
    upstream->pairing.lacking_ms = now_ms();
    upstream->pairing.strikes = 0;
}

static unsigned rcode_of(const struct upstream_reply *reply)
{
    return doc_load_u16(reply->message + 2) & DOC_DNS_RCODE_MASK;
}

static bool is_conclusive(const struct upstream_reply *reply)
{
    return reply->message &&
           (rcode_of(reply) == DOC_DNS_NOERROR || rcode_of(reply) == DOC_DNS_NXDOMAIN);
}

/* With two aliases for one name, there is no telling which belongs to which family. */
static bool has_one_chain(const struct upstream_reply *reply)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;
    struct chain chain;
    size_t aliases = 0;

    doc_dns_parse_begin(&parser, reply->message, reply->len);
    while (doc_dns_parse_next(&parser, &record))
        aliases += record.section == DOC_DNS_ANSWER && record.type == DOC_DNS_CNAME;
    return !chain_follow(&chain, reply->message, reply->len) || aliases == chain.link_count;
}

/* The types that the joint request's reply answers (RFC 10029 section 3.5). */
static struct qtypes judge(struct upstream *upstream, const struct upstream_reply *reply)
{
    struct qtypes answered;
    enum mqtype_list list =
        mqtype_read_option(reply->message, reply->len, MQTYPE_RESPONSE, &answered);

    if (list == MQTYPE_INVALID || rcode_of(reply) == DOC_DNS_FORMERR) {
        note_lack(upstream);
        answered.count = 0;
    } else if (list == MQTYPE_LISTED &&
               !edns_has_option(reply->message, reply->len, MQTYPE_QUERY)) {
        upstream->pairing.support = PAIRING_WORKS;
        if (answered.count > 1 && !has_one_chain(reply))
            answered.count = 0;
    } else if (is_conclusive(reply)) {
        note_lack(upstream);
        answered.count = 1;
    } else {
        /* The option may be what caused the error. */
        answered.count = upstream->pairing.support == PAIRING_WORKS;
    }
    return answered;
}

/* A pair's life */

static void stop_holding(struct pair *pair)
{
    if (pair->is_held)
        table_remove(&pair->upstream->pairing.held, &pair->node);
    pair->is_held = false;
}

/* Lets go of whatever no member needs any more, which may be the pair itself. */
static void tidy(struct pair *pair)
{
    struct pairing *pairing = &pair->upstream->pairing;

    if (pair->joint && !pair->members[0].is_in_joint && !pair->members[1].is_in_joint) {
        upstream_cancel(pair->joint);
        pair->joint = NULL;
    }
    if (pair->is_busy || pair->members[0].copy || pair->members[1].copy)
        return;
    stop_holding(pair);
    pairing->hedges -= pair->is_hedged;
    if (pair->is_probe)
        pairing->is_probing = false;
    timer_fini(&pair->timer);
    free(pair);
}

static void leave(struct member *member, bool for_good)
{
    member->is_in_joint = false;
    if (!for_good)
        return;
    if (member->own)
        upstream_cancel(member->own);
    member->own = NULL;
    free(member->copy);
    member->copy = NULL;
}

/* The callback may cancel either member, so the pair must be busy. */
static void deliver(struct member *member, const struct upstream_reply *reply)
{
    if (!reply->more)
        leave(member, true);
    member->query.on_reply(member->query.user, reply);
}

static void send_own(struct member *member);

static void on_own_reply(void *user, const struct upstream_reply *reply)
{
    struct member *member = user;
    struct pair *pair = member->pair;
    struct pairing *pairing = &pair->upstream->pairing;
    bool suspects_option = pair->first && pairing->support != PAIRING_WORKS && is_conclusive(reply);

    if (suspects_option && member == pair->first && ++pairing->strikes == STRIKES_MAX)
        note_lack(pair->upstream);
    if (!reply->more)
        member->own = NULL;
    pair->is_busy = true;
    leave(member, false);
    deliver(member, reply);
    /* Some servers drop a query with an option that they do not know. */
    if (suspects_option && pair->first->is_in_joint)
        send_own(pair->first);
    pair->is_busy = false;
    tidy(pair);
}

static void on_own_trace(void *user, const struct trace *datagram)
{
    const struct member *member = user;

    member->query.on_trace(member->query.user, datagram);
}

/* Only from the loop, since a failure is reported at once. */
static void send_own(struct member *member)
{
    struct upstream_query query = member->query;
    struct error error;

    if (!member->copy || member->own)
        return;
    query.on_reply = on_own_reply;
    query.on_trace = query.on_trace ? on_own_trace : NULL;
    query.user = member;
    member->own = upstream_start(member->pair->upstream, &query, &error);
    if (member->own && member->probes_early)
        upstream_probe_early(member->own);
    if (!member->own && !member->is_in_joint)
        deliver(member,
                &(struct upstream_reply){ .failure = error.text, .code = FAILURE_OVERLOAD });
}

/* The resolver keeps only the records that answer a question, so the question is all to change. */
static void deliver_share(struct member *member, struct upstream_reply reply)
{
    static uint8_t message[DOC_DNS_MESSAGE_MAX];

    if (reply.message) {
        reply.len = mqtype_set_questions(reply.message, reply.len,
                                         &(struct qtypes){ { type_of(member) }, 1 }, message,
                                         sizeof message);
        reply.message = message;
    }
    if (reply.message && reply.len == 0) {
        leave(member, false);
        send_own(member);
        return;
    }
    if (member->own)
        upstream_cancel(member->own);
    member->own = NULL;
    deliver(member, &reply);
}

/* A failure that may be one family's, or the option's. */
static bool may_work_apart(const struct upstream_reply *reply)
{
    return reply->message || reply->code == FAILURE_REFUSED || failure_is_of_question(reply->code);
}

static void on_joint_reply(void *user, const struct upstream_reply *reply)
{
    struct pair *pair = user;
    struct qtypes answered = reply->message ? judge(pair->upstream, reply) : (struct qtypes){ 0 };
    struct upstream_reply share = *reply;

    if (!reply->more)
        pair->joint = NULL;
    timer_stop(&pair->timer);
    counter_add(COUNT_PAIRED, answered.count > 1);
    pair->is_busy = true;
    for (struct member *m = pair->members; m < pair->members + COUNT_OF(families); m++) {
        if (!m->is_in_joint)
            continue;
        if (qtypes_have(&answered, type_of(m)) || !may_work_apart(reply)) {
            deliver_share(m, share);
            share.bytes = 0;
        } else {
            leave(m, false);
            send_own(m);
        }
    }
    pair->is_busy = false;
    tidy(pair);
}

/* One member hears of each datagram, so that none is counted twice. */
static void on_joint_trace(void *user, const struct trace *datagram)
{
    struct member *member = ((struct pair *)user)->first;

    if (!member->is_in_joint || !member->query.on_trace)
        member = other_than(member);
    if (member->is_in_joint && member->query.on_trace)
        on_own_trace(member, datagram);
}

/* Two cached answers with one ETag came in one response, which the server can confirm. */
static void offer_cached(const struct pair *pair, const struct qtypes *types,
                         struct upstream_query *joint)
{
    static uint8_t merged[DOC_DNS_MESSAGE_MAX];
    const struct upstream_query *a = &pair->first->query, *b = &other_than(pair->first)->query;
    const struct mqtype_part parts[] = { { a->cached, a->cached_len },
                                         { b->cached, b->cached_len } };
    size_t len = 0;

    if (a->cached && b->cached && a->etag.len == b->etag.len &&
        memcmp(a->etag.bytes, b->etag.bytes, a->etag.len) == 0 &&
        mqtype_can_merge(parts[0], parts[1]))
        len = mqtype_merge(parts, COUNT_OF(parts), merged, sizeof merged);
    joint->cached = len > 0 ? merged : NULL;
    joint->cached_len =
        len > 0 ? mqtype_add_option(merged, len, sizeof merged, MQTYPE_RESPONSE, types) : 0;
}

static uint64_t hedge_delay_ms(const struct upstream *upstream)
{
    return upstream->rtt_ms > 0 ? HEDGE_MS + 2 * (uint64_t)upstream->rtt_ms : HEDGE_UNMEASURED_MS;
}

static bool send_joint(struct pair *pair, struct member *first)
{
    struct member *second = other_than(first);
    const struct qtypes types = { { type_of(first), type_of(second) }, 2 };
    struct upstream_query query = first->query;
    uint8_t message[QUERY_MAX];
    struct error error;

    pair->first = first;
    memcpy(message, query.message, query.len);
    query.message = message;
    query.len = mqtype_add_option(message, query.len, sizeof message, MQTYPE_QUERY, &types);
    offer_cached(pair, &types, &query);
    query.on_reply = on_joint_reply;
    query.on_trace = query.on_trace || second->query.on_trace ? on_joint_trace : NULL;
    query.user = pair;
    pair->joint = upstream_start(pair->upstream, &query, &error);
    if (!pair->joint)
        return false;
    first->is_in_joint = true;
    second->is_in_joint = second->copy != NULL;
    if (first->probes_early || second->probes_early)
        upstream_probe_early(pair->joint);
    timer_after(&pair->timer, hedge_delay_ms(pair->upstream));
    return true;
}

static void send_held(struct pair *pair)
{
    struct member *a = &pair->members[0], *aaaa = &pair->members[1];
    bool is_whole = a->copy && aaaa->copy;

    stop_holding(pair);
    if ((is_whole || pair->is_probe) && send_joint(pair, a->copy ? a : aaaa))
        return;
    send_own(a);
    send_own(aaaa);
}

static void hedge(struct pair *pair)
{
    struct pairing *pairing = &pair->upstream->pairing;
    /* While the other family has no answer either, the name is slow and the option blameless. */
    bool is_in_vain = pair->is_probe && pair->upstream->answered_ms < pair->started_ms;

    if (is_in_vain || pairing->hedges == HEDGES_MAX || pair->upstream->state == UPSTREAM_DOWN) {
        timer_after(&pair->timer, hedge_delay_ms(pair->upstream));
        return;
    }
    pairing->hedges++;
    pair->is_hedged = true;
    other_than(pair->first)->query.is_slow = !pair->is_probe;
    send_own(pair->is_probe ? pair->first : other_than(pair->first));
}

static void on_timer(void *user)
{
    struct pair *pair = user;

    pair->is_busy = true;
    if (pair->first)
        hedge(pair);
    else
        send_held(pair);
    pair->is_busy = false;
    tidy(pair);
}

/* Finding pairs */

/* A query for A or AAAA, with its type taken out. */
struct key {
    uint8_t bytes[QUERY_MAX];
    size_t len;
    uint16_t type;
    uint64_t hash;
};

static bool key_of(struct key *key, const struct upstream_query *query)
{
    struct doc_dns_parser parser;

    if (query->len + MQTYPE_OPTION_MAX + DOC_DNS_HEADER_LEN > sizeof key->bytes ||
        !doc_dns_parse_begin(&parser, query->message, query->len) ||
        (parser.qtype != DOC_DNS_A && parser.qtype != DOC_DNS_AAAA))
        return false;
    memcpy(key->bytes, query->message, query->len);
    doc_store_u16(key->bytes + parser.reader.pos - 4, query->observe);
    key->len = query->len;
    key->type = parser.qtype;
    key->hash = hash_bytes(key->bytes, key->len);
    return true;
}

static struct pair *find_held(const struct pairing *pairing, const struct key *key)
{
    for (struct table_node *n = table_first(&pairing->held, key->hash); n; n = table_next(n)) {
        struct pair *pair = CONTAINER_OF(n, struct pair, node);
        const struct member *other = &pair->members[key->type == DOC_DNS_A];
        struct key others;

        if (other->copy && key_of(&others, &other->query) && others.len == key->len &&
            memcmp(others.bytes, key->bytes, key->len) == 0)
            return pair;
    }
    return NULL;
}

/* Whether the query before this one was the other family's. */
static bool note_query(struct pairing *pairing, const struct key *key)
{
    bool follows = pairing->last.hash == key->hash && pairing->last.type != key->type &&
                   now_ms() - pairing->last.at_ms <= HOLD_MS;

    pairing->last.hash = key->hash;
    pairing->last.type = key->type;
    pairing->last.at_ms = now_ms();
    if (follows)
        pairing->singles_in_a_row = 0;
    else if (pairing->singles_in_a_row <= SINGLES_MAX)
        pairing->singles_in_a_row++;
    return follows;
}

static struct pair *pair_new(struct upstream *upstream)
{
    struct pair *pair = calloc(1, sizeof *pair);

    if (!pair || !timer_init(&pair->timer, on_timer, pair)) {
        free(pair);
        return NULL;
    }
    pair->upstream = upstream;
    pair->started_ms = now_ms();
    pair->members[0].pair = pair->members[1].pair = pair;
    return pair;
}

static struct upstream_request *join(struct pair *pair, uint16_t type,
                                     const struct upstream_query *query)
{
    struct member *member = &pair->members[type == DOC_DNS_AAAA];
    size_t cached_len = query->cached ? query->cached_len : 0;

    member->copy = malloc(query->len + cached_len);
    if (!member->copy) {
        tidy(pair);
        return NULL;
    }
    member->handle = (struct upstream_request){ pair->upstream, .is_paired = true };
    member->query = *query;
    member->query.is_final = true;
    member->query.message = memcpy(member->copy, query->message, query->len);
    if (query->cached)
        member->query.cached = memcpy(member->copy + query->len, query->cached, cached_len);
    return &member->handle;
}

/*
 * Few DNS servers know the option, and one that does not would answer the second family a round
 * trip late. So they are tried with a pair's second query, after the first has gone by itself.
 */
static struct upstream_request *start_probe(struct upstream *upstream, const struct key *key,
                                            const struct upstream_query *query)
{
    struct pair *pair = pair_new(upstream);

    if (!pair)
        return NULL;
    pair->is_probe = upstream->pairing.is_probing = true;
    timer_after(&pair->timer, 0);
    return join(pair, key->type, query);
}

static struct upstream_request *hold(struct upstream *upstream, const struct key *key,
                                     const struct upstream_query *query)
{
    struct pairing *pairing = &upstream->pairing;
    struct pair *pair = find_held(pairing, key);

    if (pair) {
        pairing->singles_in_a_row = 0;
        stop_holding(pair);
        timer_after(&pair->timer, 0);
    } else if ((pair = pair_new(upstream))) {
        pair->is_held = table_insert(&pairing->held, &pair->node, key->hash);
        timer_after(&pair->timer, pairing->singles_in_a_row > SINGLES_MAX ? 0 : HOLD_MS);
    }
    return pair ? join(pair, key->type, query) : NULL;
}

struct upstream_request *pairs_start(struct upstream *upstream, const struct upstream_query *query)
{
    struct pairing *pairing = &upstream->pairing;
    bool is_coap = scheme_traits(upstream->config->uri.scheme) & TRAIT_COAP;
    struct key key;

    if (pairing->support == PAIRING_LACKING && now_ms() - pairing->lacking_ms > LACK_KEPT_MS)
        pairing->support = PAIRING_UNKNOWN;
    if (query->is_final || pairing->support == PAIRING_LACKING || !key_of(&key, query))
        return NULL;

    bool follows_other_family = note_query(pairing, &key);

    if (is_coap || pairing->support == PAIRING_WORKS)
        return hold(upstream, &key, query);
    return follows_other_family && !pairing->is_probing ? start_probe(upstream, &key, query) : NULL;
}

void pairs_cancel(struct upstream_request *request)
{
    struct member *member = CONTAINER_OF(request, struct member, handle);

    leave(member, true);
    tidy(member->pair);
}

void pairs_probe_early(struct upstream_request *request)
{
    struct member *member = CONTAINER_OF(request, struct member, handle);

    member->probes_early = true;
    if (member->own)
        upstream_probe_early(member->own);
    else if (member->pair->joint)
        upstream_probe_early(member->pair->joint);
}

void pairing_fini(struct pairing *pairing)
{
    table_fini(&pairing->held);
}
