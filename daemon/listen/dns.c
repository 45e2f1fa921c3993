/* The dns:// listener: plain DNS over UDP, and over TCP with pipelining (RFC 7766). */
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/listen/dns_message.h"
#include "daemon/listen/listener.h"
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

LIST_HEAD(requests, request);

struct dns_listener {
    struct listener base;
    struct resolver *resolver;
    struct udp_socket *udp;
    struct stream_server *tcp;
    struct requests udp_requests;
    struct request *spare; /* so that a cache hit allocates nothing */
};

struct connection {
    struct dns_listener *listener;
    struct stream *stream;
    struct udp_peer peer; /* the remote address alone */
    struct requests requests;
    unsigned request_count;
};

struct request {
    LIST_ENTRY(request) link;
    struct dns_listener *listener;
    struct connection *connection; /* NULL over UDP */
    struct udp_peer peer;
    struct client_query client;
    struct lookup *lookup;
};

static struct request *request_new(struct dns_listener *listener, struct connection *connection,
                                   const struct udp_peer *peer)
{
    struct request *request = listener->spare ? listener->spare : malloc(sizeof *request);

    if (!request)
        return NULL;
    listener->spare = NULL;
    request->listener = listener;
    request->connection = connection;
    request->peer = *peer;
    request->lookup = NULL;
    LIST_INSERT_HEAD(connection ? &connection->requests : &listener->udp_requests, request, link);
    if (connection)
        connection->request_count++;
    return request;
}

static void request_free(struct request *request)
{
    lookup_cancel(&request->lookup);
    LIST_REMOVE(request, link);
    if (request->connection)
        request->connection->request_count--;
    if (request->listener->spare)
        free(request);
    else
        request->listener->spare = request;
}

static void requests_free(struct requests *requests)
{
    for (struct request *request = LIST_FIRST(requests), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        request_free(request);
    }
}

static void reply_over_udp(struct request *request, const uint8_t *answer, size_t answer_len)
{
    const struct client_query *client = &request->client;
    uint8_t reply[CLIENT_UDP_SIZE_MAX];
    size_t len = client_query_reply(client, answer, answer_len, reply, client->udp_size);

    udp_socket_send(request->listener->udp, &request->peer, reply, len);
}

static void reply_over_tcp(struct request *request, const uint8_t *answer, size_t answer_len)
{
    static uint8_t frame[LENGTH_LEN + DOC_DNS_MESSAGE_MAX];
    struct connection *connection = request->connection;
    struct traffic *traffic = &request->listener->base.traffic;
    size_t len = client_query_reply(&request->client, answer, answer_len, frame + LENGTH_LEN,
                                    DOC_DNS_MESSAGE_MAX);

    doc_store_u16(frame, (uint16_t)len);
    traffic->datagrams_sent++;
    traffic->bytes_sent += LENGTH_LEN + len;
    stream_write(connection->stream, frame, LENGTH_LEN + len);
    if (connection->request_count == TCP_PIPELINE_MAX)
        stream_resume(connection->stream);
    stream_hold(connection->stream, connection->request_count > 1);
}

static void finish(struct request *request, const uint8_t *answer, size_t answer_len)
{
    if (request->connection)
        reply_over_tcp(request, answer, answer_len);
    else
        reply_over_udp(request, answer, answer_len);
    request_free(request);
}

static void on_answer(void *user, const struct answer *answer)
{
    finish(user, answer->message, answer->len);
}

static void ask(struct request *request)
{
    struct query query = client_query_to_query(&request->client);

    query_set_client(&query, &request->peer.remote);
    query.on_answer = on_answer;
    query.user = request;
    resolver_ask(request->listener->resolver, &query, &request->lookup);
}

static bool allows(const struct dns_listener *listener, const struct address *address)
{
    const struct networks *allow = &listener->base.config->allow;

    return networks_contain(allow->items, allow->count, address);
}

/* False if no reply will come. A refusal is never longer than the query, so it amplifies nothing.
 */
static bool take_message(struct dns_listener *listener, struct connection *connection,
                         const struct udp_peer *peer, const uint8_t *msg, size_t len)
{
    struct request *request = request_new(listener, connection, peer);

    if (!request)
        return false;
    if (!client_query_parse(&request->client, msg, len)) {
        request_free(request);
        return false;
    }
    listener->base.requests++;
    if (!allows(listener, &peer->remote))
        request->client.refusal = DOC_DNS_REFUSED;
    if (request->client.refusal == DOC_DNS_NOERROR) {
        ask(request);
    } else {
        listener->base.refused++;
        finish(request, NULL, 0);
    }
    return true;
}

static void on_datagram(void *user, const struct udp_peer *peer, uint8_t *datagram, size_t len)
{
    take_message(user, NULL, peer, datagram, len);
}

static size_t connection_receive(void *user, uint8_t *bytes, size_t len)
{
    struct connection *connection = user;
    struct dns_listener *listener = connection->listener;

    if (len < LENGTH_LEN || connection->request_count == TCP_PIPELINE_MAX)
        return 0;

    size_t msg_len = doc_load_u16(bytes);

    if (msg_len > TCP_QUERY_MAX)
        stream_finish(connection->stream);
    if (len - LENGTH_LEN < msg_len)
        return 0;
    listener->base.traffic.datagrams_received++;
    listener->base.traffic.bytes_received += LENGTH_LEN + msg_len;
    if (!take_message(listener, connection, &connection->peer, bytes + LENGTH_LEN, msg_len))
        stream_finish(connection->stream);
    stream_hold(connection->stream, connection->request_count > 0);
    return LENGTH_LEN + msg_len;
}

static void *connection_open(void *user, struct stream *stream, const struct stream_peer *peer)
{
    struct dns_listener *listener = user;

    if (!allows(listener, &peer->address)) {
        listener->base.refused++;
        return NULL;
    }
    struct connection *connection = malloc(sizeof *connection);

    if (connection)
        *connection = (struct connection){ listener, stream, .peer.remote = peer->address };
    return connection;
}

static void connection_close(void *user)
{
    struct connection *connection = user;

    requests_free(&connection->requests);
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
    requests_free(&listener->udp_requests);
    udp_socket_free(listener->udp);
    free(listener->spare);
    free(listener);
}

static bool open_sockets(struct dns_listener *listener, const struct address *address,
                         struct error *error)
{
    listener->udp = udp_socket_new(address, &listener->base.traffic, on_datagram, listener, error);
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
    struct dns_listener *listener = calloc(1, sizeof *listener);

    if (!listener) {
        fail(error, "out of memory");
        return NULL;
    }
    listener->base = (struct listener){ .ops = &ops, .config = config };
    listener->resolver = service->resolver;
    if (!open_sockets(listener, &config->uri.address, error)) {
        dns_listener_free(&listener->base);
        return NULL;
    }
    return &listener->base;
}
