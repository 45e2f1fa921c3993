#include "daemon/gateway/question.h"

#include "daemon/format/dns_cbor.h"
#include "src/coap/message.h"
#include "src/dns/ttl.h"

enum { SORTED_SET_MAX = 1024, DECODED_QUERY_MAX = 2048 };

bool question_read(struct question *question, const uint8_t *body, size_t len, uint16_t format,
                   uint16_t answer_format, struct error *error)
{
    uint8_t classic[DECODED_QUERY_MAX];
    struct doc_writer w = { .buf = classic, .cap = sizeof classic };

    question->answer_format = answer_format;
    question->include_question = false;
    if (len == 0)
        return fail(error, "No DNS query");
    if (format == DOC_FORMAT_DNS_CBOR) {
        if (!dns_cbor_decode_query(body, len, &question->include_question, &w, error))
            return false;
        body = classic;
        len = w.len;
    }
    if (!client_query_parse(&question->dns, body, len))
        return fail(error, "Not a DNS query");
    question->dns.is_device = true;
    return true;
}

struct query question_to_query(const struct question *question, uint64_t client)
{
    struct query query = client_query_to_query(&question->dns);

    query.client = client;
    return query;
}

/* scratch and out each hold DOC_DNS_MESSAGE_MAX bytes. */
static size_t write_classic(const struct question *question, const struct answer *answer,
                            uint8_t *scratch, uint8_t *out)
{
    static struct doc_dns_record set[SORTED_SET_MAX];

    if (!answer)
        return client_query_reply(&question->dns, NULL, out, DOC_DNS_MESSAGE_MAX);

    size_t len = doc_representation_sort(answer->message, answer->len, set, COUNT_OF(set), scratch,
                                         DOC_DNS_MESSAGE_MAX);
    struct answer sorted = { scratch, len, answer->from };

    return client_query_reply(&question->dns, len > 0 ? &sorted : answer, out, DOC_DNS_MESSAGE_MAX);
}

struct doc_representation question_represent(const struct question *question,
                                             const struct answer *answer, enum ttl_mode ttl_mode)
{
    static uint8_t classic[DOC_DNS_MESSAGE_MAX];
    static uint8_t scratch[DOC_DNS_MESSAGE_MAX];
    struct doc_representation r = { .body = classic, .format = DOC_FORMAT_DNS };

    r.len = write_classic(question, answer, scratch, classic);
    r.max_age = ttl_mode == TTL_SUBTRACT ? doc_representation_take_max_age(classic, r.len)
                                         : doc_dns_ttl_min(classic, r.len);

    /* It has room only for something no larger. CBOR has no ID, and the client must get its own. */
    struct doc_writer cbor = { .buf = scratch, .cap = r.len };

    if (answer && question->answer_format == DOC_FORMAT_DNS_CBOR && question->dns.id == 0 &&
        dns_cbor_encode_response(classic, r.len, &question->dns.question,
                                 question->include_question, &cbor)) {
        r.body = scratch;
        r.len = cbor.len;
        r.format = DOC_FORMAT_DNS_CBOR;
    }
    doc_representation_tag(&r);
    return r;
}
