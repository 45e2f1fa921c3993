/*
 * The CoAP proxy, between clients and origins that may say anything. An origin's payload names the
 * response, so that what a client gets can be traced back. Some requests go through a gateway.
 */
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/gateway/proxy/cache.h"
#include "daemon/gateway/proxy/proxy.h"
#include "src/coap/uri.h"
#include "src/server/request.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"

size_t __sanitizer_get_current_allocated_bytes(void);

/* Each step is a byte for one of these, a byte for a value, and a CoAP message. */
enum step { ASK, ASK_AGAIN, ASK_GATEWAY, CANCEL, RESPOND, WAIT, UPSET, FLOOD, STEP_COUNT };
enum { STEPS_MAX = 48, FLOOD_COUNT = 24, FLOOD_LEN = 60000, RECENT = 8 };
enum { RECORDS_MAX = STEPS_MAX + FLOOD_COUNT, BYTES_BESIDE_CACHE = 65536 };

static struct world {
    struct proxy *proxy;
    struct client {
        struct doc_coap_message request;
        struct proxy_wait *wait;
        bool is_open;
    } clients[RECORDS_MAX];
    struct onward_try {
        struct doc_coap_message request;
        struct address origin;
        size_t place;
    } tries[RECENT]; /* a ring */
    struct response {
        struct onward_try asked;
        struct doc_coap_message message;
        uint64_t expires_ms;
        bool was_passed_on;
    } responses[RECORDS_MAX];
    size_t client_count, try_count, response_count;
    bool has_flooded;
} world;

static struct doc_coap_message parsed(struct piece datagram)
{
    struct doc_coap_message m;

    CHECK(doc_coap_parse(&m, datagram.bytes, datagram.len) == DOC_OK);
    return m;
}

static bool is_between(uint16_t number, uint16_t low, uint16_t high)
{
    return number >= low && number <= high;
}

/* Not those that name the origin, belong to one hop or are no part of a cache key. */
static void put_telling_options(struct doc_coap_writer *w, const struct doc_coap_message *m,
                                uint16_t low, uint16_t high)
{
    static const uint8_t others[] = { DOC_COAP_URI_HOST,    DOC_COAP_ETAG,      DOC_COAP_OBSERVE,
                                      DOC_COAP_URI_PORT,    DOC_COAP_HOP_LIMIT, DOC_COAP_PROXY_URI,
                                      DOC_COAP_PROXY_SCHEME };
    struct doc_coap_option option = { 0 };

    while (doc_coap_next_option(m, &option))
        if (is_between(option.number, low, high) && (option.number & 0x1e) != 0x1c &&
            (option.number > UINT8_MAX || !memchr(others, option.number, sizeof others)))
            doc_coap_put_option(w, option.number, option.value, option.len);
}

/* What the request asks for. With a path, that replaces Uri-Path and Uri-Query. */
static struct piece meaning_of(const struct doc_coap_message *m, const char *path)
{
    struct doc_coap_writer w;

    doc_coap_begin(&w, message_writer().buf, DOC_DNS_MESSAGE_MAX,
                   &(struct doc_coap_header){ .code = m->header.code });
    if (path) {
        put_telling_options(&w, m, 0, DOC_COAP_URI_PATH - 1);
        doc_coap_put_path(&w, path);
        put_telling_options(&w, m, DOC_COAP_URI_PATH + 1, DOC_COAP_URI_QUERY - 1);
        doc_coap_put_query(&w, path);
    }
    put_telling_options(&w, m, path ? DOC_COAP_URI_QUERY + 1 : 0, UINT16_MAX);
    doc_coap_put_payload(&w, m->payload, m->payload_len);
    return piece_of(w.out.buf, w.out.len);
}

static bool is_equal_request(const struct doc_coap_message *request, const struct onward_try *asked)
{
    struct doc_coap_option option;
    struct error error;
    struct uri uri;
    char text[URI_MAX];
    bool has_uri = doc_coap_find(request, DOC_COAP_PROXY_URI, &option);

    CHECK(has_uri || doc_coap_find(request, DOC_COAP_URI_HOST, &option));
    text_format(text, sizeof text, "%.*s", (int)option.len, (const char *)option.value);
    if (has_uri)
        CHECK(uri_parse(&uri, text, &error));
    if ((has_uri || address_parse(&uri.address, text, address_port(&asked->origin))) &&
        !address_equal(&uri.address, &asked->origin))
        return false;
    struct piece meaning = meaning_of(request, has_uri ? uri.path : NULL);

    return piece_is(meaning_of(&asked->request, NULL), meaning.bytes, meaning.len);
}

