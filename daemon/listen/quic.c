/* The quic:// listener. A reply goes the way that its question came, by stream or datagram. */
#include "daemon/net/quic/quic.h"

#include <stdlib.h>

#include "daemon/listen/question.h"
#include "daemon/net/quic/load.h"
#include "daemon/net/udp.h"

/* Of one connection. Past it a datagram gets TC, so that its question waits for a stream. */
enum { OPEN_QUESTIONS_MAX = 256 };

struct quic_listener {
    struct listener base;
    struct resolver *resolver;
    const struct quic *api;
    struct udp_socket *socket;
    struct quic_server *server;
};

struct client {
    struct quic_listener *listener;
    struct quic_connection *connection;
    struct open_questions open;
};

struct quic_question {
    struct open_question base;
    struct client *client;
    bool on_stream;
    uint64_t tag;
};

static uint8_t reply_buffer[DOC_DNS_MESSAGE_MAX];

static size_t datagram_room(const struct client *client)
{
    return client->listener->api->status(client->connection).datagram_room;
}

/* One that cannot be sent is lost, and the client asks again. */
static void send_datagram(const struct client *client, size_t len)
{
    if (len <= datagram_room(client))
        (void)client->listener->api->send_datagram(client->connection, reply_buffer, len);
}

static void reply(struct open_question *base, const uint8_t *answer, size_t len)
{
    struct quic_question *question = CONTAINER_OF(base, struct quic_question, base);
    struct client *client = question->client;
    size_t room = question->on_stream ? DOC_DNS_MESSAGE_MAX : datagram_room(client);

    len = open_question_write_reply(base, answer, len, reply_buffer, room);
    if (question->on_stream)
        client->listener->api->reply(client->connection, question->tag, reply_buffer, len);
    else
        send_datagram(client, len);
}

/* Counts the open questions on its way. */
static struct open_question *find(const struct client *client, bool on_stream, uint64_t tag,
                                  unsigned *count)
{
    struct open_question *base;

    LIST_FOREACH(base, &client->open, link) {
        const struct quic_question *question = CONTAINER_OF(base, struct quic_question, base);

        if (question->on_stream == on_stream && question->tag == tag)
            break;
        ++*count;
    }
    return base;
}

static bool is_same(const struct client_query *a, const struct client_query *b)
{
    return a->has_question && b->has_question && a->question.type == b->question.type &&
           doc_dns_name_equal(a->question.name, b->question.name);
}

/* False for a retry of an open question, and when too many are open. */
static bool admit_datagram(const struct client *client, const struct quic_question *question)
{
    unsigned count = 0;
    const struct open_question *earlier = find(client, false, question->tag, &count);

    if (earlier && is_same(&earlier->client, &question->base.client))
        return false;
    if (!earlier && count < OPEN_QUESTIONS_MAX)
        return true;
    send_datagram(client, open_question_write_truncated(&question->base, reply_buffer,
                                                        datagram_room(client)));
    return false;
}

static void take_question(struct client *client, const struct quic_event *event)
{
    struct quic_listener *listener = client->listener;
    struct quic_status status = listener->api->status(client->connection);
    struct quic_question *question = malloc(sizeof *question);
    bool on_stream = event->kind == QUIC_STREAM_MESSAGE;

    if (question)
        *question = (struct quic_question){ { .reply = reply }, client, on_stream, event->tag };
    if (!question || !open_question_parse(&question->base, event->message, event->len) ||
        (!on_stream && !admit_datagram(client, question))) {
        if (on_stream)
            listener->api->cancel(client->connection, event->tag,
                                  question ? DOQ_PROTOCOL_ERROR : DOQ_INTERNAL_ERROR);
        free(question);
        return;
    }
    /* RFC 9250 section 5.4. Without EDNS in the query, RFC 7830 allows no padding. */
    question->base.padded = question->base.client.has_edns;
    open_question_resolve(&question->base, &client->open, &listener->base, listener->resolver,
                          status.peer, status.authenticated);
}

static void on_event(void *user, const struct quic_event *event)
{
    struct client *client = user;
    struct open_question *question;

    switch (event->kind) {
    case QUIC_STREAM_MESSAGE:
    case QUIC_DATAGRAM_MESSAGE:
        take_question(client, event);
        break;
    case QUIC_STREAM_ABANDONED:
        question = find(client, true, event->tag, &(unsigned){ 0 });
        if (question)
            open_question_free(question);
        break;
    case QUIC_CLOSED:
    case QUIC_CLOSED_WITH_ERROR:
    case QUIC_UNTRUSTED:
        open_questions_free(&client->open);
        free(client);
        break;
    default:
        break;
    }
}

static void *on_open(void *user, struct quic_connection *connection)
{
    struct client *client = malloc(sizeof *client);

    if (client)
        *client = (struct client){ .listener = user, .connection = connection };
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
