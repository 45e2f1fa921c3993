#include "daemon/upstream/doc/answer.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/format/dns_cbor.h"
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

static bool to_classic(const struct doc_exchange *x, const uint8_t *query, size_t query_len,
                       struct doc_writer *out, struct error *error)
{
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
    doc_dns_get_question(query, query_len, &question);
    return dns_cbor_decode_response(x->body, x->body_len,
                                    x->body_format == DOC_FORMAT_DNS_CBOR_PACKED, &question, out,
                                    error) ||
           fail_within(error, "the server's answer is malformed");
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
    uint32_t max_age = x->max_age;

    if (x->code == DOC_COAP_VALID) {
        doc_writer_bytes(&out, held->message, held->len);
        doc_dns_ttl_subtract(message, out.len, held->max_age);
    } else if (!to_classic(x, query, query_len, &out, error)) {
        return false;
    } else if (mode == TTL_DOH_LIKE) {
        age_like_doh(message, out.len, max_age);
        max_age = 0;
    }
    enum doc_status status =
        doc_exchange_accept_answer(message, out.len, query, query_len, max_age);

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
