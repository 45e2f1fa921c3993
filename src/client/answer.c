/* What a response says about the question: its verdict, and the records past any CNAMEs. */
#include "src/client/answer.h"

#include "src/client/cbor_reader.h"
#include "src/client/features.h"
#include "src/coap/message.h"
#include "src/dns/rdata.h"
#include "src/dns/ttl.h"

enum { CNAMES_MAX = 16 };

/* A walk through the answer section. */
union walk {
    struct doc_dns_parser classic;
    struct doc_cbor_answers cbor;
};

struct answer {
    struct doc_subject question;
    struct doc_field target; /* the end of the CNAME chain */
    uint32_t max_age, chain_ttl;
    union walk walk;
    struct doc_entry entry;
    uint16_t type; /* of the records to hand out */
    bool is_cbor;
    bool has_entry; /* it answers the question, and was not handed out yet */
};

_Static_assert(sizeof(struct answer) <= sizeof(struct doc_answer), "doc_answer is too small");

static size_t next_label(struct doc_field *name, const uint8_t **label)
{
    if (DOC_WITH_CBOR && name->is_cbor)
        return doc_cbor_next_label(&name->at, label);
    const uint8_t *length = doc_dns_name_next_label(name->at.buf, &name->at.pos);
    *label = length + 1;
    return *length;
}

static bool same_letter(unsigned a, unsigned b)
{
    return a == b || ((a ^ b) == 'a' - 'A' && (a | b) >= 'a' && (a | b) <= 'z');
}

/* A query in dns+cbor may get a classic response, so the formats of the two names can differ. */
static bool same_name(const struct doc_field *first, const struct doc_field *second)
{
    if (!DOC_WITH_CBOR)
        return doc_dns_name_equal_at(first->at.buf, first->at.pos, second->at.buf, second->at.pos);

    struct doc_field a = *first;
    struct doc_field b = *second;
    for (;;) {
        const uint8_t *label_a = NULL;
        const uint8_t *label_b = NULL;
        size_t len = next_label(&a, &label_a);

        if (len != next_label(&b, &label_b))
            return false;
        if (len == 0)
            return true;
        while (len-- > 0)
            if (!same_letter(label_a[len], label_b[len]))
                return false;
    }
}

static DOC_NOINLINE bool begin_classic(struct doc_dns_parser *p, const struct doc_payload *message,
                                       struct doc_subject *question)
{
    if (message->content_format != DOC_FORMAT_DNS ||
        !doc_dns_parse_begin(p, message->data, message->len))
        return false;
    question->name = doc_classic_field(message->data, DOC_DNS_HEADER_LEN, message->len);
    question->type = p->qtype;
    question->rclass = p->qclass;
    return true;
}

static bool is_cbor(const struct doc_payload *message)
{
    return DOC_WITH_CBOR && message->content_format == DOC_FORMAT_DNS_CBOR;
}

static bool read_query(struct answer *a, const struct doc_payload *query)
{
    if (DOC_WITH_CBOR && is_cbor(query))
        return doc_cbor_read_query(query->data, query->len, &a->question);
    return begin_classic(&a->walk.classic, query, &a->question) &&
           a->walk.classic.count[DOC_DNS_QUESTION] == 1;
}

/* Starts the walk, and judges the header and the question. */
static enum doc_status begin_response(struct answer *a, const struct doc_payload *response)
{
    struct doc_subject repeated = a->question;
    bool one_question = true;
    uint16_t flags;

    a->is_cbor = is_cbor(response);
    if (DOC_WITH_CBOR && a->is_cbor) {
        if (!doc_cbor_begin_response(&a->walk.cbor, response->data, response->len, &flags,
                                     &repeated))
            return DOC_MALFORMED;
    } else {
        if (!begin_classic(&a->walk.classic, response, &repeated))
            return DOC_MALFORMED;
        flags = a->walk.classic.flags;
        one_question = a->walk.classic.count[DOC_DNS_QUESTION] == 1;
    }

    unsigned rcode = flags & DOC_DNS_RCODE_MASK;
    if ((flags & (DOC_DNS_QR | DOC_DNS_OPCODE_MASK)) != DOC_DNS_QR)
        return DOC_MISMATCH;
    if ((flags & DOC_DNS_TC) || (rcode != DOC_DNS_NOERROR && rcode != DOC_DNS_NXDOMAIN))
        return DOC_SERVER_FAILED;
    if (!one_question || repeated.type != a->question.type ||
        repeated.rclass != a->question.rclass || !same_name(&repeated.name, &a->question.name))
        return DOC_MISMATCH;
    return rcode == DOC_DNS_NXDOMAIN ? DOC_NO_NAME : DOC_OK;
}

