/* The quic:// listener. A reply goes the way that its question came, by stream or datagram. */
#include "daemon/net/quic/quic.h"

#include <stdlib.h>

#include "daemon/listen/request.h"
#include "daemon/net/quic/load.h"
#include "daemon/net/udp.h"

enum { OPEN_QUESTIONS_MAX = 256 }; /* of one connection */

struct quic_listener {
    struct listener base;
    struct resolver *resolver;
    const struct quic *api;
    struct udp_socket *socket;
    struct quic_server *server;
};

struct quic_peer {
    struct dns_endpoint endpoint;
    const struct quic *api;
    struct quic_connection *connection;
};

static size_t room(const struct dns_endpoint *endpoint, const struct client_query *query)
{
    const struct quic_peer *client = CONTAINER_OF(endpoint, struct quic_peer, endpoint);

    (void)query;
    return client->api->status(client->connection).datagram_room;
}

/* A datagram that cannot be sent is lost, and the client asks again. */
static void send_reply(struct dns_endpoint *endpoint, const struct dns_origin *to,
                       const uint8_t *reply, size_t len)
{
    const struct quic_peer *client = CONTAINER_OF(endpoint, struct quic_peer, endpoint);

    if (to->is_datagram)
        (void)client->api->send_datagram(client->connection, reply, len);
    else
        client->api->reply(client->connection, to->tag, reply, len);
}

static void take_question(struct quic_peer *client, const struct quic_event *event)
{
    struct quic_status status = client->api->status(client->connection);
    struct dns_origin from = {
        .peer.remote = *status.peer,
        .tag = event->tag,
        .is_datagram = event->kind == QUIC_DATAGRAM_MESSAGE,
        .authenticated = status.authenticated,
        .account = account_of_peer(status.peer_name, false),
    };
    enum dns_intake intake =
        dns_endpoint_take(&client->endpoint, &from, event->message, event->len);

    if (intake != INTAKE_TAKEN && !from.is_datagram)
        client->api->cancel(client->connection, event->tag,
                            intake == INTAKE_NO_QUERY ? DOQ_PROTOCOL_ERROR : DOQ_INTERNAL_ERROR);
}

static void on_event(void *user, const struct quic_event *event)
{
    struct quic_peer *client = user;

    switch (event->kind) {
    case QUIC_STREAM_MESSAGE:
    case QUIC_DATAGRAM_MESSAGE:
        take_question(client, event);
        break;
    case QUIC_STREAM_ABANDONED:
        dns_endpoint_cancel_stream(&client->endpoint, event->tag);
        break;
    case QUIC_CLOSED:
    case QUIC_CLOSED_WITH_ERROR:
    case QUIC_UNTRUSTED:
        dns_endpoint_fini(&client->endpoint);
        free(client);
        break;
    default:
        break;
    }
}

static void *on_open(void *user, struct quic_connection *connection)
{
    static const struct dns_endpoint_kind quic = {
        .is_encrypted = true,
        .always_pads = true, /* RFC 9250 section 5.4 */
        .room = room,
        .send = send_reply,
        .datagrams_max = OPEN_QUESTIONS_MAX,
    };
    struct quic_listener *listener = user;
    struct quic_peer *client = malloc(sizeof *client);

    if (client)
        *client = (struct quic_peer){ dns_endpoint_of(&quic, &listener->base, listener->resolver),
                                      listener->api, connection };
    return client;
}

static void transmit(void *user, const struct udp_peer *to, const uint8_t *datagram, size_t len)
{
    udp_socket_send(((struct quic_listener *)user)->socket, to, datagram, len);
}

static void on_packet(void *user, const struct udp_peer *peer, uint8_t *datagram, size_t len)
{
    struct quic_listener *listener = user;

    if (!listener->api->server_receive(listener->server, peer, datagram, len))
        listener->base.refused++;
}

static bool quic_listener_reload(struct listener *base, const struct listen_config *config,
                                 struct error *error)
{
    struct quic_listener *listener = CONTAINER_OF(base, struct quic_listener, base);

    return listener->api->server_reload(listener->server, config, error);
}

static void quic_listener_free(struct listener *base)
{
    struct quic_listener *listener = CONTAINER_OF(base, struct quic_listener, base);

    if (listener->server)
        listener->api->server_free(listener->server);
    udp_socket_free(listener->socket);
    free(listener);
}

struct listener *quic_listener_new(struct service *service, const struct listen_config *config,
                                   struct error *error)
{
    static const struct listener_ops ops = { quic_listener_reload, quic_listener_free };
    static const struct quic_callbacks callbacks = { .event = on_event };
    struct quic_listener *listener = calloc(1, sizeof *listener);

    if (!listener) {
        fail(error, "out of memory");
        return NULL;
    }
    struct traffic *traffic = &listener->base.traffic;
    const struct quic_server_settings settings = { { traffic, &callbacks, transmit, listener },
                                                   on_open };

    listener->base.ops = &ops;
    listener->resolver = service->resolver;
    if ((listener->api = quic_load(error)) &&
        (listener->server = listener->api->server_new(config, &settings, error)) &&
        (listener->socket =
             udp_socket_new(&config->uri.address, traffic, on_packet, listener, error)))
        return &listener->base;
    quic_listener_free(&listener->base);
    return NULL;
}
