/*
 * Cacheable OSCORE between a member and the gateway. A request has any plaintext, and both it and
 * the response may be changed on the way. The member opens what the gateway signed, or nothing.
 */
#include "tests/fuzz/fake.h"
#include "tests/fuzz/keys.h"
#include "tests/fuzz/requests.h"

static struct piece response;

static void on_sent(size_t peer, struct piece datagram)
{
    (void)peer;
    response = datagram;
}

static struct piece seal(struct piece body, struct doc_group_binding *binding)
{
    uint8_t out[DATAGRAM_MAX];
    struct doc_coap_writer w;

    doc_coap_begin(&w, out, sizeof out, &(struct doc_coap_header){ .code = DOC_COAP_FETCH });
    doc_group_put_request_option(&w, member_group());
    doc_group_begin_request(&w, body.len % 4 ? DOC_COAP_FETCH : DOC_COAP_GET);
    doc_writer_bytes(&w.out, body.bytes, body.len);
    CHECK(doc_group_seal_request(member_group(), &w, binding) == DOC_OK);
    return piece_of(out, w.out.len);
}

static enum doc_status open_response(struct piece datagram, const struct doc_group_binding *binding,
                                     struct doc_coap_message *inner)
{
    struct doc_coap_message outer;

    if (doc_coap_parse(&outer, datagram.bytes, datagram.len) != DOC_OK)
        return DOC_UNPROTECTED;
    return doc_group_open_response(member_group(), binding, &outer, inner);
}

static void check_response(const struct doc_group_binding *binding, struct piece changes)
{
    struct doc_coap_message sent, got;
    enum doc_status status = open_response(changed(response, (struct piece){ 0 }), binding, &sent);

    CHECK(status == DOC_OK || status == DOC_UNPROTECTED);
    if (changes.len < 2 || open_response(changed(response, changes), binding, &got) != DOC_OK)
        return;
    CHECK(status == DOC_OK);
    check_same_body(&sent, &got);
}

static void run(struct doc_reader *input)
{
    struct listener *listener = gateway_open(service_start());
    struct doc_group_binding binding;
    struct piece request = seal(take_piece(input), &binding);

    on_datagram_sent = on_sent;
    response = piece_of(NULL, 0);
    datagram_deliver(0, changed(request, take_piece(input)));
    upstream_answer_from(input);
    clock_advance(10);
    check_response(&binding, take_piece(input));
    listener->ops->free(listener);
    service_stop();
}

static void make_seeds(void)
{
    enum { BODY_POS = 6 };

    for (size_t i = 0; i < REQUEST_COUNT; i++) {
        struct piece request = sample_request(i);

        seed_piece(request.bytes + BODY_POS, request.len - BODY_POS);
        seed_piece("\2\1", i % 3);
        upstream_seed_sample(i);
        seed_piece("\11\1", 2);
        seed_save();
    }
}

FUZZ_TARGET(group, run, make_seeds)
