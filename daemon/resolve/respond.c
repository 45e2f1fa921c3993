#include "daemon/resolve/respond.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/resolve/local.h"
#include "daemon/resolve/policy.h"
#include "daemon/text/types.h"
#include "src/dns/ttl.h"

enum {
    STALE_TTL_S = 30,      /* RFC 8767 section 4 */
    STACK_COPY_MAX = 4096, /* a longer answer is copied to the heap */
    SHUFFLED_MAX = 256,    /* any further addresses keep their places */
};

static void begin_answer(struct doc_dns_builder *builder, const struct cache_key *key,
                         enum doc_dns_rcode rcode)
{
    static uint8_t buffer[DOC_DNS_MESSAGE_MAX];
    unsigned flags = DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA | (unsigned)rcode;

    doc_dns_build_begin(builder, buffer, sizeof buffer, 0, (uint16_t)flags);
    doc_dns_build_question(builder, &key->question);
}

static bool has_answers(const uint8_t *msg)
{
    return doc_load_u16(msg + 6) > 0;
}

struct answer empty_answer(const struct cache_key *key, enum doc_dns_rcode rcode,
                           struct provenance from)
{
    struct doc_dns_builder builder;

    begin_answer(&builder, key, rcode);
    return (struct answer){ builder.writer.buf, builder.writer.len, from };
}

struct answer special_answer(const struct cache_key *key, const struct special_zone *zone)
{
    struct provenance from = { .source = SOURCE_LOCAL, .withheld = zone->rule };
    struct doc_dns_builder builder;

    begin_answer(&builder, key, special_zone_rcode(zone, key->question.name));
    special_zone_add_records(zone, &key->question, &builder);
    return (struct answer){ builder.writer.buf, builder.writer.len, from };
}

bool local_answer(struct resolver *resolver, const struct cache_key *key, bool for_device,
                  struct answer *answer)
{
    struct doc_dns_builder builder;
    enum answer_source source = SOURCE_LOCAL;

    begin_answer(&builder, key, DOC_DNS_NOERROR);
    if (!local_names_answer(resolver->local, &key->question, for_device, &builder, &source))
        return false;
    *answer = (struct answer){ builder.writer.buf, builder.writer.len, { .source = source } };
    if (source == SOURCE_HOSTS && !has_answers(answer->message))
        answer->from.withheld = LOCAL_OTHER_FAMILY_RULE;
    return true;
}

struct provenance provenance_of(const struct server *server, enum answer_source source)
{
    return (struct provenance){
        .source = source,
        .upstream = server->upstream->config->uri.text,
        .protection = server->upstream->protection,
    };
}

struct ede provenance_ede(const struct provenance *from)
{
    struct ede ede = from->ede;

    if (!ede_is_set(&ede) && from->failure != FAILURE_NONE) {
        ede.code = (uint16_t)failure_info(from->failure)->ede;
        text_format(ede.text, sizeof ede.text, "%s", failure_info(from->failure)->summary);
    }
    return ede;
}

/* A cleaned answer has an SOA record in its authority section only as part of a denial. */
static bool is_denial(const uint8_t *msg, size_t len)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    doc_dns_parse_begin(&parser, msg, len);
    if ((parser.flags & DOC_DNS_RCODE_MASK) == DOC_DNS_NXDOMAIN ||
        parser.count[DOC_DNS_ANSWER] == 0)
        return true;
    if (parser.count[DOC_DNS_AUTHORITY] == 0)
        return false;
    while (doc_dns_parse_next(&parser, &record))
        if (record.section == DOC_DNS_AUTHORITY && record.type == DOC_DNS_SOA)
            return true;
    return false;
}

struct ttl_range {
    uint32_t min_s, max_s;
};

static struct ttl_range ttl_range_of(const struct resolver *resolver, const uint8_t *msg,
                                     size_t len, bool for_device)
{
    const struct resolver_config *settings = resolver_settings(resolver);
    uint32_t max_s = is_denial(msg, len) ? settings->max_negative_ttl_s : DOC_DNS_TTL_MAX;

    return (struct ttl_range){ for_device ? 0 : MIN(settings->min_ttl_s, max_s), max_s };
}

uint32_t lifetime_s(const struct resolver *resolver, const struct cache_item *item, bool for_device)
{
    struct ttl_range range = ttl_range_of(resolver, item->message, item->len, for_device);

    return MIN(MAX(item->ttl_s, range.min_s), range.max_s);
}

uint32_t freshness_s(const struct resolver *resolver, const struct cache_entry *entry,
                     bool for_device)
{
    if (entry->item.ede_code == EDE_STALE_ANSWER || cache_entry_predates_boot(entry))
        return 0;
    return lifetime_s(resolver, &entry->item, for_device);
}

