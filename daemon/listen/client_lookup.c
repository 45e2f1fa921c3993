#include "daemon/listen/client_lookup.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/format/dns_chain.h"
#include "daemon/format/edns.h"
#include "src/hash/siphash.h"

_Static_assert((int)CONFIG_ADDRESSES_MAX <= (int)TRIM_ADDRESSES_MAX, "any setting must work");

/* The lookup of one type. */
struct part {
    struct several *several;
    struct lookup *lookup;
    uint8_t *message; /* NULL until it is answered */
    size_t len;
    struct provenance from; /* without its strings */
};

struct several {
    struct client_lookup *owner;
    struct doc_dns_question question;
    struct client_types types;
    struct part parts[QTYPES_MAX];
    size_t open; /* parts that wait, and one more while they are being started */
    struct timer timer;
};

struct client_types client_types_read(struct client_query *client, const uint8_t *msg, size_t len)
{
    struct client_types types = { TYPES_ONE, { { client->question.type }, 1 } };

    if (!client->has_edns || client->refusal == DOC_DNS_BADVERS)
        return types;

    enum mqtype_list list = mqtype_read_option(msg, len, MQTYPE_QUERY, &types.asked);
    bool is_query = (client->flags & DOC_DNS_OPCODE_MASK) == 0;

    /* RFC 10029 section 3.3 */
    if (list == MQTYPE_LISTED && types.asked.count > 1 && is_query)
        types.form = TYPES_IN_OPTION;
    if ((list != MQTYPE_ABSENT && types.form == TYPES_ONE) ||
        edns_has_option(msg, len, MQTYPE_RESPONSE))
        client->refusal = DOC_DNS_FORMERR;
    return types;
}

size_t client_types_confirm(const struct client_types *types, const struct qtypes *answered,
                            uint8_t *reply, size_t len, size_t cap)
{
    if (types->form != TYPES_IN_OPTION)
        return len;
    return mqtype_add_option(reply, len, cap, MQTYPE_RESPONSE, answered);
}

/* The key is fixed, so that a device keeps its addresses across restarts and instances. */
static uint64_t seed_of(const struct account *account, const struct address *from)
{
    static const uint8_t key[DOC_SIPHASH_KEY_LEN] = { 0 };
    uint8_t address[ADDRESS_KEY_LEN];

    if (account)
        return doc_siphash(key, account->name, strlen(account->name));
    address_key(from, address);
    return doc_siphash(key, address, sizeof(struct in6_addr));
}

struct trim client_trim(const struct listen_config *config, const struct account *account,
                        const struct address *from)
{
    return (struct trim){ .flatten = config->flatten,
                          .max_addresses = config->max_addresses,
                          .seed = config->max_addresses > 0 ? seed_of(account, from) : 0 };
}

/* The message is valid until the next call. */
static struct answer trimmed(const struct trim *trim, struct answer answer)
{
    static uint8_t message[DOC_DNS_MESSAGE_MAX];

    if (!trim->flatten && !trim->short_soa && trim->max_addresses == 0)
        return answer;

    size_t len = trim_answer(trim, answer.message, answer.len, message, sizeof message);

    return len > 0 ? (struct answer){ message, len, answer.from } : answer;
}

static void on_single_answer(void *user, const struct answer *answer)
{
    struct client_lookup *lookup = user;
    struct answer result = trimmed(&lookup->trim, *answer);

    lookup->on_answer(lookup->user, &result);
}

static void ask_single(struct client_lookup *lookup, struct resolver *resolver, struct query query)
{
    lookup->answered = (struct qtypes){ { query.question.type }, 1 };
    query.on_answer = on_single_answer;
    query.user = lookup;
    resolver_ask(resolver, &query, &lookup->single);
}

static void several_free(struct several *several)
{
    for (size_t i = 0; i < several->types.asked.count; i++) {
        lookup_cancel(&several->parts[i].lookup);
        free(several->parts[i].message);
    }
    timer_fini(&several->timer);
    free(several);
}

static struct mqtype_part message_of(const struct part *part)
{
    return (struct mqtype_part){ part->message, part->len };
}

enum worth { WORTH_NOTHING, WORTH_ERROR, WORTH_DENIAL, WORTH_RECORDS };

static enum worth worth_of(const struct part *part)
{
    struct chain chain;

    if (!part->message)
        return WORTH_NOTHING;

    unsigned rcode = doc_load_u16(part->message + 2) & DOC_DNS_RCODE_MASK;

    if (rcode != DOC_DNS_NOERROR && rcode != DOC_DNS_NXDOMAIN)
        return WORTH_ERROR;
    return chain_follow(&chain, part->message, part->len) && chain.answered ? WORTH_RECORDS
                                                                            : WORTH_DENIAL;
}

