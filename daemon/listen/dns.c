/* The dns:// listener: plain DNS over UDP, and over TCP with pipelining (RFC 7766). */
#include <stdlib.h>
#include <string.h>

#include "daemon/listen/request.h"
#include "daemon/net/sockets.h"
#include "daemon/net/stream.h"
#include "daemon/net/udp.h"

enum {
    LENGTH_LEN = 2,
    TCP_QUERY_MAX = 4096,
    TCP_OUTPUT_MAX = 256 * 1024,
    TCP_CONNECTIONS_MAX = 128,
    TCP_CONNECTIONS_PER_PEER_MAX = 64,
    TCP_PIPELINE_MAX = 64, /* open lookups of one connection; further questions wait unread */
    TCP_IDLE_MS = 10000,
};

struct dns_listener {
    struct listener base;
    struct udp_socket *udp;
    struct dns_endpoint udp_endpoint;
    struct stream_server *tcp;
};

struct connection {
    struct dns_endpoint endpoint;
    struct stream *stream;
    struct dns_origin origin;
};

static size_t udp_room(const struct dns_endpoint *endpoint, const struct client_query *client)
{
    (void)endpoint;
    return client->udp_size;
}

static void udp_send(struct dns_endpoint *endpoint, const struct dns_origin *to,
                     const uint8_t *reply, size_t len)
{
    const struct dns_listener *listener = CONTAINER_OF(endpoint, struct dns_listener, udp_endpoint);

    udp_socket_send(listener->udp, &to->peer, reply, len);
}

static void on_datagram(void *user, const struct udp_peer *peer, uint8_t *datagram, size_t len)
{
    dns_endpoint_take(user, &(struct dns_origin){ *peer, .is_datagram = true }, datagram, len);
}

static void tcp_send(struct dns_endpoint *endpoint, const struct dns_origin *to,
                     const uint8_t *reply, size_t len)
{
    static uint8_t frame[LENGTH_LEN + DOC_DNS_MESSAGE_MAX];
    struct stream *stream = CONTAINER_OF(endpoint, struct connection, endpoint)->stream;
    struct traffic *traffic = &endpoint->listener->traffic;

    (void)to;
    doc_store_u16(frame, (uint16_t)len);
    memcpy(frame + LENGTH_LEN, reply, len);
    traffic->datagrams_sent++;
    traffic->bytes_sent += LENGTH_LEN + len;
    stream_write(stream, frame, LENGTH_LEN + len);
    if (endpoint->open_count == TCP_PIPELINE_MAX - 1)
        stream_resume(stream);
    stream_hold(stream, endpoint->open_count > 0);
}

static size_t connection_receive(void *user, uint8_t *bytes, size_t len)
{
    struct connection *connection = user;
    struct dns_endpoint *endpoint = &connection->endpoint;

    if (len < LENGTH_LEN || endpoint->open_count == TCP_PIPELINE_MAX)
        return 0;

    size_t msg_len = doc_load_u16(bytes);

    if (msg_len > TCP_QUERY_MAX)
        stream_finish(connection->stream);
    if (len - LENGTH_LEN < msg_len)
        return 0;
    endpoint->listener->traffic.datagrams_received++;
    endpoint->listener->traffic.bytes_received += LENGTH_LEN + msg_len;
    if (dns_endpoint_take(endpoint, &connection->origin, bytes + LENGTH_LEN, msg_len) !=
        INTAKE_TAKEN)
        stream_finish(connection->stream);
    stream_hold(connection->stream, endpoint->open_count > 0);
    return LENGTH_LEN + msg_len;
}

static void *connection_open(void *user, struct stream *stream, const struct stream_peer *peer)
{
    static const struct dns_endpoint_kind tcp = { .send = tcp_send };
    struct dns_listener *listener = user;
    const struct networks *allow = &listener->base.config->allow;

    if (!networks_contain(allow->items, allow->count, &peer->address)) {
        listener->base.refused++;
        return NULL;
    }
    struct connection *connection = malloc(sizeof *connection);

    if (connection)
        *connection = (struct connection){
            .endpoint = dns_endpoint_of(&tcp, &listener->base, listener->udp_endpoint.resolver),
            .stream = stream,
            .origin.peer.remote = peer->address,
        };
    return connection;
}

static void connection_close(void *user)
{
    struct connection *connection = user;

    dns_endpoint_fini(&connection->endpoint);
    free(connection);
}

static const struct stream_protocol tcp_protocol = {
    .input_max = LENGTH_LEN + TCP_QUERY_MAX,
    .output_max = TCP_OUTPUT_MAX,
    .connections_max = TCP_CONNECTIONS_MAX,
    .connections_per_peer_max = TCP_CONNECTIONS_PER_PEER_MAX,
    .idle_ms = TCP_IDLE_MS,
    .open = connection_open,
    .receive = connection_receive,
    .close = connection_close,
};

static void dns_listener_free(struct listener *base)
{
    struct dns_listener *listener = CONTAINER_OF(base, struct dns_listener, base);

    stream_server_free(listener->tcp);
    dns_endpoint_fini(&listener->udp_endpoint);
    udp_socket_free(listener->udp);
    free(listener);
}

static bool open_sockets(struct dns_listener *listener, const struct address *address,
                         struct error *error)
{
    listener->udp = udp_socket_new(address, &listener->base.traffic, on_datagram,
                                   &listener->udp_endpoint, error);
    if (!listener->udp)
        return false;

    int fd = socket_listen(address, SOCK_STREAM, error);

    if (fd >= 0)
        listener->tcp = stream_server_new(fd, &tcp_protocol, listener, error);
    return listener->tcp != NULL;
}

struct listener *dns_listener_new(struct service *service, const struct listen_config *config,
                                  struct error *error)
{
    static const struct listener_ops ops = { .free = dns_listener_free };
    static const struct dns_endpoint_kind udp = { .room = udp_room, .send = udp_send };
    struct dns_listener *listener = calloc(1, sizeof *listener);

    if (!listener) {
        fail(error, "out of memory");
        return NULL;
    }
    listener->base = (struct listener){ .ops = &ops, .config = config };
    listener->udp_endpoint = dns_endpoint_of(&udp, &listener->base, service->resolver);
    if (!open_sockets(listener, &config->uri.address, error)) {
        dns_listener_free(&listener->base);
        return NULL;
    }
    return &listener->base;
}
