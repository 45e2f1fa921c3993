/* The dtls:// listener (RFC 8094). */
#include "daemon/net/dtls_server.h"

#include <stdlib.h>

#include "daemon/listen/request.h"

/* RFC 8094 section 5: an IP MTU of 1280, less the record's header, nonce and tag. */
enum { REPLY_MAX = CLIENT_UDP_SIZE_MAX - DTLS1_RT_HEADER_LENGTH - 8 - 16 };

struct dtls_listener {
    struct listener base;
    struct dtls_server *server;
    struct dns_endpoint endpoint;
};

static size_t room(const struct dns_endpoint *endpoint, const struct client_query *client)
{
    (void)endpoint;
    return client->udp_size < REPLY_MAX ? client->udp_size : REPLY_MAX;
}

static void send_reply(struct dns_endpoint *endpoint, const struct dns_origin *to,
                       const uint8_t *reply, size_t len)
{
    struct dtls_peer peer = { .udp = to->peer, .session = to->tag };

    dtls_server_send(CONTAINER_OF(endpoint, struct dtls_listener, endpoint)->server, &peer, reply,
                     len);
}

static void on_record(void *user, const struct dtls_peer *peer, uint8_t *record, size_t len)
{
    struct dns_origin from = { peer->udp, peer->session, .is_datagram = true,
                               .authenticated = peer->authenticated,
                               .account = account_of_peer(peer->name, peer->has_psk) };

    dns_endpoint_take(user, &from, record, len);
}

static struct dtls_keys keys_of(const struct listen_config *config)
{
    return (struct dtls_keys){ &config->security.psk, &config->security.credentials,
                               config->allow.items, config->allow.count };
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

    dns_endpoint_fini(&listener->endpoint);
    dtls_server_free(listener->server);
    free(listener);
}

struct listener *dtls_listener_new(struct service *service, const struct listen_config *config,
                                   struct error *error)
{
    static const struct listener_ops ops = { dtls_listener_reload, dtls_listener_free };
    static const struct dns_endpoint_kind dtls = { .is_encrypted = true,
                                                   .room = room,
                                                   .send = send_reply };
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
        .user = &listener->endpoint,
    };

    listener->base.ops = &ops;
    listener->endpoint = dns_endpoint_of(&dtls, &listener->base, service->resolver);
    listener->server = dtls_server_new(&settings, error);
    if (listener->server)
        return &listener->base;
    free(listener);
    return NULL;
}
