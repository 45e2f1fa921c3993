/* Events for the owner, and DNS messages on streams (RFC 9250 section 4.2). */
#include <stdlib.h>
#include <string.h>

#include "daemon/format/edns.h"
#include "daemon/net/quic/module/connection.h"

enum { OPCODE_SHIFT = 11, OPCODE_QUERY = 0, OPCODE_NOTIFY = 4 };

struct queued_message *queued_message_new(enum quic_event_kind kind, uint64_t tag, size_t len)
{
    struct queued_message *queued = malloc(sizeof *queued + len);

    if (queued)
        *queued = (struct queued_message){ .kind = kind, .tag = tag, .len = len };
    return queued;
}

int messages_announce(struct quic_connection *c, enum quic_event_kind kind, uint64_t tag,
                      uint64_t code)
{
    struct queued_message *queued = queued_message_new(kind, tag, 0);

    if (!queued)
        return NGTCP2_ERR_CALLBACK_FAILURE;
    queued->code = code;
    STAILQ_INSERT_TAIL(&c->events, queued, link);
    return 0;
}

/* An answer that came together with the end of the connection still counts. */
void messages_deliver(struct quic_connection *c)
{
    for (struct queued_message *queued; (queued = STAILQ_FIRST(&c->events)); free(queued)) {
        struct quic_event event = { queued->kind, queued->tag, queued->bytes, queued->len,
                                    doq_error_text(queued->code) };

        STAILQ_REMOVE_HEAD(&c->events, link);
        if (event.kind == QUIC_ESTABLISHED && c->established && !c->is_closed)
            c->established(c);
        c->settings->callbacks->event(c->user, &event);
    }
}

void contents_add(struct contents *contents, uint64_t tag, bool on_stream, size_t len)
{
    if (contents->dns == 0)
        *contents = (struct contents){ .tag = tag, .on_stream = on_stream };
    contents->dns += len;
}

static void stream_add(struct quic_connection *c, struct stream *stream, uint64_t tag)
{
    stream->tag = tag;
    stream->wanted = true;
    TAILQ_INSERT_TAIL(&c->streams, stream, link);
    c->stream_count++;
}

static void stream_free(struct quic_connection *c, struct stream *stream)
{
    TAILQ_REMOVE(&c->streams, stream, link);
    c->stream_count--;
    c->output_bytes -= stream->output_len;
    free(stream->input);
    free(stream->output);
    free(stream);
}

void messages_forget(struct quic_connection *c)
{
    for (struct stream *stream = TAILQ_FIRST(&c->streams), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        stream_free(c, stream);
    }
    datagrams_forget(c);
}

/* RFC 9250 section 4.3.3. */
static int protocol_error(struct quic_connection *c, const char *what)
{
    c->broke_protocol = true;
    fail(&c->why, "the %s sent %s", ngtcp2_conn_is_server(c->conn) ? "client" : "server", what);
    return NGTCP2_ERR_CALLBACK_FAILURE;
}

int messages_accept(struct quic_connection *c, struct queued_message *message, bool early)
{
    unsigned opcode = (doc_load_u16(message->bytes + 2) & DOC_DNS_OPCODE_MASK) >> OPCODE_SHIFT;
    const char *fault = NULL;

    if (message->kind == QUIC_STREAM_MESSAGE && doc_load_u16(message->bytes) != 0)
        fault = "an ID other than 0 on a stream";
    else if (edns_has_option(message->bytes, message->len, EDNS_TCP_KEEPALIVE))
        fault = "the edns-tcp-keepalive option";
    else if (early && opcode != OPCODE_QUERY && opcode != OPCODE_NOTIFY)
        fault = "a request in 0-RTT data that must not be replayed";
    if (fault) {
        free(message);
        return protocol_error(c, fault);
    }
    STAILQ_INSERT_TAIL(&c->events, message, link);
    return 0;
}

static int begin_input(struct quic_connection *c, struct stream *stream)
{
    size_t len = doc_load_u16(stream->length);

    if (len < DOC_DNS_HEADER_LEN || (ngtcp2_conn_is_server(c->conn) && len > QUERY_MAX))
        return protocol_error(c, "a message of a length that is out of bounds");
    stream->input = queued_message_new(QUIC_STREAM_MESSAGE, stream->tag, len);
    return stream->input ? 0 : NGTCP2_ERR_CALLBACK_FAILURE;
}

static int take_bytes(struct quic_connection *c, struct stream *stream, const uint8_t *data,
                      size_t len)
{
    for (; len > 0 && stream->received < LENGTH_LEN; len--)
        stream->length[stream->received++] = *data++;
    if (stream->received < LENGTH_LEN)
        return 0;
    if (!stream->input && begin_input(c, stream) != 0)
        return NGTCP2_ERR_CALLBACK_FAILURE;
    size_t have = stream->received - LENGTH_LEN;

    if (len > stream->input->len - have)
        return protocol_error(c, "more than one message on a stream");
    if (len > 0)
        memcpy(stream->input->bytes + have, data, len);
    stream->received += len;
    contents_add(&c->contents, stream->tag, true, len);
    return 0;
}

