/* quic://: which questions go in datagrams, and when a stream takes over. */
#include "daemon/net/quic/quic.h"

#include "daemon/net/quic/load.h"
#include "daemon/upstream/datagram_socket.h"
#include "daemon/upstream/dns_request.h"
#include "daemon/upstream/transports.h"
#include "src/dns/message.h"

enum {
    DATAGRAM_TRIES = 6,          /* as Saif and Matrawy have it. Then a stream takes over. */
    DATAGRAM_TRIES_UNPROVEN = 2, /* on a connection that has not answered a datagram yet */
    STREAMS_ONLY_MS = 60 * 60 * 1000,
    FIRST_FLIGHT_MS = 100,
    DELIVERED_WAIT_MS = 8500, /* a gateway answers within 8 s, and repeats an answer that is lost */
    ACK_DELAY_MS = 50,        /* twice the usual max_ack_delay (RFC 9000 section 18.2) */
};

struct quic_upstream {
    struct dns_upstream dns;
    const struct quic *api;
    struct quic_client *client;
    uint64_t streams_only_until_ms;
};

struct doq_connection {
    struct connection base;
    struct quic_upstream *owner;
    struct datagram_socket socket;
    struct udp_peer path;
    struct quic_connection *quic;
    uint64_t first_sent_ms;
    bool sent_datagrams, datagrams_proven;
};

static struct doq_connection *doq_of(struct connection *c)
{
    return CONTAINER_OF(c, struct doq_connection, base);
}

static struct quic_status status_of(const struct doq_connection *c)
{
    return c->owner->api->status(c->quic);
}

/* Some servers announce datagrams because their QUIC library does, and know nothing of them. */
static void doubt_datagrams(struct doq_connection *c)
{
    if (c->sent_datagrams && !c->datagrams_proven)
        c->owner->streams_only_until_ms = now_ms() + STREAMS_ONLY_MS;
}

static void on_datagram_message(struct doq_connection *c, const struct quic_event *event)
{
    struct dns_transmission *t = dns_match(&c->base, event->message, event->len);

    /* With no request, it lost the race against the stream that took over. */
    if (t || (event->tag != 0 && !dns_find(&c->base, (uint32_t)event->tag))) {
        c->datagrams_proven = true;
        c->owner->streams_only_until_ms = 0;
    }
    if (!t || t->on_stream)
        return;
    c->base.upstream->protection = "QUIC datagrams";
    if (doc_load_u16(event->message + 2) & DOC_DNS_TC) {
        dns_request_of(&t->base)->was_truncated = true;
        dns_ask_again(t);
    } else {
        dns_answer(t, event->message, event->len);
    }
}

static void on_request_event(struct doq_connection *c, struct dns_transmission *t,
                             const struct quic_event *event)
{
    struct error why;

    if (event->kind == QUIC_STREAM_MESSAGE) {
        if (t->base.number >= DATAGRAM_TRIES_UNPROVEN)
            doubt_datagrams(c);
        c->base.upstream->protection = "QUIC streams";
        dns_answer(t, event->message, event->len);
    } else if (event->kind == QUIC_STREAM_ABANDONED) {
        fail(&why, "the server gave the question up: %s", event->why);
        dns_refuse(t, FAILURE_SERVER, why.text);
    } else if (event->kind == QUIC_DATAGRAM_DELIVERED) {
        /* The name is slow, or the answer lost: loss must be known to make that the likelier. */
        if (c->datagrams_proven && !t->base.request->is_reliable &&
            t->base.step == t->base.request->step && !pacing_is_noise(c->base.pacing, 2))
            request_defer(t->base.request, DELIVERED_WAIT_MS);
    } else if (!TAILQ_NEXT(&t->base, entry) || t->is_repeated) {
        /* A loss that the timer has not acted on, as far as the ID can tell. */
        request_resend(t->base.request);
    }
}

static void on_event(void *user, const struct quic_event *event)
{
    struct doq_connection *c = user;
    struct scheduler *scheduler = &c->owner->dns.scheduler;
    struct dns_transmission *t = dns_find(&c->base, (uint32_t)event->tag);

    if (c->base.state == CONNECTION_ENDED)
        return;
    switch (event->kind) {
    case QUIC_STREAM_MESSAGE:
    case QUIC_STREAM_ABANDONED:
    case QUIC_DATAGRAM_LOST:
    case QUIC_DATAGRAM_DELIVERED:
        if (t)
            on_request_event(c, t, event);
        break;
    case QUIC_DATAGRAM_MESSAGE:
        on_datagram_message(c, event);
        break;
    case QUIC_ESTABLISHED:
        connection_sample(&c->base, status_of(c).round_trip_us);
        connection_established(&c->base);
        /* The handshake's last packet is padded to 1200 bytes, so they travel for free. */
        scheduler_flush(scheduler);
        break;
    case QUIC_EARLY_DATA_REFUSED:
        c->sent_datagrams = false;
        scheduler_resend(scheduler);
        break;
    case QUIC_CLOSED_WITH_ERROR:
    case QUIC_CLOSED:
    case QUIC_UNTRUSTED:
        if (event->kind == QUIC_CLOSED_WITH_ERROR && c->base.state == CONNECTION_ESTABLISHED)
            doubt_datagrams(c);
        connection_fail(&c->base,
                        event->kind == QUIC_UNTRUSTED ? FAILURE_CERTIFICATE : FAILURE_HANDSHAKE,
                        "%s", event->why);
        break;
    }
}

