/* A host's addresses: both families in one exchange where the server can, else one by one. */
#include "src/client/answer.h"
#include "src/client/cbor_reader.h"
#include "src/client/cut.h"
#include "src/client/query.h"
#include "src/client/state.h"

enum { BOTH_FAMILIES = DOC_IPV4 | DOC_IPV6, IPV6_LEN = 16 };

/* Around a block, CoAP and OSCORE add less than this. */
enum { BLOCK_OVERHEAD = 64, SMALLEST_BLOCK = 16, LARGEST_DEFAULT_BLOCK = 256 };

struct host_search {
    struct doc_lookup lookup;
    struct doc_answer answer;
    struct doc_address *addresses; /* those of IPv6 first */
    size_t cap, count, ipv6_count;
    unsigned open;          /* the families still to ask for */
    enum doc_status status; /* what to report if no address is found */
};

/* Once the list is full, the family that has fewer takes places from the other. */
static void add_address(struct host_search *s, const struct doc_address *address)
{
    bool is_ipv6 = address->len == IPV6_LEN;
    size_t ipv4_count = s->count - s->ipv6_count;

    if (s->count == s->cap) {
        if (is_ipv6 ? s->ipv6_count >= ipv4_count : ipv4_count + 1 >= s->ipv6_count)
            return;
        s->count--;
        if (!is_ipv6) {
            struct doc_address *last = &s->addresses[--s->ipv6_count];

            doc_copy(last, last + 1, ipv4_count * sizeof *last);
        }
    }
    size_t place = is_ipv6 ? s->ipv6_count++ : s->count;
    struct doc_address *to = &s->addresses[place];

    doc_copy(to + 1, to, (s->count++ - place) * sizeof *to);
    *to = *address;
}

/* A response that was cut before any address of the family gives DOC_NO_SPACE. */
static enum doc_status collect(struct host_search *s, const struct doc_exchange *x, unsigned family,
                               bool is_whole)
{
    struct doc_payload response = { x->body, x->body_len, x->body_format };
    enum doc_status status = doc_answer_select(&s->answer, &response, doc_type_of_family(family));
    struct doc_address address = { 0 };
    struct doc_record record;

    while (doc_answer_next(&s->answer, address.bytes, sizeof address.bytes, &record) == DOC_OK) {
        address.ttl = record.ttl;
        address.len = (uint8_t)record.len;
        add_address(s, &address);
    }
    return status == DOC_NO_DATA && !is_whole ? DOC_NO_SPACE : status;
}

static void close_families(struct host_search *s, unsigned families, enum doc_status status)
{
    s->open &= ~families;
    if (status != DOC_OK && status != DOC_NO_DATA)
        s->status = status;
}

enum second_answer { SECOND_ANSWERED, SECOND_LEFT_OUT, SECOND_NOT_UNDERSTOOD };

/* RFC 10029: an option of the response lists the further types that it answers in full. */
static enum second_answer read_type_list(const struct doc_exchange *x)
{
    struct doc_dns_record opt;

    if (!doc_dns_find_opt(x->body, x->body_len, &opt))
        return SECOND_NOT_UNDERSTOOD;
    struct doc_reader r = { x->body + opt.rdata_pos, opt.rdata_len, 0, false };

    while (r.pos < r.len && !r.failed) {
        uint16_t code = doc_reader_u16(&r);
        uint16_t len = doc_reader_u16(&r);

        if (code == DOC_EDNS_MQTYPE_RESPONSE)
            return len == 2 && doc_reader_u16(&r) == DOC_DNS_AAAA ? SECOND_ANSWERED
                                                                  : SECOND_LEFT_OUT;
        doc_reader_take(&r, len);
    }
    return SECOND_NOT_UNDERSTOOD;
}

/* In dns+cbor, a response that repeats a question answers that one alone. */
static enum second_answer judge_second(const struct doc_exchange *x)
{
    struct doc_subject repeated = { .type = 0 };
    struct doc_cbor_answers answers;
    uint16_t flags;

    if (!DOC_WITH_CBOR || x->request_format == DOC_FORMAT_DNS)
        return read_type_list(x);
    if (x->body_format == DOC_FORMAT_DNS)
        return SECOND_LEFT_OUT;
    doc_cbor_begin_response(&answers, x->body, x->body_len, &flags, &repeated);
    return repeated.type == 0 ? SECOND_ANSWERED : SECOND_LEFT_OUT;
}