/* An outage must never read as "no such name", so an expired NXDOMAIN does not stand in. */
bool may_serve_stale(const struct resolver *resolver, const struct cache_entry *entry,
                     bool for_device)
{
    if (!entry || (doc_load_u16(entry->item.message + 2) & DOC_DNS_RCODE_MASK) == DOC_DNS_NXDOMAIN)
        return false;

    uint64_t lifetime_ms = (uint64_t)lifetime_s(resolver, &entry->item, for_device) * 1000;
    uint64_t fresh_ms = cache_entry_predates_boot(entry) ? 0 : lifetime_ms;

    return lifetime_ms > 0 &&
           now_ms() - entry->stored_ms < fresh_ms + resolver_settings(resolver)->serve_stale_ms;
}

/* xorshift32: the order has to vary, not to be secret. */
static size_t pick_below(struct resolver *resolver, size_t limit)
{
    uint32_t x = resolver->shuffle_state;

    x ^= x << 13;
    x ^= x >> 17;
    x ^= x << 5;
    resolver->shuffle_state = x;
    return x % limit;
}

/* A gateway sorts its answers, so this is what spreads clients over a service's addresses. */
static void shuffle_addresses(struct resolver *resolver, uint8_t *msg, size_t len)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;
    uint8_t *seen[SHUFFLED_MAX];
    size_t count = 0;

    doc_dns_parse_begin(&parser, msg, len);
    if (parser.count[DOC_DNS_ANSWER] < 2 ||
        (parser.qtype != DOC_DNS_A && parser.qtype != DOC_DNS_AAAA))
        return;

    size_t address_len = parser.qtype == DOC_DNS_A ? 4 : 16;

    while (count < SHUFFLED_MAX && doc_dns_parse_next(&parser, &record)) {
        if (record.type != parser.qtype || record.rdata_len != address_len)
            continue;
        seen[count++] = msg + record.rdata_pos;

        uint8_t *other = seen[pick_below(resolver, count)];
        uint8_t address[16];

        memcpy(address, other, address_len);
        memmove(other, msg + record.rdata_pos, address_len);
        memcpy(msg + record.rdata_pos, address, address_len);
    }
}

static void prepare(struct resolver *resolver, const struct query *query, uint8_t *msg, size_t len,
                    enum answer_source source, uint32_t age_s)
{
    struct ttl_range range = ttl_range_of(resolver, msg, len, query->for_device);

    if (source == SOURCE_LOCAL || source == SOURCE_HOSTS)
        return;
    if (source == SOURCE_STALE)
        doc_dns_ttl_clamp(msg, len, STALE_TTL_S, STALE_TTL_S);
    else if (range.min_s > 0 || range.max_s < DOC_DNS_TTL_MAX)
        doc_dns_ttl_clamp(msg, len, range.min_s, range.max_s);
    if (age_s > 0)
        doc_dns_ttl_subtract(msg, len, age_s);
    if (!query->for_device)
        shuffle_addresses(resolver, msg, len);
}

/*
 * NXDOMAIN says that a name has no records at all (RFC 8020), so it must not be passed on for one
 * that has an address here. A client that set DO gets the denial that the proofs are for.
 */
static void spare_local_name(struct resolver *resolver, const struct query *query, uint8_t *msg)
{
    unsigned flags = doc_load_u16(msg + 2);

    if ((flags & DOC_DNS_RCODE_MASK) == DOC_DNS_NXDOMAIN && !has_answers(msg) &&
        !query->dnssec_ok && query->question.type != DOC_DNS_A &&
        query->question.type != DOC_DNS_AAAA &&
        local_names_has(resolver->local, msg + DOC_DNS_HEADER_LEN, query->for_device))
        doc_store_u16(msg + 2, (uint16_t)(flags & ~(unsigned)(DOC_DNS_RCODE_MASK | DOC_DNS_AD)));
}

static void count_answer(const struct answer *answer)
{
    const struct provenance *from = &answer->from;
    unsigned rcode = doc_load_u16(answer->message + 2) & DOC_DNS_RCODE_MASK;

    _Static_assert(FAILURE_NO_UPSTREAM == 1, "the first code has the first counter");
    if (from->failure != FAILURE_NONE)
        counter_add(COUNT_FAILED_NO_UPSTREAM + from->failure - 1, 1);
    else if (rcode != DOC_DNS_NOERROR && rcode != DOC_DNS_NXDOMAIN)
        counter_add(COUNT_FAILED_SERVER, 1);

    if (from->failure == FAILURE_OVERLOAD)
        counter_add(COUNT_DROPPED_LOOKUPS, 1);
    if (from->failure != FAILURE_NONE && from->failure != FAILURE_BLOCKED)
        counter_add(COUNT_FAILED, 1);
    else if (from->source == SOURCE_LOCAL || from->source == SOURCE_HOSTS)
        counter_add(COUNT_LOCAL_ANSWERS, 1);
    else if (from->source == SOURCE_STALE)
        counter_add(COUNT_STALE_ANSWERS, 1);
}

