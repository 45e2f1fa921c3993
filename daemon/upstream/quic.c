/* The quic:// upstream: which questions go in datagrams, and when a stream takes over. */
#include "daemon/net/quic/quic.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/format/edns.h"
#include "daemon/net/quic/load.h"
#include "daemon/upstream/encrypted.h"
#include "daemon/upstream/transports.h"

enum {
    /* Saif and Matrawy's: 200 ms, doubling, five retries. Then a stream takes over. */
    RETRY_FIRST_MS = 200,
    DATAGRAM_TRIES = 6,
    DATAGRAM_TRIES_UNPROVEN = 2, /* on a connection that has not answered a datagram yet */
    STREAMS_ONLY_MS = 60 * 60 * 1000,
};

struct quic_upstream {
    struct encrypted e;
    const struct quic *api;
    struct quic_client *client;
    struct quic_connection *connection;
    bool sent_datagrams, datagrams_proven; /* on this connection */
    uint64_t streams_only_until_ms;
};

static struct quic_upstream *quic_of(struct encrypted *e)
{
    return CONTAINER_OF(e, struct quic_upstream, e);
}

/* Some servers announce datagrams because their QUIC library does, and know nothing of them. */
static void doubt_datagrams(struct quic_upstream *quic)
{
    if (quic->sent_datagrams && !quic->datagrams_proven)
        quic->streams_only_until_ms = now_ms() + STREAMS_ONLY_MS;
}

static void note_answer(struct quic_upstream *quic, const char *protection)
{
    quic->e.upstream.protection = protection;
    encrypted_answered(&quic->e, quic->api->status(quic->connection).round_trip_us);
}

static void on_stream_message(struct quic_upstream *quic, struct request *request,
                              const struct quic_event *event)
{
    if (request->tries > DATAGRAM_TRIES_UNPROVEN)
        doubt_datagrams(quic);
    note_answer(quic, "QUIC streams");
    if (request_is_answered_by(request, event->message, event->len))
        request_answer(request, event->message, event->len);
    else
        request_fail(request, "the server's answer is malformed, or to another question");
}

static void on_datagram_message(struct quic_upstream *quic, struct request *request,
                                const struct quic_event *event)
{
    bool matches = request && event->tag == request->id &&
                   request_is_answered_by(request, event->message, event->len);

    /* With no request, it lost the race against the stream that took over. */
    if (matches || (!request && event->tag != 0)) {
        quic->datagrams_proven = true;
        quic->streams_only_until_ms = 0;
    }
    if (!matches)
        return;
    note_answer(quic, "QUIC datagrams");
    if (!(doc_load_u16(event->message + 2) & DOC_DNS_TC)) {
        request_answer(request, event->message, event->len);
    } else if (!request->on_stream) {
        request->was_truncated = true;
        request_send_again(request);
    }
}

static void on_abandoned(struct request *request, const char *why)
{
    struct error failure;

    fail(&failure, "the server gave the question up: %s", why);
    request_fail(request, failure.text);
}

static void on_event(void *user, const struct quic_event *event)
{
    struct quic_upstream *quic = user;
    struct request *request = request_find(&quic->e, event->tag);

    switch (event->kind) {
    case QUIC_STREAM_MESSAGE:
        if (request)
            on_stream_message(quic, request, event);
        break;
    case QUIC_STREAM_ABANDONED:
        if (request)
            on_abandoned(request, event->why);
        break;
    case QUIC_DATAGRAM_MESSAGE:
        on_datagram_message(quic, request, event);
        break;
    case QUIC_DATAGRAM_LOST:
        /* After the first try, the timer may have acted on this same loss already. */
        if (request && !request->on_stream && !request->is_waiting &&
            (request->tries == 1 ||
             now_us() - request->sent_us[(request->tries - 1) % REQUEST_IDS] >
                 quic->api->status(quic->connection).round_trip_us))
            request_send_again(request);
        break;
    case QUIC_ESTABLISHED:
        quic->e.established = true;
        /* The handshake's last packet is padded to 1200 bytes, so they travel for free. */
        encrypted_send_waiting(&quic->e);
        break;
    case QUIC_EARLY_DATA_REFUSED:
        quic->sent_datagrams = false;
        requests_start_over(&quic->e, NULL);
        break;
    case QUIC_CLOSED_WITH_ERROR:
        if (quic->e.established)
            doubt_datagrams(quic);
        encrypted_break(&quic->e, false, event->why);
        break;
    case QUIC_CLOSED:
    case QUIC_UNTRUSTED:
        encrypted_break(&quic->e, event->kind == QUIC_UNTRUSTED, event->why);
        break;
    }
}

static void on_trace(void *user, const struct trace *datagram, uint64_t tag)
{
    requests_trace(user, datagram, tag);
}

