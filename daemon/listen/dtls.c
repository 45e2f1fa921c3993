/* The dtls:// listener (RFC 8094). */
#include "daemon/net/dtls_server.h"

#include <stdlib.h>

#include "daemon/listen/question.h"

/* RFC 8094 section 5: an IP MTU of 1280, less the record's header, nonce and tag. */
enum { REPLY_MAX = CLIENT_UDP_SIZE_MAX - DTLS1_RT_HEADER_LENGTH - 8 - 16 };

struct dtls_listener {
    struct listener base;
    struct resolver *resolver;
    struct dtls_server *server;
    struct open_questions open; /* the resolver bounds them */
};

struct dtls_question {
    struct open_question base;
    struct dtls_server *server;
    struct dtls_peer peer;
};

static void reply(struct open_question *base, const uint8_t *answer, size_t len)
{
    struct dtls_question *question = CONTAINER_OF(base, struct dtls_question, base);
    size_t room = base->client.udp_size < REPLY_MAX ? base->client.udp_size : REPLY_MAX;
    uint8_t out[REPLY_MAX];

    len = open_question_write_reply(base, answer, len, out, room);
    dtls_server_send(question->server, &question->peer, out, len);
}

static void on_record(void *user, const struct dtls_peer *peer, uint8_t *record, size_t len)
{
    struct dtls_listener *listener = user;
    struct dtls_question *question = malloc(sizeof *question);

    if (!question || !open_question_parse(&question->base, record, len)) {
        free(question);
        return;
    }
    question->base.reply = reply;
    question->server = listener->server;
    question->peer = *peer;
    open_question_resolve(&question->base, &listener->open, &listener->base, listener->resolver,
                          &peer->udp.remote, peer->authenticated);
}

static struct dtls_keys keys_of(const struct listen_config *config)
{
    return (struct dtls_keys){ &config->security.psk, &config->security.credentials };
}

static bool dtls_listener_reload(struct listener *base, const struct listen_config *config,
                                 struct error *error)
{
    struct dtls_keys keys = keys_of(config);

    return dtls_server_reload(CONTAINER_OF(base, struct dtls_listener, base)->server, &keys, error);
}

static void dtls_listener_free(struct listener *base)
{
    struct dtls_listener *listener = CONTAINER_OF(base, struct dtls_listener, base);

    open_questions_free(&listener->open);
    dtls_server_free(listener->server);
    free(listener);
}

struct listener *dtls_listener_new(struct service *service, const struct listen_config *config,
                                   struct error *error)
{
    static const struct listener_ops ops = { dtls_listener_reload, dtls_listener_free };
    struct dtls_listener *listener = calloc(1, sizeof *listener);

    if (!listener) {
        fail(error, "out of memory");
        return NULL;
    }
    const struct dtls_settings settings = {
        .address = &config->uri.address,
        .keys = keys_of(config),
        .sessions_max = DTLS_SESSIONS_MAX,
        .handshakes_max = DTLS_HANDSHAKES_MAX,
        .traffic = &listener->base.traffic,
        .receive = on_record,
        .user = listener,
    };

    listener->base.ops = &ops;
    listener->resolver = service->resolver;
    listener->server = dtls_server_new(&settings, error);
    if (listener->server)
        return &listener->base;
    free(listener);
    return NULL;
}