static void on_trace(void *user, const struct trace *datagram, uint64_t tag)
{
    struct doq_connection *c = user;
    struct dns_transmission *t = datagram->dns ? dns_find(&c->base, (uint32_t)tag) : NULL;

    if (t)
        request_trace(t->base.request, datagram);
    else if (!datagram->dns)
        connection_trace(&c->base, datagram);
}

/* In an outage QUIC would repeat its first flight more often than probes are allowed. */
static void transmit(void *user, const struct udp_peer *to, const uint8_t *datagram, size_t len)
{
    struct doq_connection *c = user;

    (void)to;
    if (!c->first_sent_ms)
        c->first_sent_ms = now_ms();
    if (connection_may_repeat(&c->base) || now_ms() < c->first_sent_ms + FIRST_FLIGHT_MS)
        datagram_socket_send(&c->socket, datagram, len);
}

static bool on_datagram(struct datagram_socket *socket, const uint8_t *datagram, size_t len)
{
    struct doq_connection *c = doq_of(socket->connection);
    bool was_established = c->base.state == CONNECTION_ESTABLISHED;

    /* A Retry cannot be decrypted, and what it causes must not be muted. */
    if (!c->base.first_heard_ms)
        connection_progressed(&c->base);
    if (was_established)
        connection_bound_round_trip(&c->base, UINT64_C(2000) * status_of(c).probe_timeout_ms);
    if (!c->owner->api->receive(c->quic, &c->path, datagram, len))
        return true;
    if (was_established)
        connection_heard(&c->base);
    else
        connection_progressed(&c->base);
    scheduler_wake(&c->owner->dns.scheduler);
    return true;
}

static bool prefers_datagram(const struct doq_connection *c, const struct transmission *t)
{
    return !dns_request_of(t)->was_truncated && now_ms() >= c->owner->streams_only_until_ms &&
           t->number < (c->datagrams_proven ? DATAGRAM_TRIES : DATAGRAM_TRIES_UNPROVEN);
}

static enum send_result send_query(struct transmission *sent)
{
    struct dns_transmission *t = CONTAINER_OF(sent, struct dns_transmission, base);
    struct doq_connection *c = doq_of(sent->connection);
    struct quic_status status = status_of(c);
    uint8_t msg[DNS_WRITTEN_MAX];
    size_t len = dns_write_query(sent, msg);

    if (status.nearly_idle)
        connection_fail(&c->base, FAILURE_NONE, "the connection timed out");
    if (status.nearly_idle || !status.can_send)
        return SEND_BLOCKED;
    if (len <= status.datagram_room && prefers_datagram(c, sent)) {
        if (!c->owner->api->send_datagram(c->quic, msg, len))
            return SEND_BLOCKED;
        c->sent_datagrams = true;
        return SEND_DONE;
    }
    doc_store_u16(msg, 0); /* RFC 9250 section 4.2.1 */
    t->on_stream = c->owner->api->ask(c->quic, sent->id, msg, len);
    return t->on_stream ? SEND_RELIABLE : SEND_BLOCKED;
}

static void forget(struct transmission *sent)
{
    struct doq_connection *c = doq_of(sent->connection);

    if (CONTAINER_OF(sent, struct dns_transmission, base)->on_stream && !sent->is_answered &&
        c->base.state != CONNECTION_ENDED)
        c->owner->api->cancel(c->quic, sent->id, DOQ_REQUEST_CANCELLED);
}

static void ping(struct connection *base)
{
    doq_of(base)->owner->api->flush(doq_of(base)->quic, true);
}

static void open_connection(struct connection *base)
{
    struct doq_connection *c = doq_of(base);
    struct error why;

    c->owner = CONTAINER_OF(dns_upstream_of(base), struct quic_upstream, dns);
    c->path = (struct udp_peer){ .remote = base->remote, .local = base->local };
    if (!datagram_socket_open(&c->socket, base, on_datagram))
        return;
    c->quic = c->owner->api->connect(c->owner->client, &c->path, c, &why);
    if (!c->quic)
        connection_fail(base, FAILURE_OVERLOAD, "%s", why.text);
    else if (status_of(c).can_send)
        connection_ready(base);
}

static void close_connection(struct connection *base)
{
    struct doq_connection *c = doq_of(base);

    if (c->quic)
        c->owner->api->disconnect(c->quic);
    datagram_socket_close(&c->socket);
}

static bool init(struct dns_upstream *dns, struct error *error)
{
    static const struct quic_callbacks callbacks = { on_event, on_trace };
    struct quic_upstream *quic = CONTAINER_OF(dns, struct quic_upstream, dns);
    const struct quic_settings settings = { &dns->upstream.traffic, &callbacks, transmit, NULL };

    dns->upstream.protection = "QUIC";
    return (quic->api = quic_load(error)) &&
           (quic->client = quic->api->client_new(dns->upstream.config, &settings, error));
}

static void fini(struct dns_upstream *dns)
{
    struct quic_upstream *quic = CONTAINER_OF(dns, struct quic_upstream, dns);

    if (quic->client)
        quic->api->client_free(quic->client);
}

struct upstream *quic_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct dns_transport transport = {
        .upstream_size = sizeof(struct quic_upstream),
        .init = init,
        .fini = fini,
        .connection = { sizeof(struct doq_connection), open_connection, ping, close_connection },
        .send = send_query,
        .forget = forget,
        .pads = true,
        .ack_delay_ms = ACK_DELAY_MS,
    };

    return dns_upstream_new_over(&transport, config, error);
}
