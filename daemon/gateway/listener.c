/* The coap:// and coaps:// listener: its socket, and its life through reloads. */
#include <stdlib.h>

#include "daemon/gateway/admission.h"
#include "daemon/gateway/observers.h"
#include "daemon/gateway/proxy/proxy.h"
#include "daemon/net/dtls_server.h"

static void send_message(void *user, const struct peer *peer, const uint8_t *message, size_t len)
{
    struct gateway *gateway = user;
    struct dtls_peer secure = { .udp = peer->udp, .session = peer->session };

    if (gateway->dtls)
        dtls_server_send(gateway->dtls, &secure, message, len);
    else
        udp_socket_send(gateway->udp, &peer->udp, message, len);
}

static void on_request(void *user, const struct inbound *request)
{
    admission_receive(user, request);
}

static void on_datagram(void *user, const struct udp_peer *from, uint8_t *datagram, size_t len)
{
    struct gateway *gateway = user;
    struct peer peer = { .udp = *from };

    message_layer_receive(gateway->messages, &peer, datagram, len);
}

static void on_record(void *user, const struct dtls_peer *from, uint8_t *record, size_t len)
{
    struct gateway *gateway = user;
    struct peer peer = { from->udp, from->session, from->authenticated,
                         account_of_peer(from->name, from->has_psk),
                         (uint8_t)from->record_overhead };

    message_layer_receive(gateway->messages, &peer, record, len);
}

static void on_device_retired(void *user)
{
    struct gateway *gateway = user;

    observers_sweep(gateway, gateway->listener.config);
}

static struct dtls_keys dtls_keys_of(const struct listen_config *config)
{
    return (struct dtls_keys){ &config->security.psk, &config->security.credentials,
                               config->allow.items, config->allow.count };
}

static bool open_socket(struct gateway *gateway, const struct listen_config *config,
                        struct error *error)
{
    struct dtls_settings settings = {
        .address = &config->uri.address,
        .keys = dtls_keys_of(config),
        .alpn = "co", /* RFC 9952 */
        .sessions_max = DTLS_SESSIONS_MAX,
        .handshakes_max = DTLS_HANDSHAKES_MAX,
        .traffic = &gateway->listener.traffic,
        .receive = on_record,
        .user = gateway,
    };

    if (config->uri.scheme == SCHEME_COAPS)
        gateway->dtls = dtls_server_new(&settings, error);
    else
        gateway->udp =
            udp_socket_new(settings.address, settings.traffic, on_datagram, gateway, error);
    return gateway->dtls || gateway->udp;
}

/* The present proxy, with its cache, if its origins stay the same. */
static bool choose_proxy(const struct gateway *gateway, const struct uris *origins,
                         struct proxy **proxy, struct error *error)
{
    *proxy = NULL;
    if (origins->count == 0)
        return true;
    if (gateway->proxy && proxy_has_origins(gateway->proxy, origins))
        *proxy = gateway->proxy;
    else
        *proxy = proxy_new(origins, error);
    return *proxy != NULL;
}

static bool gateway_reload(struct listener *listener, const struct listen_config *config,
                           struct error *error)
{
    struct gateway *gateway = CONTAINER_OF(listener, struct gateway, listener);
    /* Made while the old one still holds its devices, so that their replay windows carry over. */
    struct keyring *keyring = keyring_new(&config->security.oscore, &config->security.group);
    struct dtls_keys keys = dtls_keys_of(config);
    struct proxy *proxy = NULL;

    if (!keyring)
        return fail(error, "out of memory");
    if (!choose_proxy(gateway, &config->proxy_to, &proxy, error) ||
        (gateway->dtls && !dtls_server_reload(gateway->dtls, &keys, error))) {
        if (proxy != gateway->proxy)
            proxy_free(proxy);
        keyring_free(keyring);
        return false;
    }
    if (proxy != gateway->proxy)
        proxy_free(gateway->proxy);
    gateway->proxy = proxy;
    keyring_free(gateway->keyring);
    gateway->keyring = keyring;
    proxy_cache_fini(&gateway->signatures); /* they are by the old keys */
    sessions_set_keys(&gateway->sessions, &config->security.edhoc);
    observers_sweep(gateway, config);
    return true;
}

static void gateway_free(struct listener *listener)
{
    struct gateway *gateway = CONTAINER_OF(listener, struct gateway, listener);

    while (!LIST_EMPTY(&gateway->calls))
        call_finish(LIST_FIRST(&gateway->calls), NULL, 0);
    observers_sweep(gateway, NULL);
    proxy_free(gateway->proxy);
    table_fini(&gateway->pending);
    transfers_fini(&gateway->authenticated_transfers);
    transfers_fini(&gateway->anonymous_transfers);
    proxy_cache_fini(&gateway->signatures);
    rate_table_fini(&gateway->diagnostics);
    message_layer_free(gateway->messages);
    sessions_fini(&gateway->sessions);
    keyring_free(gateway->keyring);
    dtls_server_free(gateway->dtls);
    if (gateway->udp)
        udp_socket_free(gateway->udp);
    free(gateway);
}

struct listener *doc_listener_new(struct service *service, const struct listen_config *config,
                                  struct error *error)
{
    static const struct listener_ops ops = { gateway_reload, gateway_free };
    static const struct message_layer_ops message_ops = { send_message, on_request };
    struct gateway *gateway = calloc(1, sizeof *gateway);

    if (!gateway) {
        fail(error, "out of memory");
        return NULL;
    }
    gateway->listener = (struct listener){ .ops = &ops, .config = config };
    gateway->resolver = service->resolver;
    transfers_init(&gateway->authenticated_transfers);
    transfers_init(&gateway->anonymous_transfers);
    proxy_cache_init(&gateway->signatures);
    gateway->messages = message_layer_new(&message_ops, &gateway->listener.traffic, gateway);
    random_bytes(gateway->load.guard.secret, sizeof gateway->load.guard.secret);
    if (!gateway->messages || !sessions_init(&gateway->sessions, on_device_retired, gateway))
        fail(error, "out of memory");
    else if (gateway_reload(&gateway->listener, config, error) &&
             open_socket(gateway, config, error))
        return &gateway->listener;
    gateway_free(&gateway->listener);
    return NULL;
}
