#include "tests/fuzz/requests.h"

#include "src/exchange/exchange.h"
#include "tests/fuzz/messages.h"

enum { HEADER_LEN = 4 };

struct piece sample_request(size_t index)
{
    static const uint8_t methods[] = { DOC_COAP_FETCH, DOC_COAP_POST, DOC_COAP_GET };
    uint8_t query_bytes[64];
    uint8_t out[DATAGRAM_MAX];
    struct doc_payload query;
    struct doc_attempt attempt;
    size_t len;
    struct doc_coap_header header = { .id = (uint16_t)index, .token_len = 2 };
    struct doc_endpoint endpoint = { .method = methods[index % 3],
                                     .block_size = index & 2 ? 16 : 0 };

    if (index % 16 == 13) {
        endpoint.proxy_scheme = "coap";
        endpoint.host = "192.0.2.9";
    }
    doc_query_write(&query, "www.example.org", sample_question(index).type,
                    index & 4 && endpoint.method != DOC_COAP_GET, query_bytes, sizeof query_bytes);
    struct doc_exchange x = { .endpoint = &endpoint,
                              .request = query.data,
                              .request_len = query.len,
                              .request_format = query.content_format,
                              .observe = index & 8,
                              .cached = { index & 16 ? 4 : 0, "etag" } };

    CHECK(doc_exchange_write(&x, &header, 0, out, sizeof out, &len, &attempt) == DOC_OK);
    return piece_of(out, len);
}

static const struct doc_oscore_context *derived(struct doc_oscore_context *context, bool is_device)
{
    struct doc_oscore_params params = { .master_secret = (const uint8_t *)"0123456789abcdef",
                                        .master_secret_len = 16,
                                        .sender_id = { is_device, { 1 } },
                                        .recipient_id = { !is_device, { 1 } } };

    if (context->sender_id.len == context->recipient_id.len)
        CHECK(doc_oscore_derive(context, &params) == DOC_OK);
    return context;
}

const struct doc_oscore_context *device_context(void)
{
    static struct doc_oscore_context context;

    return derived(&context, true);
}

const struct doc_oscore_context *gateway_context(void)
{
    static struct doc_oscore_context context;

    return derived(&context, false);
}

struct piece protect(struct doc_coap_writer *w, struct piece plain,
                     const struct doc_oscore_context *context,
                     const struct doc_oscore_binding *binding)
{
    size_t skipped = plain.len > 0 ? HEADER_LEN + (plain.bytes[0] & 15U) : HEADER_LEN;

    if (plain.len < skipped)
        return piece_of(NULL, 0);
    size_t inner_pos = doc_oscore_begin_inner(w, plain.bytes[1]);

    doc_writer_bytes(&w->out, plain.bytes + skipped, plain.len - skipped);
    bool fits = doc_oscore_seal(context, binding, NULL, w, inner_pos) == DOC_OK;

    return piece_of(w->out.buf, fits ? w->out.len : 0);
}

struct piece protect_request(struct piece plain, uint64_t sequence,
                             struct doc_oscore_binding *binding)
{
    struct doc_coap_message m = { 0 };
    struct doc_coap_option observe;
    struct doc_coap_writer w;
    uint8_t out[DATAGRAM_MAX];
    bool observes = doc_coap_parse(&m, plain.bytes, plain.len) == DOC_OK &&
                    doc_coap_find(&m, DOC_COAP_OBSERVE, &observe);

    m.header.code = observes ? DOC_COAP_FETCH : DOC_COAP_POST;
    m.header.token_len %= DOC_COAP_TOKEN_MAX + 1;
    binding->kid = device_context()->sender_id;
    CHECK(doc_oscore_piv_from_sequence(&binding->piv, sequence) == DOC_OK);
    doc_coap_begin(&w, out, sizeof out, &m.header);
    if (observes)
        doc_coap_put_option(&w, DOC_COAP_OBSERVE, observe.value, observe.len);
    doc_oscore_put_request_option(&w, device_context(), &binding->piv);
    return protect(&w, plain, device_context(), binding);
}

struct piece changed(struct piece datagram, struct piece changes)
{
    struct piece copy = piece_of(datagram.bytes, datagram.len);

    for (size_t i = 0; i + 1 < changes.len && copy.len > 0; i += 2)
        copy.bytes[changes.bytes[i] % copy.len] ^= changes.bytes[i + 1];
    return copy;
}

void check_same_body(const struct doc_coap_message *a, const struct doc_coap_message *b)
{
    CHECK(a->header.code == b->header.code);
    CHECK(piece_is(piece_of(a->options, a->options_len), b->options, b->options_len));
    CHECK(piece_is(piece_of(a->payload, a->payload_len), b->payload, b->payload_len));
}

struct piece addressed_to(struct piece request, struct piece response)
{
    struct doc_coap_message asked, given;
    struct doc_coap_writer w;

    if (doc_coap_parse(&asked, request.bytes, request.len) != DOC_OK ||
        doc_coap_parse(&given, response.bytes, response.len) != DOC_OK)
        return response;
    size_t body_pos = 4U + given.header.token_len;

    asked.header.type = given.header.type;
    asked.header.code = given.header.code;
    doc_coap_begin(&w, message_writer().buf, DOC_DNS_MESSAGE_MAX, &asked.header);
    doc_writer_bytes(&w.out, response.bytes + body_pos, response.len - body_pos);
    return piece_of(w.out.buf, w.out.len);
}

void seed_coap_response(struct doc_response response)
{
    struct doc_coap_header header = { .type = DOC_COAP_ACK };
    uint8_t out[UINT8_MAX];

    seed_piece(out, doc_response_write(&response, &header, NULL, out, sizeof out));
}