static bool shares_etag(const struct doc_coap_message *m, const struct doc_coap_message *response)
{
    struct doc_coap_option etag;

    return doc_coap_find(response, DOC_COAP_ETAG, &etag) &&
           doc_request_has_etag(m, etag.value, etag.len);
}

static uint64_t expiry_of(const struct doc_coap_message *response)
{
    uint32_t max_age = DOC_COAP_DEFAULT_MAX_AGE;

    doc_coap_find_uint(response, DOC_COAP_MAX_AGE, &max_age);
    return now_ms() + max_age * UINT64_C(1000);
}

/* By the response itself, or by one to an equal request that has its ETag. */
static bool is_vouched_for(const struct client *client, const struct doc_coap_message *got,
                           const struct response *source)
{
    for (const struct response *r = world.responses; r < world.responses + world.response_count;
         r++)
        if ((r == source || shares_etag(got, &r->message)) && r->expires_ms >= expiry_of(got) &&
            is_equal_request(&client->request, &r->asked))
            return true;
    return false;
}

static void on_response(void *user, const struct doc_coap_message *got)
{
    struct client *client = user;
    uint8_t method = client->request.header.code;

    CHECK(client->is_open && !client->wait);
    client->is_open = false;
    if (got->payload_len == 0 && got->header.code == DOC_COAP_VALID) {
        CHECK(shares_etag(&client->request, got) && is_vouched_for(client, got, NULL));
    } else if (got->payload_len == 0) {
        CHECK(DOC_COAP_CLASS(got->header.code) >= 4);
    } else {
        struct response *source = &world.responses[got->payload[0]];

        CHECK(got->header.code == source->message.header.code);
        CHECK(is_equal_request(&client->request, &source->asked));
        CHECK(is_vouched_for(client, got, source));
        CHECK(!source->was_passed_on || method == DOC_COAP_GET || method == DOC_COAP_FETCH);
        source->was_passed_on = true;
    }
}

static void ask(struct doc_coap_message request)
{
    struct client *client = &world.clients[world.client_count++];

    *client = (struct client){ .request = request, .is_open = true };
    proxy_forward(world.proxy, &request, on_response, client, &client->wait);
}

static void on_sent(size_t place, const struct address *to, struct piece datagram)
{
    struct doc_coap_message request = parsed(datagram);

    CHECK(!doc_request_is_for_proxy(&request));
    world.tries[world.try_count++ % RECENT] = (struct onward_try){ request, *to, place };
}

static void on_gateway_sent(size_t peer, struct piece datagram)
{
    CHECK(DOC_COAP_CLASS(parsed(datagram).header.code) != 2 || peer < ALLOWED_PEER_COUNT);
}

/* With the code and the options of `given`. */
static void respond(size_t age, const struct doc_coap_message *given, size_t payload_len)
{
    static uint8_t payload[FLOOD_LEN];
    const struct onward_try *asked = &world.tries[(world.try_count - 1 - age) % RECENT];
    struct doc_coap_header header = asked->request.header;
    struct doc_coap_writer w;

    if (age >= world.try_count || given->header.code == DOC_COAP_EMPTY)
        return;
    header.code = given->header.code;
    payload[0] = (uint8_t)world.response_count;
    doc_coap_begin(&w, message_writer().buf, DOC_DNS_MESSAGE_MAX, &header);
    doc_writer_bytes(&w.out, given->options, given->options_len);
    doc_coap_put_payload(&w, payload, payload_len);
    world.responses[world.response_count++] =
        (struct response){ *asked, *given, expiry_of(given), false };
    session_deliver(asked->place, (struct piece){ w.out.buf, w.out.len });
}

static struct piece request_for(uint8_t method, const char *uri, const char *etag)
{
    struct doc_coap_writer w;

    doc_coap_begin(&w, message_writer().buf, DATAGRAM_MAX,
                   &(struct doc_coap_header){ .code = method });
    if (etag)
        doc_coap_put_option(&w, DOC_COAP_ETAG, etag, strlen(etag));
    doc_coap_put_option(&w, DOC_COAP_PROXY_URI, uri, strlen(uri));
    return piece_of(w.out.buf, w.out.len);
}

/* More than the cache may hold. */
static void flood(void)
{
    const struct doc_coap_message content = { .header.code = DOC_COAP_CONTENT };
    char uri[32];

    world.has_flooded = true;
    for (size_t i = 0; i < FLOOD_COUNT; i++) {
        text_format(uri, sizeof uri, "coap://192.0.2.9/%zu", i);
        ask(parsed(request_for(DOC_COAP_GET, uri, NULL)));
        clock_advance(1);
        respond(0, &content, FLOOD_LEN);
    }
}