static bool is_rejected(const struct doc_exchange *x, enum doc_status status)
{
    if (status == DOC_REFUSED)
        return x->code == DOC_COAP_BAD_REQUEST;
    if (status != DOC_SERVER_FAILED || x->body_format != DOC_FORMAT_DNS)
        return false;
    unsigned rcode = x->body[3] & DOC_DNS_RCODE_MASK;

    return rcode == DOC_DNS_FORMERR || rcode == DOC_DNS_NOTIMP;
}

/* Whether the other family, or a smaller query, may fare better. */
static bool concerns_one_query(enum doc_status status)
{
    return status == DOC_SERVER_FAILED || status == DOC_MISMATCH || status == DOC_MALFORMED ||
           status == DOC_NO_SPACE;
}

/* What stays open after a query for both is then asked for family by family. */
static void read_both(struct host_search *s, struct doc_client_state *c,
                      const struct doc_exchange *x, enum doc_cut cut)
{
    enum second_answer second = judge_second(x);
    enum doc_status status = collect(s, x, DOC_IPV4, cut != DOC_CUT_IN_ANSWERS);

    if (status != DOC_NO_SPACE)
        close_families(s, DOC_IPV4, status);
    if (second == SECOND_NOT_UNDERSTOOD && cut == DOC_NOT_CUT) {
        c->asks_singly = true;
    } else if (second != SECOND_LEFT_OUT) {
        /* A classic response that was cut has lost its list, but its addresses are good. */
        status = collect(s, x, DOC_IPV6, cut != DOC_CUT_IN_ANSWERS && second == SECOND_ANSWERED);
        if (status != DOC_NO_SPACE)
            close_families(s, DOC_IPV6, status);
    }
}

static void read_outcome(struct host_search *s, struct doc_client_state *c, unsigned asked,
                         enum doc_status status)
{
    struct doc_lookup_state *l = (struct doc_lookup_state *)&s->lookup;
    struct doc_exchange *x = &l->exchange;
    enum doc_cut cut = status == DOC_NO_SPACE ? doc_cut_mend(x) : DOC_NOT_CUT;

    if (cut == DOC_CUT_IN_ANSWERS || cut == DOC_CUT_AFTER_ANSWERS) {
        l->status = DOC_OK;
        status = doc_lookup_result(&s->lookup, &s->answer);
    }
    bool is_answer = status == DOC_OK || status == DOC_NO_DATA;

    if (asked != BOTH_FAMILIES && is_answer)
        close_families(s, asked, collect(s, x, asked, cut != DOC_CUT_IN_ANSWERS));
    else if (asked != BOTH_FAMILIES)
        close_families(s, concerns_one_query(status) ? asked : BOTH_FAMILIES, status);
    else if (is_answer)
        read_both(s, c, x, cut);
    else if (is_rejected(x, status))
        c->asks_singly = true;
    else if (!concerns_one_query(status) || status == DOC_SERVER_FAILED)
        close_families(s, BOTH_FAMILIES, status);
}

/* With no size configured, the caller is taken to receive datagrams as large as its buffer. */
static uint16_t block_size_for(size_t cap)
{
    uint16_t size = LARGEST_DEFAULT_BLOCK;

    while (size > SMALLEST_BLOCK && (size_t)size + BLOCK_OVERHEAD > cap)
        size /= 2;
    return size;
}

enum doc_status doc_resolve_host(struct doc_client *client, const struct doc_link *link,
                                 const char *name, unsigned families, void *buf, size_t cap,
                                 struct doc_address *addresses, size_t *count)
{
    struct host_search s = {
        .addresses = addresses, .cap = *count, .open = families, .status = DOC_NO_DATA
    };
    struct doc_lookup_state *l = (struct doc_lookup_state *)&s.lookup;
    struct doc_client_state *c = doc_client_enter(client, link->now_ms(link->user));
    uint32_t end_ms = (uint32_t)c->now_ms + c->timeout_ms;

    *count = 0;
    if (!c->ready || s.cap == 0 || families == 0 || families > BOTH_FAMILIES)
        return DOC_INVALID;
    for (bool singly = c->asks_singly; s.open != 0; singly = true) {
        unsigned asked = singly && s.open == BOTH_FAMILIES ? DOC_IPV6 : s.open;
        struct doc_payload query;
        enum doc_status status = doc_query_write_host(&query, name, asked, c->cbor, buf, cap);

        if (doc_lookup_begin(c, &s.lookup, status, &query, buf, cap) == DOC_OK) {
            l->end_ms = end_ms;
            if (c->endpoint.block_size == 0)
                l->exchange.block2_size = block_size_for(cap);
        }
        read_outcome(&s, c, asked, doc_lookup_await(client, link, &s.lookup, &s.answer));
    }
    *count = s.count;
    return s.count > 0 ? DOC_OK : s.status;
}