/* The part that is sent in any case. Others go with it if they can. */
static const struct part *leading_part(const struct several *several)
{
    const struct part *first = &several->parts[0], *second = &several->parts[1];

    if (several->types.form == TYPES_AS_QUESTIONS && worth_of(second) > worth_of(first))
        return second;
    return first;
}

/* Returns the length, or 0 if the leading part goes alone. */
static size_t merge(const struct several *several, const struct part *lead, uint8_t *out,
                    struct qtypes *answered)
{
    struct mqtype_part chosen[QTYPES_MAX];
    size_t len = 0;

    answered->count = 0;
    for (size_t i = 0; i < several->types.asked.count; i++) {
        const struct part *part = &several->parts[i];

        if (part == lead || (lead->message && part->message &&
                             mqtype_can_merge(message_of(lead), message_of(part)))) {
            chosen[answered->count] = message_of(part);
            answered->items[answered->count++] = several->types.asked.items[i];
        }
    }
    while (answered->count > 1 &&
           (len = mqtype_merge(chosen, answered->count, out, several->owner->room)) == 0)
        answered->count--;
    if (len == 0)
        answered->items[0] = several->types.asked.items[lead - several->parts];
    return len;
}

static struct answer out_of_memory(const struct doc_dns_question *question, uint8_t *out)
{
    struct doc_dns_builder builder;

    doc_dns_build_begin(&builder, out, DOC_DNS_MESSAGE_MAX, 0,
                        DOC_DNS_QR | DOC_DNS_RD | DOC_DNS_RA | DOC_DNS_SERVFAIL);
    doc_dns_build_question(&builder, question);
    return (struct answer){ out, builder.writer.len, { .failure = FAILURE_OVERLOAD } };
}

static void finish(void *user)
{
    static uint8_t merged[DOC_DNS_MESSAGE_MAX];
    struct several *several = user;
    struct client_lookup *lookup = several->owner;
    const struct part *lead = leading_part(several);
    struct answer answer = { merged, merge(several, lead, merged, &lookup->answered), lead->from };

    if (!lead->message) {
        answer = out_of_memory(&several->question, merged);
    } else if (answer.len == 0) {
        memcpy(merged, lead->message, lead->len);
        answer.len = lead->len;
    }
    client_lookup_cancel(lookup);
    lookup->on_answer(lookup->user, &answer);
}

static void advance(struct several *several)
{
    /* A client that sends two questions may not ask again, so a denial waits for the other. */
    enum worth enough = several->types.form == TYPES_AS_QUESTIONS ? WORTH_RECORDS : WORTH_ERROR;

    if (--several->open == 0)
        finish(several);
    else if (!timer_is_set(&several->timer) && worth_of(leading_part(several)) >= enough)
        timer_after(&several->timer, OTHER_TYPES_WAIT_MS);
}

static void on_part_answer(void *user, const struct answer *answer)
{
    struct part *part = user;
    struct answer result = trimmed(&part->several->owner->trim, *answer);

    part->message = malloc(result.len);
    part->len = result.len;
    part->from = answer->from;
    part->from.upstream = part->from.protection = part->from.reason = NULL;
    if (part->message)
        memcpy(part->message, result.message, result.len);
    advance(part->several);
}

static void ask_several(struct several *several, struct resolver *resolver, struct query query)
{
    several->open = several->types.asked.count + 1;
    query.on_answer = on_part_answer;
    for (size_t i = 0; i < several->types.asked.count; i++) {
        struct part *part = &several->parts[i];

        part->several = several;
        query.question.type = several->types.asked.items[i];
        query.user = part;
        resolver_ask(resolver, &query, &part->lookup);
    }
    advance(several);
}

void client_lookup_start(struct client_lookup *lookup, struct resolver *resolver,
                         const struct query *query, const struct client_types *types)
{
    struct several *several = types->asked.count > 1 ? calloc(1, sizeof *several) : NULL;

    lookup->on_answer = query->on_answer;
    lookup->user = query->user;
    if (query->dnssec_ok)
        lookup->trim = (struct trim){ 0 };
    if (!several || !timer_init(&several->timer, finish, several)) {
        free(several);
        ask_single(lookup, resolver, *query);
        return;
    }
    several->owner = lookup;
    several->question = query->question;
    several->types = *types;
    lookup->several = several;
    ask_several(several, resolver, *query);
}

void client_lookup_cancel(struct client_lookup *lookup)
{
    lookup_cancel(&lookup->single);
    if (lookup->several)
        several_free(lookup->several);
    lookup->several = NULL;
}
