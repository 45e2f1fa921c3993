/* Packs what waits into as few packets as it takes. */
#include <string.h>

#include "daemon/net/quic/module/connection.h"

/* ngtcp2 wants the same arguments in every call that adds to one packet. */
struct packet {
    ngtcp2_path_storage path;
    ngtcp2_tstamp now;
    uint8_t bytes[PACKET_MAX];
};

static const char *summarize(const struct contents *contents, bool is_handshake)
{
    if (contents->dns == 0)
        return is_handshake ? "QUIC handshake" : "QUIC control";
    return contents->on_stream ? "QUIC stream" : "QUIC datagram";
}

void output_trace(struct quic_connection *c, bool sent, const uint8_t *datagram, size_t len)
{
    struct contents contents = c->contents;
    /* A packet that fills a gap releases the data of later ones too. */
    size_t dns = contents.dns < len ? contents.dns : len;
    struct trace trace = { sent, .quic = len - dns, .dns = dns,
                           .summary = summarize(&contents, datagram[0] & LONG_HEADER_BIT) };

    c->contents.dns = 0;
    if (c->settings->callbacks->trace)
        c->settings->callbacks->trace(c->user, &trace, contents.tag);
}

static void packet_init(struct packet *packet)
{
    ngtcp2_path_storage_zero(&packet->path);
    packet->now = now_ns();
}

static void transmit(struct quic_connection *c, const struct packet *packet, size_t len)
{
    const ngtcp2_path *path = &packet->path.path;
    struct udp_peer to = { .interface = c->interface };

    memcpy(&to.remote, path->remote.addr, path->remote.addrlen);
    memcpy(&to.local, path->local.addr, path->local.addrlen);
    c->settings->transmit(c->settings->user, &to, packet->bytes, len);
    output_trace(c, true, packet->bytes, len);
}

static ngtcp2_ssize add_datagram(struct quic_connection *c, struct packet *packet)
{
    struct queued_message *datagram = STAILQ_FIRST(&c->datagrams);
    int accepted = 0;
    ngtcp2_ssize result =
        ngtcp2_conn_write_datagram(c->conn, &packet->path.path, NULL, packet->bytes,
                                   sizeof packet->bytes, &accepted, NGTCP2_WRITE_DATAGRAM_FLAG_MORE,
                                   datagram->tag, datagram->bytes, datagram->len, packet->now);
    bool unfit = result == NGTCP2_ERR_INVALID_STATE || result == NGTCP2_ERR_INVALID_ARGUMENT;

    if (accepted)
        contents_add(&c->contents, datagram->tag, false, datagram->len);
    if (accepted || unfit)
        datagrams_dequeue(c, accepted);
    return unfit ? NGTCP2_ERR_WRITE_MORE : result;
}

static void note_written(struct quic_connection *c, struct stream *stream, size_t len)
{
    size_t from = stream->written > LENGTH_LEN ? stream->written : LENGTH_LEN;

    stream->written += len;
    if (stream->written > from)
        contents_add(&c->contents, stream->tag, true, stream->written - from);
}

static ngtcp2_ssize add_stream(struct quic_connection *c, struct packet *packet,
                               struct stream *stream)
{
    ngtcp2_ssize taken = -1;
    ngtcp2_ssize result = ngtcp2_conn_write_stream(
        c->conn, &packet->path.path, NULL, packet->bytes, sizeof packet->bytes, &taken,
        NGTCP2_WRITE_STREAM_FLAG_MORE | NGTCP2_WRITE_STREAM_FLAG_FIN, stream->id,
        stream->output + stream->written, stream->output_len - stream->written, packet->now);

    if (taken > 0)
        note_written(c, stream, (size_t)taken);
    if (result == NGTCP2_ERR_STREAM_DATA_BLOCKED)
        stream->blocked = true;
    else if (result == NGTCP2_ERR_STREAM_SHUT_WR || result == NGTCP2_ERR_STREAM_NOT_FOUND)
        stream->written = stream->output_len;
    else
        return result;
    return NGTCP2_ERR_WRITE_MORE;
}

static struct stream *next_to_write(const struct quic_connection *c)
{
    struct stream *stream;

    TAILQ_FOREACH(stream, &c->streams, link)
        if (stream->written < stream->output_len && !stream->blocked)
            break;
    return stream;
}

/* Datagrams and streams lead a packet in turn, or on a full link one would starve the other. */
static ngtcp2_ssize add_next(struct quic_connection *c, struct packet *packet)
{
    struct stream *stream = next_to_write(c);

    if (!STAILQ_EMPTY(&c->datagrams) && !(stream && c->streams_lead))
        return add_datagram(c, packet);
    if (stream)
        return add_stream(c, packet, stream);
    return ngtcp2_conn_write_pkt(c->conn, &packet->path.path, NULL, packet->bytes,
                                 sizeof packet->bytes, packet->now);
}

int output_send(struct quic_connection *c)
{
    struct packet packet;
    struct stream *stream;
    ngtcp2_ssize result;

    packet_init(&packet);
    while ((result = add_next(c, &packet)) != 0) {
        if (result > 0) {
            c->streams_lead = !c->streams_lead;
            transmit(c, &packet, (size_t)result);
        } else if (result != NGTCP2_ERR_WRITE_MORE) {
            return (int)result;
        }
    }
    ngtcp2_conn_update_pkt_tx_time(c->conn, packet.now);
    c->has_output = !STAILQ_EMPTY(&c->datagrams);
    TAILQ_FOREACH(stream, &c->streams, link) {
        c->has_output |= stream->written < stream->output_len;
        stream->blocked = false;
    }
    return 0;
}

void output_close(struct quic_connection *c, const ngtcp2_ccerr *error)
{
    struct packet packet;

    packet_init(&packet);
    ngtcp2_ssize len = ngtcp2_conn_write_connection_close(
        c->conn, &packet.path.path, NULL, packet.bytes, sizeof packet.bytes, error, packet.now);

    if (len > 0)
        transmit(c, &packet, (size_t)len);
}
