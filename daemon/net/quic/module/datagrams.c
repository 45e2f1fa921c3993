/*
 * One DNS message to a DATAGRAM frame. A client's owner is told of a lost one, and decides. A
 * server's owner has forgotten the reply by then, so we keep it until it is acknowledged.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/net/quic/module/connection.h"
#include "src/dns/message.h"

enum {
    QUESTIONS_QUEUED_MAX = 32, /* further ones wait with the owner, their timers not yet running */
    REPLIES_KEPT_MAX = 512,    /* further ones are lost */
    REPLY_TRIES = 6,
};

static struct queued_message *datagram_new(const uint8_t *msg, size_t len)
{
    struct queued_message *queued =
        queued_message_new(QUIC_DATAGRAM_MESSAGE, doc_load_u16(msg), len);

    if (queued)
        memcpy(queued->bytes, msg, len);
    return queued;
}

static bool has_length_prefix(const uint8_t *data, size_t len)
{
    /* An ID can equal the length by chance. */
    return len >= LENGTH_LEN + DOC_DNS_HEADER_LEN && doc_load_u16(data) == len - LENGTH_LEN &&
           doc_dns_validate(data, len) != DOC_OK;
}

static int on_datagram(ngtcp2_conn *conn, uint32_t flags, const uint8_t *data, size_t len,
                       void *user)
{
    struct quic_connection *c = user;
    size_t skip = has_length_prefix(data, len) ? LENGTH_LEN : 0;
    struct queued_message *message =
        len >= DOC_DNS_HEADER_LEN ? datagram_new(data + skip, len - skip) : NULL;

    (void)conn;
    if (!message)
        return 0;
    contents_add(&c->contents, message->tag, false, message->len);
    return messages_accept(c, message, flags & NGTCP2_DATAGRAM_FLAG_0RTT);
}

static void release(struct quic_connection *c, struct queued_message *datagram)
{
    if (!datagram)
        return;
    c->datagram_count--;
    c->output_bytes -= datagram->len;
    free(datagram);
}

/* Takes the reply with that ID out of those that await an acknowledgement, or returns NULL. */
static struct queued_message *take_kept(struct quic_connection *c, uint64_t id)
{
    struct queued_message *reply;

    STAILQ_FOREACH(reply, &c->kept_replies, link)
    {
        if (reply->tag == id) {
            STAILQ_REMOVE(&c->kept_replies, reply, queued_message, link);
            break;
        }
    }
    return reply;
}

static int on_acknowledged(ngtcp2_conn *conn, uint64_t id, void *user)
{
    if (!ngtcp2_conn_is_server(conn))
        return messages_announce(user, QUIC_DATAGRAM_DELIVERED, id, 0);
    release(user, take_kept(user, id));
    return 0;
}

static int on_lost(ngtcp2_conn *conn, uint64_t id, void *user)
{
    struct quic_connection *c = user;

    if (!ngtcp2_conn_is_server(conn))
        return messages_announce(c, QUIC_DATAGRAM_LOST, id, 0);
    struct queued_message *reply = take_kept(c, id);

    if (reply) {
        STAILQ_INSERT_TAIL(&c->datagrams, reply, link);
        c->settings->traffic->retransmissions++;
        c->has_output = true;
    }
    return 0;
}

void datagrams_set_callbacks(ngtcp2_callbacks *callbacks)
{
    callbacks->recv_datagram = on_datagram;
    callbacks->ack_datagram = on_acknowledged;
    callbacks->lost_datagram = on_lost;
}

bool datagrams_send(struct quic_connection *c, const uint8_t *msg, size_t len)
{
    unsigned max = ngtcp2_conn_is_server(c->conn) ? REPLIES_KEPT_MAX : QUESTIONS_QUEUED_MAX;

    /* The client has asked again, so this one replaces the earlier reply. */
    release(c, take_kept(c, doc_load_u16(msg)));
    bool has_room = c->datagram_count < max && c->output_bytes + len <= OUTPUT_MAX;
    struct queued_message *datagram = has_room ? datagram_new(msg, len) : NULL;

    if (!datagram)
        return false;
    STAILQ_INSERT_TAIL(&c->datagrams, datagram, link);
    c->datagram_count++;
    c->output_bytes += len;
    connection_wake(c);
    return true;
}

void datagrams_dequeue(struct quic_connection *c, bool was_sent)
{
    struct queued_message *datagram = STAILQ_FIRST(&c->datagrams);

    STAILQ_REMOVE_HEAD(&c->datagrams, link);
    if (was_sent && ngtcp2_conn_is_server(c->conn) && ++datagram->tries < REPLY_TRIES)
        STAILQ_INSERT_TAIL(&c->kept_replies, datagram, link);
    else
        release(c, datagram);
}

void datagrams_forget(struct quic_connection *c)
{
    while (!STAILQ_EMPTY(&c->datagrams))
        datagrams_dequeue(c, false);
    while (!STAILQ_EMPTY(&c->kept_replies))
        release(c, take_kept(c, STAILQ_FIRST(&c->kept_replies)->tag));
}
