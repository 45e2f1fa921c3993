#include "daemon/upstream/doc/answer.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/format/dns_cbor.h"
#include "daemon/format/trim.h"
#include "daemon/upstream/doc/doc.h"
#include "src/dns/ttl.h"

/* What is kept as the ETag: the Max-Age that was added, then the option. */
enum { MAX_AGE_LEN = 4 };

void held_answer_set(struct held_answer *held, const uint8_t *message, size_t len,
                     const struct etag *etag)
{
    struct doc_reader r = { .buf = etag->bytes, .len = etag->len };

    held_answer_fini(held);
    if (!message || etag->len <= MAX_AGE_LEN || etag->len > MAX_AGE_LEN + DOC_COAP_ETAG_MAX)
        return;
    held->message = malloc(len);
    if (!held->message)
        return;
    memcpy(held->message, message, len);
    held->len = len;
    held->max_age = doc_reader_u32(&r);
    held->etag.len = (uint8_t)(r.len - r.pos);
    memcpy(held->etag.bytes, r.buf + r.pos, held->etag.len);
}

void held_answer_fini(struct held_answer *held)
{
    free(held->message);
    *held = (struct held_answer){ 0 };
}

static struct etag make_etag(const struct doc_etag *etag, uint32_t max_age)
{
    struct etag kept = { 0 };

    if (etag->len > 0) {
        doc_store_u32(kept.bytes, max_age);
        memcpy(kept.bytes + MAX_AGE_LEN, etag->bytes, etag->len);
        kept.len = (uint8_t)(MAX_AGE_LEN + etag->len);
    }
    return kept;
}

/* Proofs have no place in a brief message, nor has the SOA that shows a name's zone. */
static bool may_be_brief(const uint8_t *query, size_t len, struct qtypes *types)
{
    struct doc_dns_record opt;

    mqtype_read_option(query, len, MQTYPE_QUERY, types);
    return types->items[0] != DOC_DNS_SOA &&
           !(doc_dns_find_opt(query, len, &opt) && (opt.ttl & DOC_DNS_EDNS_DO));
}

bool doc_query_to_cbor(const uint8_t *query, size_t len, struct doc_writer *out)
{
    struct qtypes types;

    return may_be_brief(query, len, &types) ? dns_cbor_encode_brief_query(query, len, &types, out)
                                            : dns_cbor_encode_query(query, len, out);
}

/* The query of an exchange, in the classic format. */
struct asked {
    const uint8_t *query;
    size_t len;
    struct qtypes types;
    bool is_brief;
};

static bool decode(const struct doc_exchange *x, const struct asked *asked, struct doc_writer *out,
                   struct error *error)
{
    struct qtypes questions = asked->types;
    struct doc_dns_question question;

    if (x->body_len == 0)
        return fail(error, "the server's answer is empty");
    if (x->body_format == DOC_FORMAT_DNS) {
        doc_writer_bytes(out, x->body, x->body_len);
        return true;
    }
    if (x->body_format != DOC_FORMAT_DNS_CBOR && x->body_format != DOC_FORMAT_DNS_CBOR_PACKED)
        return fail(error, "the server answered in Content-Format %u, which is not DNS",
                    x->body_format);
    doc_dns_get_question(asked->query, asked->len, &question);
    if (!asked->is_brief)
        questions.count = 1;
    return dns_cbor_decode_response(x->body, x->body_len,
                                    x->body_format == DOC_FORMAT_DNS_CBOR_PACKED, &question,
                                    &questions, out, error) ||
           fail_within(error, "the server's answer is malformed");
}

/* Leaves one question, and says which types are answered. */
static void to_one_question(struct doc_writer *message, struct qtypes *answered)
{
    static uint8_t scratch[DOC_DNS_MESSAGE_MAX];

    if (!mqtype_read_questions(message->buf, message->len, answered)) {
        answered->count = 1;
        return;
    }
    message->len =
        mqtype_set_questions(message->buf, message->len,
                             &(struct qtypes){ { answered->items[0] }, 1 }, scratch, message->cap);
    memcpy(message->buf, scratch, message->len);
}

/* Gives the answer to a brief query the form that the classic query would have got. */
static void expand_brief(const struct doc_exchange *x, const struct asked *asked, uint32_t ttl_s,
                         struct doc_writer *message)
{
    struct doc_dns_parser parser;
    struct qtypes answered;