static bool next_entry(struct answer *a)
{
    struct doc_dns_parser *p = &a->walk.classic;
    struct doc_dns_record record;

    if (DOC_WITH_CBOR && a->is_cbor)
        return doc_cbor_next_answer(&a->walk.cbor, &a->question, &a->entry);
    do {
        if (!doc_dns_parse_next(p, &record))
            return false;
    } while (record.section != DOC_DNS_ANSWER);

    a->entry.subject.name = doc_classic_field(p->reader.buf, record.name_pos, p->reader.len);
    a->entry.subject.type = record.type;
    a->entry.subject.rclass = record.rclass;
    a->entry.ttl = record.ttl;
    a->entry.data = doc_classic_field(p->reader.buf, record.rdata_pos, p->reader.pos);
    return true;
}

/* False if the data is malformed. With no `out` it is only checked. */
static bool expand_data(const struct doc_entry *entry, struct doc_writer *out)
{
    const struct doc_reader *data = &entry->data.at;

    if (DOC_WITH_CBOR && entry->data.is_cbor)
        return doc_cbor_expand_data(entry, out ? out : &(struct doc_writer){ .failed = true });

    struct doc_dns_record record = { .type = entry->subject.type,
                                     .rclass = entry->subject.rclass,
                                     .rdata_pos = data->pos,
                                     .rdata_len = (uint16_t)(data->len - data->pos) };
    return doc_dns_rdata_expand(data->buf, &record, out) != DOC_MALFORMED;
}

/* Every record is checked before the first is handed out, so that no result is partial. */
static bool check_entries(struct answer *a)
{
    while (next_entry(a))
        if (!expand_data(&a->entry, NULL))
            return false;
    if (DOC_WITH_CBOR && a->is_cbor)
        return !a->walk.cbor.records.failed;
    return !a->walk.classic.reader.failed;
}

static bool find_entry(struct answer *a, uint16_t type)
{
    const struct doc_subject *found = &a->entry.subject;

    while (next_entry(a))
        if ((found->type == type || type == DOC_DNS_ANY) && found->rclass == a->question.rclass &&
            same_name(&found->name, &a->target))
            return true;
    return false;
}

/* The server has moved part of each TTL into Max-Age (RFC 9953 section 4.3.2). */
static DOC_NOINLINE uint32_t entry_ttl(const struct answer *a)
{
    uint32_t ttl = doc_dns_ttl_sum(a->entry.ttl, a->max_age);

    return ttl < a->chain_ttl ? ttl : a->chain_ttl;
}

/* Stops at the first record that answers the question. The records may come in any order. */
enum doc_status doc_answer_select(struct doc_answer *answer, const struct doc_payload *response,
                                  uint16_t type)
{
    struct answer *a = (struct answer *)answer;

    a->type = type;
    a->target = a->question.name;
    a->chain_ttl = DOC_DNS_TTL_MAX;
    for (unsigned cnames = 0; cnames <= CNAMES_MAX; cnames++) {
        begin_response(a, response);
        a->has_entry = find_entry(a, type);
        if (a->has_entry)
            return DOC_OK;
        begin_response(a, response);
        if (!find_entry(a, DOC_DNS_CNAME))
            return DOC_NO_DATA;
        a->target = a->entry.data;
        a->chain_ttl = entry_ttl(a);
    }
    return DOC_MALFORMED;
}

enum doc_status doc_answer_parse(struct doc_answer *answer, const struct doc_payload *query,
                                 const struct doc_payload *response, uint32_t max_age)
{
    struct answer *a = doc_zero(answer, sizeof *answer);

    if (!read_query(a, query))
        return DOC_INVALID;
    a->max_age = max_age;

    enum doc_status status = begin_response(a, response);
    if (status != DOC_OK)
        return status;
    return check_entries(a) ? doc_answer_select(answer, response, a->question.type) : DOC_MALFORMED;
}

enum doc_status doc_answer_next(struct doc_answer *answer, void *data, size_t cap,
                                struct doc_record *record)
{
    struct answer *a = (struct answer *)answer;
    struct doc_writer out = { data, cap, 0, false };

    if (!a->has_entry)
        return DOC_NO_DATA;
    expand_data(&a->entry, &out);
    if (out.failed) {
        doc_zero(data, out.len);
        return DOC_NO_SPACE;
    }
    if (record)
        *record = (struct doc_record){ a->entry.subject.type, entry_ttl(a), out.len };
    a->has_entry = find_entry(a, a->type);
    return DOC_OK;
}
