#include "daemon/net/sockets.h"
#include "daemon/net/stream.h"
#include "daemon/net/udp.h"
#include "tests/fuzz/fake.h"

void (*on_datagram_sent)(size_t peer, struct piece datagram);
void (*on_stream_written)(struct piece bytes);

static struct udp_socket {
    udp_receive_fn *receive;
    void *user;
} udp;

static struct stream_server {
    const struct stream_protocol *protocol;
    void *user;
} server;

static struct stream {
    void *connection;
    bool held, finished;
} client;

struct udp_socket *udp_socket_new(const struct address *address, struct traffic *traffic,
                                  udp_receive_fn *receive, void *user, struct error *error)
{
    (void)address;
    (void)traffic;
    (void)error;
    udp = (struct udp_socket){ receive, user };
    return &udp;
}

void udp_socket_free(struct udp_socket *socket)
{
    socket->receive = NULL;
}

void udp_socket_send(struct udp_socket *socket, const struct udp_peer *peer,
                     const uint8_t *datagram, size_t len)
{
    CHECK(socket->receive);
    on_datagram_sent(address_port(&peer->remote) - 1U, piece_of(datagram, len));
}

void datagram_deliver(size_t peer, struct piece datagram)
{
    uint8_t address[] = { 192, 0, 2, (uint8_t)peer };
    struct udp_peer from = { .remote = address_from_bytes(address, 4, (uint16_t)(peer + 1)),
                             .local = address_from_bytes((const uint8_t[]){ 192, 0, 2, 8 }, 4, 0) };

    udp.receive(udp.user, &from, piece_of(datagram.bytes, datagram.len).bytes, datagram.len);
}

int socket_listen(const struct address *address, int type, struct error *error)
{
    (void)address;
    (void)type;
    (void)error;
    return 0;
}

int socket_listen_unix(const char *path, struct error *error)
{
    (void)path;
    (void)error;
    return 0;
}

struct stream_server *stream_server_new(int fd, const struct stream_protocol *protocol, void *user,
                                        struct error *error)
{
    (void)fd;
    (void)error;
    server = (struct stream_server){ protocol, user };
    return &server;
}

void stream_server_free(struct stream_server *stream_server)
{
    if (client.connection)
        stream_server->protocol->close(client.connection);
    client.connection = NULL;
}

void stream_connect(bool privileged)
{
    struct stream_peer peer = { address_from_bytes((const uint8_t[]){ 192, 0, 2, 1 }, 4, 1),
                                privileged ? 0 : 54321 };

    stream_server_free(&server);
    client = (struct stream){ .connection = server.protocol->open(server.user, &client, &peer) };
}

size_t stream_deliver(struct piece bytes)
{
    return client.finished ? 0
                           : server.protocol->receive(client.connection, bytes.bytes, bytes.len);
}

bool stream_is_held(void)
{
    return client.held;
}

void stream_write(struct stream *stream, const void *bytes, size_t len)
{
    CHECK(stream->connection);
    on_stream_written(piece_of(bytes, len));
}

void stream_hold(struct stream *stream, bool held)
{
    stream->held = held;
}

void stream_resume(struct stream *stream)
{
    (void)stream;
}

void stream_finish(struct stream *stream)
{
    stream->finished = true;
}