static void take_step(struct doc_reader *input)
{
    enum step step = (enum step)(doc_reader_u8(input) % STEP_COUNT);
    uint8_t value = doc_reader_u8(input);
    struct piece bytes = take_piece(input);
    struct client *earlier = world.client_count ? &world.clients[value % world.client_count] : NULL;
    struct doc_coap_message m;
    bool is_message = doc_coap_parse(&m, bytes.bytes, bytes.len) == DOC_OK;

    if (step == ASK && is_message && DOC_COAP_CLASS(m.header.code) == 0) {
        ask(m);
    } else if (step == ASK_AGAIN && earlier) {
        ask(earlier->request);
    } else if (step == ASK_GATEWAY) {
        datagram_deliver(value % PEER_COUNT, bytes);
    } else if (step == CANCEL && earlier) {
        proxy_cancel(&earlier->wait);
        earlier->is_open = false;
    } else if (step == RESPOND && is_message) {
        respond(value % RECENT, &m, value < RECENT ? 16 : value / RECENT * 40U);
    } else if (step == WAIT) {
        clock_advance(UINT64_C(1) << value % 24);
    } else if (step == UPSET) {
        session_upset(value);
    } else if (step == FLOOD && value == FLOOD_COUNT && !world.has_flooded) {
        flood();
    }
    clock_advance(1);
}

static void run(struct doc_reader *input)
{
    struct listener *gateway = gateway_open(
        service_start_with(COAP_LISTENER "ProxyTo=coap://192.0.2.9 coap://[2001:db8::9]\n"));
    struct error error;

    world = (struct world){ .proxy = proxy_new(&gateway->config->proxy_to, &error) };
    sessions_reset();
    on_session_sent = on_sent;
    on_datagram_sent = on_gateway_sent;
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++)
        take_step(input);
    clock_advance(PROXY_TIMEOUT_MS);
    for (size_t i = 0; i < world.client_count; i++)
        CHECK(!world.clients[i].is_open);

    size_t bytes_before = __sanitizer_get_current_allocated_bytes();

    proxy_free(world.proxy);
    CHECK(bytes_before <=
          __sanitizer_get_current_allocated_bytes() + PROXY_CACHE_BYTES_MAX + BYTES_BESIDE_CACHE);
    gateway->ops->free(gateway);
    service_stop();
}

static void seed_step(enum step step, uint8_t value, struct piece message)
{
    doc_writer_u8(&seed, (uint8_t)step);
    doc_writer_u8(&seed, value);
    seed_piece(message.bytes, message.len);
}

static struct piece response_with(uint8_t code, bool has_more)
{
    struct doc_coap_writer w;

    doc_coap_begin(&w, message_writer().buf, DATAGRAM_MAX,
                   &(struct doc_coap_header){ .code = code });
    doc_coap_put_option(&w, DOC_COAP_ETAG, "tag", 3);
    doc_coap_put_uint(&w, DOC_COAP_MAX_AGE, 3);
    if (has_more)
        doc_coap_put_block(&w, DOC_COAP_BLOCK2, &(struct doc_coap_block){ .more = true });
    return piece_of(w.out.buf, w.out.len);
}

/* Two equal requests and another, a hit in the cache, and a revalidation. */
static void seed_story(enum step step, struct piece request, struct piece other)
{
    const struct piece none = { 0 };

    seed_step(step, 0, request);
    seed_step(ASK_AGAIN, 0, none);
    seed_step(RESPOND, 0, response_with(DOC_COAP_CONTENT, step == ASK_GATEWAY));
    seed_step(WAIT, 10, none);
    seed_step(step, 0, other);
    seed_step(ASK_AGAIN, 0, none);
    seed_step(WAIT, 12, none);
    seed_step(step, 1, request);
    seed_step(RESPOND, 0, response_with(DOC_COAP_VALID, false));
    seed_save();
}

static void make_seeds(void)
{
    struct piece get = request_for(DOC_COAP_GET, "coap://192.0.2.9/a?b", NULL);

    for (enum step step = ASK; step <= ASK_GATEWAY; step += ASK_GATEWAY) {
        seed_story(step, get, request_for(DOC_COAP_GET, "coap://192.0.2.9/a?b", "tag"));
        seed_story(step, get, request_for(DOC_COAP_GET, "coap://[2001:db8::9]/a?b", NULL));
        seed_story(step, request_for(DOC_COAP_POST, "coap://192.0.2.9/a?b", NULL), get);
        for (size_t i = 13; i < REQUEST_COUNT; i += 16)
            seed_story(step, sample_request(i), sample_request((i + 16) % REQUEST_COUNT));
    }
    seed_step(FLOOD, FLOOD_COUNT, get);
    seed_save();
}

FUZZ_TARGET(proxy, run, make_seeds)
