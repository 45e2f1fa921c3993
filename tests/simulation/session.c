/* CoAP over UDP without libcoap, whose sockets and clock cannot be faked. It repeats nothing. */
#include "daemon/upstream/coap/session.h"

#include "daemon/upstream/datagram_socket.h"

struct session {
    struct connection base;
    struct datagram_socket socket;
};

static struct datagram_socket *socket_of(struct connection *c)
{
    return &CONTAINER_OF(c, struct session, base)->socket;
}

static size_t send_message(struct connection *c, struct doc_coap_header header,
                           const struct doc_coap_message *rest)
{
    uint8_t bytes[1232];
    struct doc_coap_writer w;

    doc_coap_begin(&w, bytes, sizeof bytes, &header);
    if (rest) {
        doc_writer_bytes(&w.out, rest->options, rest->options_len);
        doc_coap_put_payload(&w, rest->payload, rest->payload_len);
    }
    datagram_socket_send(socket_of(c), bytes, w.out.len);
    return w.out.len;
}

static uint16_t next_id(void)
{
    static uint16_t id;

    return id++;
}

struct wire_size session_send(struct connection *c, const struct doc_coap_message *message)
{
    struct doc_coap_header header = message->header;

    header.id = next_id();
    return (struct wire_size){ .coap = send_message(c, header, message) };
}

static void ping(struct connection *c)
{
    send_message(c, (struct doc_coap_header){ .type = DOC_COAP_CON, .id = next_id() }, NULL);
}

static bool on_datagram(struct datagram_socket *socket, const uint8_t *datagram, size_t len)
{
    struct connection *c = socket->connection;
    struct doc_coap_message m;

    if (doc_coap_parse(&m, (uint8_t *)datagram, len) != DOC_OK)
        return true;
    if (m.header.type == DOC_COAP_CON)
        send_message(c, (struct doc_coap_header){ .type = DOC_COAP_ACK, .id = m.header.id }, NULL);
    if (m.header.type == DOC_COAP_RST)
        connection_heard(c);
    else if (DOC_COAP_CLASS(m.header.code) >= 2)
        session_owner(c)->on_message(c, &m, (struct wire_size){ .coap = len });
    return true;
}

static void open_session(struct connection *c)
{
    if (datagram_socket_open(socket_of(c), c, on_datagram))
        connection_ready(c);
}

static void close_session(struct connection *c)
{
    datagram_socket_close(socket_of(c));
}

const struct connection_ops session_ops = { sizeof(struct session), open_session, ping,
                                            close_session };
