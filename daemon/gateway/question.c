#include "daemon/gateway/question.h"

#include "daemon/format/dns_cbor.h"
#include "src/coap/message.h"
#include "src/dns/ttl.h"

enum {
    SORTED_SET_MAX = 1024,
    DECODED_QUERY_MAX = 2048,
    REPLY_RESERVE = 1024, /* for an OPT record and a second question */
};

/* RFC 9619 allows one question. RIOT and brief dns+cbor send two, for both families. */
static bool read_classic(struct question *question, const uint8_t *msg, size_t len)
{
    uint8_t first[DECODED_QUERY_MAX];
    struct qtypes both;
    size_t first_len = 0;

    if (mqtype_read_questions(msg, len, &both) && doc_dns_validate(msg, len) == DOC_OK)
        first_len = mqtype_set_questions(msg, len, &(struct qtypes){ { both.items[0] }, 1 }, first,
                                         sizeof first);
    if (!client_query_parse(&question->dns, first_len ? first : msg, first_len ? first_len : len))
        return false;
    question->dns.is_device = true;
    question->types = first_len ? (struct client_types){ TYPES_AS_QUESTIONS, both }
                                : client_types_read(&question->dns, msg, len);
    return true;
}

bool question_read(struct question *question, const uint8_t *body, size_t len, uint16_t format,
                   uint16_t answer_format, struct error *error)
{
    uint8_t classic[DECODED_QUERY_MAX];
    struct doc_writer w = { .buf = classic, .cap = sizeof classic };
    bool is_cbor = format == DOC_FORMAT_DNS_CBOR;

    question->answer_format = answer_format;
    question->include_question = false;
    if (len == 0)
        return fail(error, "No DNS query");
    if (is_cbor && !dns_cbor_decode_query(body, len, &question->include_question, &w, error))
        return false;
    if (!read_classic(question, is_cbor ? classic : body, is_cbor ? w.len : len))
        return fail(error, "Not a DNS query");
    question->takes_brief = question->types.form == TYPES_AS_QUESTIONS ||
                            (is_cbor && dns_cbor_starts_with_false(body, len));
    return true;
}

struct query question_to_query(const struct question *question, uint64_t client)
{
    struct query query = client_query_to_query(&question->dns);

    query.client = client;
    return query;
}

void question_ask(const struct question *question, const struct gateway *gateway,
                  const struct client *client, const struct query *query,
                  struct client_lookup *lookup)
{
    lookup->trim = client_trim(gateway->listener.config, client->group ? NULL : client->account,
                               &client->peer.udp.remote);
    lookup->trim.short_soa = true;
    lookup->room = DOC_DNS_MESSAGE_MAX - REPLY_RESERVE;
    client_lookup_start(lookup, gateway->resolver, query, &question->types);
}

static bool is_one_record(const uint8_t *msg)
{
    const uint8_t *counts = msg + 6; /* of the three sections of records */

    return doc_load_u16(counts) + doc_load_u16(counts + 2) + doc_load_u16(counts + 4) == 1;
}

/* scratch and out each hold DOC_DNS_MESSAGE_MAX bytes. */
static size_t write_classic(const struct question *question, const struct answer *answer,
                            uint8_t *scratch, uint8_t *out)
{
    static struct doc_dns_record set[SORTED_SET_MAX];

    if (!answer)
        return client_query_reply(&question->dns, NULL, out, DOC_DNS_MESSAGE_MAX);

    /* Most answers have one address, and sorting would be a tenth of the work. */
    if (is_one_record(answer->message))
        return client_query_reply(&question->dns, answer, out, DOC_DNS_MESSAGE_MAX);

    size_t len = doc_representation_sort(answer->message, answer->len, set, COUNT_OF(set), scratch,
                                         DOC_DNS_MESSAGE_MAX);
    struct answer sorted = { scratch, len, answer->from };

    return client_query_reply(&question->dns, len > 0 ? &sorted : answer, out, DOC_DNS_MESSAGE_MAX);
}

/* CBOR has no ID, and the client must get its own. */
static bool wants_cbor(const struct question *question)
{
    return question->answer_format == DOC_FORMAT_DNS_CBOR && question->dns.id == 0;
}

static bool has_records_of(struct doc_dns_parser parser, uint16_t type)
{
    struct doc_dns_record record;

    while (doc_dns_parse_next(&parser, &record))
        if (record.section == DOC_DNS_ANSWER && (record.type == type || type == DOC_DNS_ANY))
            return true;
    return false;
}

/* Whether a brief message says all that this one does, given Max-Age as the TTL of its denials. */
static bool can_be_brief(const uint8_t *msg, size_t len, const struct qtypes *answered)
{
    struct doc_dns_parser parser;
    bool has_denial = false;

    doc_dns_parse_begin(&parser, msg, len);
    for (size_t i = 0; i < answered->count; i++)
        has_denial = has_denial || !has_records_of(parser, answered->items[i]);
    /* A denial without an SOA must not be cached, but the records beside it may be. */
    return parser.count[DOC_DNS_ADDITIONAL] == 0 &&
           (!has_denial || parser.count[DOC_DNS_AUTHORITY] > 0 ||
            parser.count[DOC_DNS_ANSWER] == 0);
}

static bool write_cbor(const struct question *question, const struct qtypes *answered,
                       const struct doc_representation *classic, struct doc_writer *out)
{
    static const struct qtypes none = { .count = 0 };
    bool lists_types = question->include_question || answered->count < question->types.asked.count;

    if (question->takes_brief && can_be_brief(classic->body, classic->len, answered))
        return dns_cbor_encode_brief_response(classic->body, classic->len,
                                              lists_types ? answered : &none, out);
    /* Its client would take a CNAME chain alone for a denial that may be cached. */
    if (question->takes_brief && !question->dns.has_edns)
        return false;
    return question->types.form != TYPES_AS_QUESTIONS &&
           dns_cbor_encode_response(classic->body, classic->len, &question->dns.question,
                                    question->include_question, out);
}

struct doc_representation question_represent(const struct question *question,
                                             const struct answer *answer,
                                             const struct client_lookup *lookup,
                                             enum ttl_mode ttl_mode, enum ttl_form ttl_form)
{
    static uint8_t classic[DOC_DNS_MESSAGE_MAX];
    static uint8_t scratch[DOC_DNS_MESSAGE_MAX];
    struct doc_representation r = { .body = classic, .format = DOC_FORMAT_DNS };
    const struct qtypes *answered = &lookup->answered;

    r.len = write_classic(question, answer, scratch, classic);
    r.len = client_types_confirm(&question->types, answered, classic, r.len, sizeof classic);
    r.max_age = ttl_mode == TTL_SUBTRACT ? doc_representation_take_max_age(classic, r.len)
                                         : doc_dns_ttl_min(classic, r.len);
    if (ttl_mode == TTL_SUBTRACT && ttl_form == TTLS_LEVEL)
        doc_dns_ttl_clamp(classic, r.len, 0, 0);

    /* It has room only for something no larger. */
    struct doc_writer cbor = { .buf = scratch, .cap = r.len };

    if (answer && wants_cbor(question) && write_cbor(question, answered, &r, &cbor)) {
        r.body = scratch;
        r.len = cbor.len;
        r.format = DOC_FORMAT_DNS_CBOR;
    } else if (question->types.form == TYPES_AS_QUESTIONS && answered->count > 1) {
        r.body = scratch;
        r.len = mqtype_set_questions(classic, r.len, answered, scratch, sizeof scratch);
    }
    doc_representation_tag(&r);
    return r;
}
