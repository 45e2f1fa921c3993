#include "tests/unit/support/device.h"

#include <string.h>

#include "src/dns/message.h"

static const struct doc_key key = {
    .master_secret = { "0123456789abcdef", 16 },
    .sender_id = { "\x01", 1 },
};

static bool fill_random(void *user, uint8_t *out, size_t len)
{
    struct device *d = user;

    while (len-- > 0)
        *out++ = (uint8_t)next_random(&d->seed);
    return !d->has_no_entropy;
}

static bool load(void *user, unsigned slot, uint8_t *out)
{
    memcpy(out, ((struct device *)user)->slots[slot], DOC_SLOT_LEN);
    return true;
}

static bool save(void *user, unsigned slot, const uint8_t *bytes)
{
    struct device *d = user;

    if (!d->cannot_save)
        memcpy(d->slots[slot], bytes, DOC_SLOT_LEN);
    return !d->cannot_save;
}

void device_set_up(struct device *d)
{
    struct doc_oscore_params params = { .master_secret = key.master_secret.data,
                                        .master_secret_len = key.master_secret.len,
                                        .recipient_id = { 1, { 1 } } };

    /* The clock starts just short of where 32 bits would wrap. */
    *d = (struct device){ .now_ms = UINT32_MAX - 1000, .seed = 1 };
    d->config = (struct doc_config){ .port = { fill_random, load, save, d }, .key = &key };
    assert_int_equal(doc_oscore_derive(&d->server, &params), DOC_OK);
    device_boot(d);
}

void device_boot(struct device *d)
{
    assert_int_equal(doc_client_init(&d->client, &d->config), DOC_OK);
}

void device_start(struct device *d, const char *name)
{
    assert_int_equal(doc_lookup_start(&d->client, &d->lookup, d->now_ms, name, DOC_TYPE_A,
                                      d->buffer, sizeof d->buffer),
                     DOC_OK);
}

enum doc_status device_result(struct device *d)
{
    return doc_lookup_result(&d->lookup, &d->answer);
}

struct bytes device_poll(struct device *d)
{
    const uint8_t *datagram;
    struct bytes out = { .len = doc_client_poll(&d->client, d->now_ms, &datagram) };

    if (out.len > 0)
        memcpy(out.data, datagram, out.len);
    return out;
}

void device_sleep(struct device *d)
{
    uint64_t deadline_ms = doc_client_deadline_ms(&d->client);

    assert_in_range(deadline_ms, d->now_ms + 1, UINT64_MAX - 1);
    d->now_ms = deadline_ms - 1;
    assert_int_equal(device_poll(d).len, 0);
    d->now_ms = deadline_ms;
}

enum doc_status device_receive(struct device *d, struct bytes datagram)
{
    return doc_client_receive(&d->client, d->now_ms, datagram.data, datagram.len);
}

void device_take_request(struct device *d, struct device_request *request)
{
    struct doc_oscore_option option;

    request->opened = request->sent = device_poll(d);
    assert_int_equal(doc_coap_parse(&request->outer, request->opened.data, request->opened.len),
                     DOC_OK);
    assert_int_equal(request->outer.header.type, DOC_COAP_CON);
    request->inner = request->outer;
    if (d->config.key) {
        assert_int_equal(doc_oscore_read_option(&request->outer, &option), DOC_OK);
        request->binding = (struct doc_oscore_binding){ option.kid, option.piv };
        assert_int_equal(
            doc_oscore_open(&d->server, &request->binding, NULL, &request->outer, &request->inner),
            DOC_OK);
    }
    assert_int_equal(request->inner.header.code, DOC_COAP_FETCH);
}

/* The addresses are 192.0.2.1 and on, with a TTL of 0. */
static struct bytes make_answer(const uint8_t *query, size_t len, const struct device_reply *reply)
{
    struct bytes record = from_hex("c00c 0001 0001 00000000 0004 c00002");
    unsigned addresses = reply->rcode ? 0 : reply->addresses + !reply->addresses;
    struct bytes answer;
    struct doc_writer w = { answer.data, sizeof answer.data, 0, false };

    doc_writer_bytes(&w, query, len);
    doc_store_u16(answer.data + 2, DOC_DNS_QR | reply->rcode);
    doc_store_u16(answer.data + 6, (uint16_t)addresses);
    for (unsigned i = 1; i <= addresses; i++) {
        doc_writer_bytes(&w, record.data, record.len);
        doc_writer_u8(&w, (uint8_t)i);
    }
    answer.len = w.len;
    return answer;
}

static void put_content(struct doc_coap_writer *w, const struct doc_coap_message *request,
                        const struct device_reply *reply)
{
    struct bytes answer = reply->query ? make_answer(reply->query->data, reply->query->len, reply)
                                       : make_answer(request->payload, request->payload_len, reply);
    struct doc_coap_block block;
    size_t pos = 0;
    size_t len = answer.len;

    if (doc_coap_find_block(request, DOC_COAP_BLOCK2, &block) == DOC_OK) {
        size_t size = DOC_COAP_BLOCK_SIZE(block.szx);

        pos = block.number * size;
        block.more = answer.len - pos > size;
        len = block.more ? size : answer.len - pos;
        doc_coap_put_block(w, DOC_COAP_BLOCK2, &block);
    }
    doc_coap_put_payload(w, answer.data + pos, len);
}

static void put_body(struct doc_coap_writer *w, const struct doc_coap_message *request,
                     const struct device_reply *reply)
{
    struct doc_coap_block block;

    if (reply->etag)
        doc_coap_put_option(w, DOC_COAP_ETAG, &reply->etag, 1);
    doc_coap_put_uint(w, DOC_COAP_MAX_AGE, reply->max_age);
    if (reply->code == DOC_COAP_CONTENT)
        put_content(w, request, reply);
    else if (doc_coap_find_block(request, DOC_COAP_BLOCK1, &block) == DOC_OK)
        doc_coap_put_block(w, DOC_COAP_BLOCK1, &block);
    if (reply->echo)
        doc_coap_put_option(w, DOC_COAP_ECHO, &reply->echo, 1);
}

struct bytes device_respond(struct device *d, const struct device_request *request,
                            struct device_reply reply)
{
    bool protect = !d->config.without_oscore && !reply.unprotected;
    struct doc_coap_header header = request->outer.header;
    struct doc_coap_writer w;
    struct bytes out;

    reply.code = reply.code ? reply.code : DOC_COAP_CONTENT;
    header.code = protect ? DOC_COAP_CHANGED : reply.code;
    header.type = reply.separate ? DOC_COAP_CON : DOC_COAP_ACK;
    header.id = reply.separate ? 0x1234 : header.id;
    doc_coap_begin(&w, out.data, sizeof out.data, &header);
    if (protect) {
        doc_oscore_put_response_option(&w, NULL);
        size_t inner_pos = doc_oscore_begin_inner(&w, reply.code);
        put_body(&w, &request->inner, &reply);
        assert_int_equal(doc_oscore_seal(&d->server, &request->binding, NULL, &w, inner_pos),
                         DOC_OK);
    } else {
        put_body(&w, &request->inner, &reply);
    }
    out.len = w.out.len;
    return out;
}

void device_serve(struct device *d, struct device_reply reply)
{
    struct device_request request;

    device_take_request(d, &request);
    assert_int_equal(device_receive(d, device_respond(d, &request, reply)), DOC_OK);
}