static void log_answer(const struct query *query, const struct answer *answer)
{
    static const char *const sources[] = {
        [SOURCE_LOCAL] = "local", [SOURCE_HOSTS] = "from the hosts file", [SOURCE_CACHE] = "cached",
        [SOURCE_STALE] = "stale", [SOURCE_UPSTREAM] = "from an upstream",
    };
    const struct provenance *from = &answer->from;
    char name[DOC_DNS_NAME_TEXT_MAX], type[MNEMONIC_MAX], rcode[MNEMONIC_MAX];

    doc_dns_name_to_text(name, query->question.name);
    log_line(LOG_DEBUG, "%s %s%s%s: %s, %s", name, type_to_text(query->question.type, type),
             query->device ? " for " : "", query->device ? query->device : "",
             rcode_to_text(doc_load_u16(answer->message + 2) & DOC_DNS_RCODE_MASK, rcode),
             from->failure != FAILURE_NONE && from->reason ? from->reason : sources[from->source]);
}

static struct answer out_of_memory(const struct query *query)
{
    struct provenance from = { SOURCE_LOCAL, .failure = FAILURE_OVERLOAD,
                               .reason = "out of memory" };
    struct cache_key key;

    cache_key_init(&key, &query->question, false, false);
    return empty_answer(&key, DOC_DNS_SERVFAIL, from);
}

/* The copy also keeps the message safe from whatever the callback goes on to ask. */
void respond(struct resolver *resolver, const struct query *query, struct answer answer,
             uint32_t age_s)
{
    policy_check_aliases(query, &answer);

    uint8_t on_stack[STACK_COPY_MAX];
    uint8_t *on_heap = answer.len > sizeof on_stack ? malloc(answer.len) : NULL;
    uint8_t *copy = on_heap ? on_heap : on_stack;
    const struct resolver_subscriber *subscriber;

    if (answer.len > sizeof on_stack && !on_heap)
        answer = out_of_memory(query);
    memcpy(copy, answer.message, answer.len);
    prepare(resolver, query, copy, answer.len, answer.from.source, age_s);
    spare_local_name(resolver, query, copy);
    answer.message = copy;

    count_answer(&answer);
    durations_add(query->waiting_since_us ? now_us() - query->waiting_since_us : 0);
    if (log_get_level() >= LOG_DEBUG)
        log_answer(query, &answer);
    LIST_FOREACH(subscriber, &resolver->subscribers, link)
        if (subscriber->on_answer)
            subscriber->on_answer(subscriber->user, query, &answer);
    query->on_answer(query->user, &answer);
    free(on_heap);
}

static struct answer cached_answer(const struct resolver *resolver, const struct cache_entry *entry,
                                   enum answer_source source)
{
    struct provenance from = provenance_of(&resolver->routes->servers[entry->item.origin], source);

    from.ede.code = entry->item.ede_code;
    return (struct answer){ entry->item.message, entry->item.len, from };
}

bool respond_if_fresh(struct resolver *resolver, const struct query *query,
                      const struct cache_entry *entry)
{
    if (!entry)
        return false;

    uint32_t age_s = cache_entry_age_s(entry, now_ms());

    if (age_s >= freshness_s(resolver, entry, query->for_device))
        return false;
    counter_add(COUNT_CACHE_HITS, 1);
    respond(resolver, query, cached_answer(resolver, entry, SOURCE_CACHE), age_s);
    return true;
}

void respond_stale_or(struct resolver *resolver, const struct query *query,
                      const struct cache_key *key, enum doc_dns_rcode rcode, struct provenance from)
{
    const struct cache_entry *entry = cache_find(&resolver->cache, key);

    if (!may_serve_stale(resolver, entry, query->for_device)) {
        respond(resolver, query, empty_answer(key, rcode, from), 0);
    } else if (!respond_if_fresh(resolver, query, entry)) {
        struct answer stale = cached_answer(resolver, entry, SOURCE_STALE);

        stale.from.ede = provenance_ede(&from); /* its text says why */
        stale.from.ede.code = EDE_STALE_ANSWER;
        respond(resolver, query, stale, 0);
    }
}
