/*
 * The framing of tls:// and https://, with the input as their server, and TLS taken out. Only a
 * valid response to the question is passed on, and every lookup ends once the server behaves.
 */
#include <string.h>

#include "daemon/net/stream_client.h"
#include "daemon/upstream/dns_request.h"
#include "daemon/upstream/transports.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

bool __real_stream_client_open(struct stream_client *stream, int fd, SSL *ssl,
                               const struct stream_client_events *events);
bool __wrap_stream_client_open(struct stream_client *stream, int fd, SSL *ssl,
                               const struct stream_client_events *events);
void __wrap_SSL_get0_alpn_selected(const SSL *ssl, const uint8_t **protocol, unsigned *len);

enum { LOOKUPS = 3, STEPS_MAX = 64 };
enum { START, CANCEL, WAIT, ANSWER, ANSWER_WITH, FRAME, NOISE, STEP_COUNT };
enum { DATA, HEADERS, SETTINGS = 4, GOAWAY = 7, END_STREAM = 1, END_HEADERS = 4 };

static struct streams {
    struct upstream *upstream;
    bool is_http;
    SSL *unused_ssl;
    size_t socket, greeted_socket;
    struct open_lookup {
        struct upstream_request *request;
        struct piece query;
    } lookups[LOOKUPS];
} streams;

bool __wrap_stream_client_open(struct stream_client *stream, int fd, SSL *ssl,
                               const struct stream_client_events *events)
{
    SSL_free(streams.unused_ssl);
    streams.unused_ssl = ssl;
    return __real_stream_client_open(stream, fd, NULL, events);
}

void __wrap_SSL_get0_alpn_selected(const SSL *ssl, const uint8_t **protocol, unsigned *len)
{
    CHECK(!ssl);
    *protocol = (const uint8_t *)"h2";
    *len = 2;
}

static void on_sent(size_t socket, bool on_stream, struct piece bytes)
{
    CHECK(on_stream && bytes.len > 0);
    streams.socket = socket;
}

static void on_reply(void *user, const struct upstream_reply *reply)
{
    struct open_lookup *lookup = user;

    CHECK(lookup->request);
    lookup->request = NULL;
    if (reply->message)
        CHECK(doc_dns_validate(reply->message, reply->len) == DOC_OK &&
              doc_dns_answers(reply->message, reply->len, lookup->query.bytes, lookup->query.len));
    else
        CHECK(reply->code != FAILURE_NONE && is_printable(reply->failure));
}

static void cancel(struct open_lookup *lookup)
{
    if (lookup->request)
        streams.upstream->ops->cancel(lookup->request);
    lookup->request = NULL;
}

static void start(struct open_lookup *lookup, uint8_t sample)
{
    cancel(lookup);
    lookup->query = sample_query(sample % SAMPLE_COUNT);
    struct upstream_query query = { lookup->query.bytes, lookup->query.len, .on_reply = on_reply,
                                    .user = lookup };

    lookup->request = streams.upstream->ops->start(streams.upstream, &query, &(struct error){ "" });
    CHECK(lookup->request);
}

static void send_frame(uint8_t type, uint8_t flags, uint32_t stream, struct piece payload)
{
    struct doc_writer w = message_writer();

    doc_writer_uint(&w, (uint32_t)payload.len, streams.is_http ? 3 : 2);
    if (streams.is_http) {
        doc_writer_u8(&w, type);
        doc_writer_u8(&w, flags);
        doc_writer_u32(&w, stream);
    }
    doc_writer_bytes(&w, payload.bytes, payload.len);
    client_socket_deliver_to(streams.socket, piece_of(w.buf, w.len));
}