    if (doc_dns_validate(message->buf, message->len) != DOC_OK)
        return;
    to_one_question(message, &answered);
    if (!doc_dns_parse_begin(&parser, message->buf, message->len) ||
        parser.count[DOC_DNS_QUESTION] != 1)
        return;
    /* The resolver drops it from an answer that is no denial. */
    if (x->body_format != DOC_FORMAT_DNS && (parser.flags & DOC_DNS_RA) &&
        parser.count[DOC_DNS_AUTHORITY] == 0 && parser.count[DOC_DNS_ADDITIONAL] == 0)
        message->len = trim_restore_soa(message->buf, message->len, message->cap, ttl_s);
    if (asked->types.count > 1)
        message->len =
            mqtype_add_option(message->buf, message->len, message->cap, MQTYPE_RESPONSE, &answered);
}

/*
 * Checks the answer and adds Max-Age. That to a pair may have either question, or none if the
 * server takes two questions for a FORMERR.
 */
static enum doc_status accept_answer(const struct asked *asked, uint32_t max_age,
                                     struct doc_writer *message)
{
    uint8_t query[DOC_DNS_HEADER_LEN + DOC_DNS_NAME_MAX + 4];
    struct doc_dns_question question;
    struct doc_dns_builder builder;
    struct doc_dns_parser parser;
    bool is_valid = doc_dns_parse_begin(&parser, message->buf, message->len);

    doc_dns_get_question(asked->query, asked->len, &question);
    if (is_valid && asked->types.count > 1 &&
        (parser.flags & DOC_DNS_RCODE_MASK) == DOC_DNS_FORMERR) {
        doc_dns_build_begin(&builder, message->buf, message->cap, 0, parser.flags);
        doc_dns_build_question(&builder, &question);
        message->len = builder.writer.len;
    } else if (asked->is_brief && qtypes_have(&asked->types, parser.qtype)) {
        question.type = parser.qtype;
    }
    doc_dns_build_begin(&builder, query, sizeof query, 0, 0);
    doc_dns_build_question(&builder, &question);
    return doc_exchange_accept_answer(message->buf, message->len, query, builder.writer.len,
                                      max_age);
}

/* The paper's baseline: TTLs come whole, and Max-Age shows how much of the least one is left. */
static void age_like_doh(uint8_t *message, size_t len, uint32_t max_age)
{
    uint32_t least = doc_dns_ttl_min(message, len);

    if (least > max_age)
        doc_dns_ttl_subtract(message, len, least - max_age);
}

bool doc_answer_read(const struct doc_exchange *x, const uint8_t *query, size_t query_len,
                     const struct held_answer *held, enum ttl_mode mode,
                     struct upstream_reply *reply, struct error *error)
{
    static uint8_t message[DOC_DNS_MESSAGE_MAX];
    struct doc_writer out = { .buf = message, .cap = sizeof message };
    struct asked asked = { query, query_len, .is_brief = false };
    uint32_t max_age = x->max_age;

    asked.is_brief = may_be_brief(query, query_len, &asked.types) &&
                     x->request_format == DOC_FORMAT_DNS_CBOR &&
                     x->endpoint->method != DOC_COAP_GET;
    if (x->code == DOC_COAP_VALID) {
        doc_writer_bytes(&out, held->message, held->len);
        doc_dns_ttl_subtract(message, out.len, held->max_age);
    } else if (!decode(x, &asked, &out, error)) {
        return false;
    } else {
        if (asked.is_brief)
            expand_brief(x, &asked, mode == TTL_DOH_LIKE ? max_age : 0, &out);
        if (mode == TTL_DOH_LIKE) {
            age_like_doh(message, out.len, max_age);
            max_age = 0;
        }
    }
    enum doc_status status = accept_answer(&asked, max_age, &out);

    if (status != DOC_OK) {
        doc_explain(status, x->code, error);
        return false;
    }
    *reply = (struct upstream_reply){ .message = message,
                                      .len = out.len,
                                      .etag = make_etag(&x->etag, x->max_age),
                                      .revalidated = x->code == DOC_COAP_VALID };
    return true;
}
