#include "daemon/resolve/dns64.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/nat64.h"
#include "daemon/config/names.h"
#include "src/dns/builder.h"

enum { TTL_WITHOUT_SOA_S = 600 }; /* RFC 6147 section 5.1.7 */

/* One client's question, which takes one or two lookups. The client's handle is theirs in turn. */
struct synthesis {
    struct resolver *resolver;
    ask_fn *ask;
    struct query query;
    struct lookup **handle;
    struct network prefix;
    uint32_t ttl_max_s;
    uint8_t target[DOC_DNS_NAME_MAX]; /* for PTR: the name under in-addr.arpa */
};

static void on_trace(void *user, const struct trace *datagram)
{
    const struct synthesis *synthesis = user;

    synthesis->query.on_trace(synthesis->query.user, datagram);
}

static struct query step(struct synthesis *synthesis,
                         void (*on_answer)(void *user, const struct answer *answer))
{
    struct query query = synthesis->query;

    query.on_answer = on_answer;
    query.on_trace = query.on_trace ? on_trace : NULL;
    query.on_cancel = free;
    query.user = synthesis;
    return query;
}

static void finish(struct synthesis *synthesis, const struct answer *answer)
{
    struct query query = synthesis->query;

    free(synthesis);
    query.on_answer(query.user, answer);
}

/* ::ffff:0:0/96 is of no use to an IPv6-only host: RFC 6147 section 5.1.4. */
static bool is_excluded(const uint8_t *msg, const struct doc_dns_record *record)
{
    static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };

    return record->type == DOC_DNS_AAAA && record->rdata_len == 16 &&
           memcmp(msg + record->rdata_pos, mapped, sizeof mapped) == 0;
}

static void add_translated(const struct synthesis *synthesis, struct doc_dns_builder *builder,
                           const struct answer *answer, const struct doc_dns_record *record)
{
    uint8_t name[DOC_DNS_NAME_MAX], address[16];
    struct doc_dns_new_record aaaa = {
        name, DOC_DNS_AAAA, DOC_DNS_CLASS_IN, MIN(record->ttl, synthesis->ttl_max_s), address, 16
    };

    if (record->rdata_len == 4 &&
        doc_dns_get_name(answer->message, answer->len, record->name_pos, name) > 0 &&
        nat64_embed(&synthesis->prefix, answer->message + record->rdata_pos, address))
        doc_dns_build_record(builder, record->section, &aaaa);
}

/* Signatures and proofs are left out, with AD: they do not hold for what is made here. */
static void rewrite(const struct synthesis *synthesis, const struct answer *answer,
                    struct doc_dns_builder *builder, uint8_t *buffer, size_t cap)
{
    struct doc_dns_question question = synthesis->query.question;
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    doc_dns_name_lower(question.name);
    doc_dns_parse_begin(&parser, answer->message, answer->len);
    doc_dns_build_begin(builder, buffer, cap, 0, (uint16_t)(parser.flags & ~DOC_DNS_AD));
    doc_dns_build_question(builder, &question);
    for (bool is_first = true; doc_dns_parse_next(&parser, &record); is_first = false) {
        if (is_first && question.type == DOC_DNS_PTR && record.section == DOC_DNS_ANSWER)
            doc_dns_build_record(builder, DOC_DNS_ANSWER,
                                 &(struct doc_dns_new_record){
                                     question.name, DOC_DNS_CNAME, DOC_DNS_CLASS_IN, record.ttl,
                                     synthesis->target, doc_dns_name_len(synthesis->target) });
        if (record.type == DOC_DNS_A)
            add_translated(synthesis, builder, answer, &record);
        else if (record.type != DOC_DNS_RRSIG && record.type != DOC_DNS_NSEC &&
                 record.type != DOC_DNS_NSEC3 && !is_excluded(answer->message, &record))
            doc_dns_build_copy(builder, answer->message, &record);
    }
}

static void finish_rewritten(void *user, const struct answer *answer)
{
    uint8_t header_and_question[DOC_DNS_HEADER_LEN + sizeof(struct doc_dns_question)];
    /* An AAAA record is less than twice as long as an A record. */
    size_t cap = MIN(2 * (answer->len + sizeof header_and_question), DOC_DNS_MESSAGE_MAX);
    uint8_t *buffer = malloc(cap);
    struct answer out = *answer;
    struct doc_dns_builder builder;

    if (buffer) {
        rewrite(user, answer, &builder, buffer, cap);
    } else {
        struct doc_dns_question question = ((struct synthesis *)user)->query.question;

        doc_dns_name_lower(question.name);
        doc_dns_build_begin(&builder, header_and_question, sizeof header_and_question, 0,
                            DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA | DOC_DNS_SERVFAIL);
        doc_dns_build_question(&builder, &question);
        out.from = (struct provenance){ SOURCE_LOCAL, .failure = FAILURE_OVERLOAD,
                                        .reason = "out of memory" };
    }
    out.message = builder.writer.buf;
    out.len = builder.writer.len;
    finish(user, &out);
    free(buffer);
}