/* Over HTTP, `stream` counts the connection's requests. */
static void answer(const struct open_lookup *lookup, uint32_t stream, struct piece message)
{
    /* HPACK: status 200, content-type, and age. */
    static const char fields[] = "\x88\x0f\x10\27application/dns-message\x0f\x06\0015";

    if (!lookup->request)
        return;
    const struct request *request =
        &CONTAINER_OF(lookup->request, struct dns_request, handle)->base;
    const struct transmission *last = TAILQ_LAST(&request->transmissions, transmissions);

    message = piece_of(message.bytes, message.len);
    if (streams.is_http)
        send_frame(HEADERS, END_HEADERS, 2 * stream + 1, piece_of(fields, sizeof fields - 1));
    else if (last && message.len >= 2)
        doc_store_u16(message.bytes, (uint16_t)last->id);
    send_frame(DATA, END_STREAM, 2 * stream + 1, message);
}

static void pass_time(uint64_t ms)
{
    clock_advance(ms);
    client_streams_connect();
    clock_advance(0);
    if (streams.is_http && streams.greeted_socket != streams.socket)
        send_frame(SETTINGS, 0, 0, piece_of(NULL, 0));
    streams.greeted_socket = streams.socket;
}

static void take_step(struct doc_reader *input)
{
    uint8_t byte = doc_reader_u8(input), value = doc_reader_u8(input);
    struct open_lookup *lookup = &streams.lookups[byte / STEP_COUNT % LOOKUPS];
    unsigned step = byte % STEP_COUNT;

    if (step == START)
        start(lookup, value);
    else if (step == CANCEL)
        cancel(lookup);
    else if (step == WAIT)
        clock_advance(UINT64_C(40) * value);
    else if (step == ANSWER)
        answer(lookup, value / SAMPLE_COUNT % 4, sample_response(value % SAMPLE_COUNT));
    else if (step == ANSWER_WITH)
        answer(lookup, value % 4, take_piece(input));
    else if (step == FRAME)
        send_frame(value % 16, byte / STEP_COUNT, value / 16, take_piece(input));
    else
        client_socket_deliver_to(streams.socket, take_piece(input)); /* an empty one ends it */
    pass_time(0);
}

/* On a new connection, since the input may have spoilt the old one. */
static void behave(void)
{
    struct open_lookup *lookup = &streams.lookups[0];

    for (size_t i = 0; i < LOOKUPS; i++)
        cancel(&streams.lookups[i]);
    start(lookup, 0);
    for (unsigned tries = 0; lookup->request; tries++) {
        size_t old = streams.socket;

        CHECK(tries < 4000);
        client_socket_deliver_to(old, piece_of("", 0));
        pass_time(tries ? 50 : 0);
        if (streams.socket != old)
            answer(lookup, 0, sample_response(0));
    }
}

static void run(struct doc_reader *input)
{
    bool is_http = doc_reader_u8(input) % 2;
    const struct config *config = config_of(is_http ? "[Upstream]\nURI=https://192.0.2.9/q\n"
                                                    : "[Upstream]\nURI=tls://192.0.2.9\n");
    struct error error;

    system_reset();
    client_socket_reset();
    on_socket_sent = on_sent;
    streams = (struct streams){ .is_http = is_http };
    streams.upstream = (is_http ? https_upstream_new : tls_upstream_new)(config->upstreams, &error);
    CHECK(streams.upstream);
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++)
        take_step(input);
    behave();
    streams.upstream->ops->free(streams.upstream);
    SSL_free(streams.unused_ssl);
    streams.unused_ssl = NULL;
    CHECK(!has_timers());
}

static void make_seeds(void)
{
    for (size_t index = 0; index < (size_t)2 * SAMPLE_COUNT; index++) {
        uint8_t sample = (uint8_t)(index / 2);
        const uint8_t steps[] = { index % 2, START,  sample, START + STEP_COUNT,
                                  0,         ANSWER, sample, FRAME,
                                  GOAWAY,    8,      0,      0,
                                  0,         1,      0,      0,
                                  0,         0,      WAIT,   50 };

        doc_writer_bytes(&seed, steps, sizeof steps);
        seed_save();
    }
}

FUZZ_TARGET(streams, run, make_seeds)
