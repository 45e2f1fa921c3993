/* tls:// (RFC 7858), with the strict profile of RFC 8310. */
#include "daemon/upstream/tls_stream.h"
#include "daemon/upstream/transports.h"

static struct tls_stream *stream_of(struct connection *c)
{
    return CONTAINER_OF(c, struct tls_stream, base);
}

static void on_opened(struct stream_client *stream)
{
    connection_established(&CONTAINER_OF(stream, struct tls_stream, stream)->base);
}

static size_t on_input(struct stream_client *stream, const uint8_t *bytes, size_t len)
{
    struct tls_stream *s = CONTAINER_OF(stream, struct tls_stream, stream);
    size_t used = stream_message_len(bytes, len);

    if (used == 0)
        return 0;
    const uint8_t *msg = bytes + STREAM_PREFIX_LEN;
    struct dns_transmission *t =
        used >= STREAM_PREFIX_LEN + sizeof(uint16_t) ? dns_find(&s->base, doc_load_u16(msg)) : NULL;

    tls_stream_note(s, t ? &t->base : NULL, false, used - STREAM_PREFIX_LEN);
    if (t)
        dns_answer(t, msg, used - STREAM_PREFIX_LEN);
    else
        connection_heard(&s->base);
    return used;
}

static enum send_result send_query(struct transmission *t)
{
    struct tls_stream *s = stream_of(t->connection);
    uint8_t msg[DNS_WRITTEN_MAX];
    size_t len = dns_write_query(t, msg);

    if (!stream_client_write_message(&s->stream, msg, len))
        return SEND_BLOCKED;
    tls_stream_note(s, t, true, len);
    return SEND_RELIABLE;
}

static void ping(struct connection *c)
{
    uint8_t msg[DNS_WRITTEN_MAX];
    size_t len = dns_write_ping(c, 1, msg);

    if (stream_client_write_message(&stream_of(c)->stream, msg, len))
        tls_stream_note(stream_of(c), NULL, true, len);
}

static void open_connection(struct connection *c)
{
    static const struct stream_client_events events = { on_opened, on_input, tls_stream_on_ended };

    tls_stream_open(c, &events);
}

static bool init(struct dns_upstream *dns, struct error *error)
{
    return tls_upstream_init(dns, "dot", error);
}

struct upstream *tls_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct dns_transport transport = {
        .upstream_size = sizeof(struct tls_upstream),
        .init = init,
        .fini = tls_upstream_fini,
        .connection = { sizeof(struct tls_stream), open_connection, ping, tls_stream_close },
        .send = send_query,
        .pads = true,
    };

    return dns_upstream_new_over(&transport, config, error);
}