static int on_stream_data(ngtcp2_conn *conn, uint32_t flags, int64_t id, uint64_t offset,
                          const uint8_t *data, size_t len, void *user, void *stream_user)
{
    struct quic_connection *c = user;
    struct stream *stream = stream_user;

    (void)id;
    (void)offset;
    ngtcp2_conn_extend_max_offset(conn, len);
    if (!stream || !stream->wanted)
        return 0;
    int result = take_bytes(c, stream, data, len);
    struct queued_message *message = stream->input;

    if (result != 0 || !(flags & NGTCP2_STREAM_DATA_FLAG_FIN))
        return result;
    if (!message || stream->received < LENGTH_LEN + message->len)
        return protocol_error(c, "a stream that ends within its message");
    stream->input = NULL;
    stream->wanted = ngtcp2_conn_is_server(conn);
    return messages_accept(c, message, flags & NGTCP2_STREAM_DATA_FLAG_0RTT);
}

static int on_stream_open(ngtcp2_conn *conn, int64_t id, void *user)
{
    struct stream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return NGTCP2_ERR_CALLBACK_FAILURE;
    stream->id = id;
    stream_add(user, stream, (uint64_t)id);
    return ngtcp2_conn_set_stream_user_data(conn, id, stream);
}

static int abandon(struct quic_connection *c, struct stream *stream, uint64_t code)
{
    if (!stream || !stream->wanted)
        return 0;
    stream->wanted = false;
    return messages_announce(c, QUIC_STREAM_ABANDONED, stream->tag, code);
}

/* RFC 9250 section 4.3.1. */
static int on_stream_reset(ngtcp2_conn *conn, int64_t id, uint64_t final_size, uint64_t code,
                           void *user, void *stream_user)
{
    (void)final_size;
    if (ngtcp2_conn_shutdown_stream_write(conn, 0, id, DOQ_REQUEST_CANCELLED) != 0)
        return NGTCP2_ERR_CALLBACK_FAILURE;
    return abandon(user, stream_user, code);
}

static int on_stream_close(ngtcp2_conn *conn, uint32_t flags, int64_t id, uint64_t code, void *user,
                           void *stream_user)
{
    struct quic_connection *c = user;
    int result = abandon(c, stream_user, code);

    (void)flags;
    c->settings->traffic->retransmissions += ngtcp2_conn_get_stream_loss_count(conn, id);
    if (stream_user)
        stream_free(c, stream_user);
    /* A MAX_STREAMS frame after every stream would cost bytes and often a packet of its own. */
    if (ngtcp2_conn_is_server(conn) && ++c->streams_to_credit == STREAM_CREDIT_BATCH) {
        ngtcp2_conn_extend_max_streams_bidi(conn, c->streams_to_credit);
        c->streams_to_credit = 0;
    }
    return result;
}

void messages_set_callbacks(ngtcp2_callbacks *callbacks)
{
    callbacks->recv_stream_data = on_stream_data;
    callbacks->stream_open = on_stream_open;
    callbacks->stream_reset = on_stream_reset;
    callbacks->stream_close = on_stream_close;
}

static bool set_output(struct quic_connection *c, struct stream *stream, const uint8_t *msg,
                       size_t len)
{
    stream->output = malloc(LENGTH_LEN + len);
    if (!stream->output)
        return false;
    doc_store_u16(stream->output, (uint16_t)len);
    memcpy(stream->output + LENGTH_LEN, msg, len);
    stream->output_len = LENGTH_LEN + len;
    c->output_bytes += stream->output_len;
    connection_wake(c);
    return true;
}

bool messages_ask(struct quic_connection *c, uint64_t tag, const uint8_t *msg, size_t len)
{
    if (c->stream_count == STREAMS_MAX || ngtcp2_conn_get_streams_bidi_left(c->conn) == 0)
        return false;
    struct stream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return false;
    stream_add(c, stream, tag);
    if (set_output(c, stream, msg, len) &&
        ngtcp2_conn_open_bidi_stream(c->conn, &stream->id, stream) == 0)
        return true;
    stream_free(c, stream);
    return false;
}

/* The stream with that tag, which the owner then has no more to do with. */
static struct stream *release(struct quic_connection *c, uint64_t tag)
{
    struct stream *stream;

    TAILQ_FOREACH(stream, &c->streams, link) {
        if (stream->wanted && stream->tag == tag) {
            stream->wanted = false;
            break;
        }
    }
    return stream;
}

static void reset(struct quic_connection *c, struct stream *stream, enum doq_error code)
{
    stream->written = stream->output_len;
    (void)ngtcp2_conn_shutdown_stream(c->conn, 0, stream->id, code);
    connection_wake(c);
}

void messages_reply(struct quic_connection *c, uint64_t tag, const uint8_t *msg, size_t len)
{
    struct stream *stream = release(c, tag);

    if (!stream)
        return;
    if (c->output_bytes + LENGTH_LEN + len > OUTPUT_MAX)
        reset(c, stream, DOQ_EXCESSIVE_LOAD);
    else if (!set_output(c, stream, msg, len))
        reset(c, stream, DOQ_INTERNAL_ERROR);
}

void messages_cancel(struct quic_connection *c, uint64_t tag, enum doq_error code)
{
    struct stream *stream = release(c, tag);

    if (stream)
        reset(c, stream, code);
}