static void ask_for_ipv4(struct synthesis *synthesis, const struct answer *failed)
{
    struct query query = step(synthesis, finish_rewritten);
    struct lookup *too_late;

    query.question.type = DOC_DNS_A;
    query.for_dns64 = true;
    if (failed->from.failure == FAILURE_NONE || failed->from.failure == FAILURE_SERVER) {
        synthesis->ask(synthesis->resolver, &query, synthesis->handle);
        return;
    }
    /* Timeout= may be used up, so only an answer that is at hand will do. */
    query.on_cancel = NULL;
    synthesis->ask(synthesis->resolver, &query, &too_late);
    if (too_late) {
        lookup_cancel(&too_late);
        finish(synthesis, failed);
    }
}

/* Any error but NXDOMAIN counts as "no such records": RFC 6147 sections 5.1.2 and 5.1.3. */
static void on_ipv6_answer(void *user, const struct answer *answer)
{
    struct synthesis *synthesis = user;
    struct doc_dns_parser parser;
    struct doc_dns_record record;
    bool has_usable = false, has_excluded = false;

    doc_dns_parse_begin(&parser, answer->message, answer->len);
    while (doc_dns_parse_next(&parser, &record)) {
        if (is_excluded(answer->message, &record))
            has_excluded = true;
        else if (record.type == DOC_DNS_AAAA)
            has_usable = true;
        else if (record.type == DOC_DNS_SOA)
            synthesis->ttl_max_s = record.ttl;
    }
    bool is_local = answer->from.source == SOURCE_LOCAL || answer->from.source == SOURCE_HOSTS;

    if ((is_local && answer->from.failure == FAILURE_NONE) || (has_usable && !has_excluded) ||
        (parser.flags & DOC_DNS_RCODE_MASK) == DOC_DNS_NXDOMAIN)
        finish(synthesis, answer);
    else if (has_usable)
        finish_rewritten(synthesis, answer);
    else
        ask_for_ipv4(synthesis, answer);
}

/* A LAN's or a VPN's own hosts are not behind the translator. */
static bool is_of_link(const struct config *config, const uint8_t *name)
{
    for (size_t i = 0; i < config->upstream_count; i++)
        if (config->upstreams[i].link[0] && names_cover(&config->upstreams[i].domains, name))
            return !doc_dns_name_equal(name, NAT64_DISCOVERY_NAME);
    return false;
}

static bool concerns_dns64(const struct config *config, const struct query *query,
                           uint8_t target[DOC_DNS_NAME_MAX])
{
    const struct resolver_config *settings = &config->resolver;
    const struct doc_dns_question *question = &query->question;
    uint8_t ipv6[16], ipv4[4];

    /* A client that validates has to synthesize for itself: RFC 6147 section 5.5. */
    if (settings->dns64_prefix.prefix_len == 0 || question->rclass != DOC_DNS_CLASS_IN ||
        query->for_dns64 || (query->dnssec_ok && query->checking_disabled) ||
        (query->for_device && settings->dns64_auto))
        return false;
    if (question->type == DOC_DNS_AAAA)
        return !is_of_link(config, question->name);
    return question->type == DOC_DNS_PTR && doc_dns_name_to_address(ipv6, question->name) == 16 &&
           nat64_extract(&settings->dns64_prefix, ipv6, ipv4) &&
           doc_dns_name_from_address(target, ipv4, sizeof ipv4) > 0;
}

bool dns64_ask(struct resolver *resolver, const struct config *config, const struct query *query,
               struct lookup **handle, ask_fn *ask)
{
    uint8_t target[DOC_DNS_NAME_MAX];

    if (!concerns_dns64(config, query, target)) {
        ask(resolver, query, handle);
        return true;
    }
    struct synthesis *synthesis = malloc(sizeof *synthesis);

    if (!synthesis)
        return false;
    *synthesis = (struct synthesis){
        resolver, ask, *query, handle, config->resolver.dns64_prefix, .ttl_max_s = TTL_WITHOUT_SOA_S
    };

    bool is_reverse = query->question.type == DOC_DNS_PTR;
    struct query first = step(synthesis, is_reverse ? finish_rewritten : on_ipv6_answer);

    if (is_reverse) {
        memcpy(synthesis->target, target, doc_dns_name_len(target));
        memcpy(first.question.name, target, doc_dns_name_len(target));
    }
    /* NOLINTBEGIN(*Malloc): the query's callbacks free it */
    ask(resolver, &first, handle);
    return true;
    /* NOLINTEND(*Malloc) */
}