static void transmit(void *user, const struct udp_peer *to, const uint8_t *datagram, size_t len)
{
    (void)to;
    encrypted_transmit(user, datagram, len);
}

static bool quic_connect(struct encrypted *e, struct error *error)
{
    struct quic_upstream *quic = quic_of(e);

    quic->sent_datagrams = quic->datagrams_proven = false;
    quic->connection = quic->api->connect(quic->client, &e->path, error);
    return quic->connection != NULL;
}

static void quic_disconnect(struct encrypted *e)
{
    quic_of(e)->api->disconnect(quic_of(e)->client);
    quic_of(e)->connection = NULL;
}

static bool quic_receive(struct encrypted *e, const uint8_t *datagram, size_t len)
{
    return quic_of(e)->api->receive(quic_of(e)->connection, &e->path, datagram, len);
}

static bool prefers_datagram(const struct quic_upstream *quic, const struct request *request)
{
    return !request->was_truncated && now_ms() >= quic->streams_only_until_ms &&
           request->tries < (quic->datagrams_proven ? DATAGRAM_TRIES : DATAGRAM_TRIES_UNPROVEN);
}

static bool send_in_datagram(struct quic_upstream *quic, struct request *request, uint8_t *msg,
                             size_t len, uint32_t probe_timeout_ms)
{
    uint64_t wait_ms = probe_timeout_ms > RETRY_FIRST_MS ? probe_timeout_ms : RETRY_FIRST_MS;

    doc_store_u16(msg, request->id);
    if (!quic->api->send_datagram(quic->connection, msg, len))
        return false;
    quic->sent_datagrams = true;
    timer_after(&request->retry, wait_ms << request->tries);
    return true;
}

static bool quic_send(struct encrypted *e, struct request *request)
{
    struct quic_upstream *quic = quic_of(e);
    struct quic_status status = quic->api->status(quic->connection);
    uint8_t msg[2 * REQUEST_LEN_MAX];
    size_t len = request->query.len;

    if (status.nearly_idle)
        encrypted_break(e, false, "the connection timed out");
    if (status.nearly_idle || !status.can_send)
        return false;
    memcpy(msg, request->message, len);
    if (e->upstream.config->padding) {
        len = edns_ensure_opt(msg, len, sizeof msg, EDNS_UDP_SIZE);
        len = edns_pad(msg, len, sizeof msg, EDNS_QUERY_BLOCK);
    }
    if (len <= status.datagram_room && prefers_datagram(quic, request))
        return send_in_datagram(quic, request, msg, len, status.probe_timeout_ms);
    request->on_stream = quic->api->ask(quic->connection, request->id, msg, len);
    return request->on_stream;
}

static void quic_probe(struct encrypted *e)
{
    quic_of(e)->api->flush(quic_of(e)->connection, true);
}

/*
 * From a repeated packet QUIC would take the outage for its round trip, so this is a new
 * connection. The socket stays: on a slow link, the reply to the old one ends these repeats.
 */
static void quic_repeat_hello(struct encrypted *e)
{
    struct error error;

    quic_disconnect(e);
    requests_start_over(e, NULL);
    if (quic_connect(e, &error))
        e->upstream.traffic.retransmissions++;
    else
        encrypted_break(e, false, error.text);
}

static void quic_flush(struct encrypted *e)
{
    quic_of(e)->api->flush(quic_of(e)->connection, false);
}

static void quic_cancel(struct encrypted *e, const struct request *request)
{
    quic_of(e)->api->cancel(quic_of(e)->connection, request->id, DOQ_REQUEST_CANCELLED);
}

static void quic_free(struct encrypted *e)
{
    struct quic_upstream *quic = quic_of(e);

    if (quic->client)
        quic->api->client_free(quic->client);
    free(quic);
}

struct upstream *quic_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct carrier carrier = { quic_connect, quic_disconnect, quic_receive,
                                            quic_send,    quic_probe,      quic_repeat_hello,
                                            quic_free,    quic_flush,      quic_cancel };
    static const struct quic_callbacks callbacks = { on_event, on_trace };
    struct quic_upstream *quic = calloc(1, sizeof *quic);

    if (!quic) {
        fail(error, "out of memory");
        return NULL;
    }
    struct upstream *upstream = &quic->e.upstream;
    const struct quic_settings settings = { &upstream->traffic, &callbacks, transmit, quic };

    upstream->protection = "QUIC";
    if (encrypted_init(&quic->e, &carrier, config, error) && (quic->api = quic_load(error)) &&
        (quic->client = quic->api->client_new(config, &settings, error)))
        return upstream;
    upstream->ops->free(upstream);
    return NULL;
}
