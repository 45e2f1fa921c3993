#include "daemon/gateway/access.h"

#include <string.h>

#include "daemon/base/loop.h"

static bool is_allowed(const struct listen_config *config, const struct client *client)
{
    return networks_contain(config->allow.items, config->allow.count, &client->peer.udp.remote);
}

bool access_is_authenticated(const struct client *client)
{
    /* Anyone can repeat a deterministic request. */
    return (client->device && !client->group) || client->peer.authenticated;
}

bool access_is_known(const struct listen_config *config, const struct client *client)
{
    return access_is_authenticated(client) || is_allowed(config, client);
}

bool access_may_handshake(const struct listen_config *config, const struct client *client)
{
    const struct networks *from =
        config->handshake_from.count ? &config->handshake_from : &config->allow;

    return access_is_authenticated(client) ||
           networks_contain(from->items, from->count, &client->peer.udp.remote);
}

bool access_may_resolve(const struct listen_config *config, const struct client *client)
{
    /* DTLS may end at a proxy, so it does not stand in for OSCORE where that is configured. */
    bool dtls_suffices = client->peer.session != 0 && !security_has_oscore(&config->security);

    return access_is_known(config, client) &&
           (client->device || dtls_suffices || config->security.unprotected);
}

bool access_is_verified(const struct listen_config *config, const struct client *client)
{
    if (client->peer.session != 0 || is_allowed(config, client))
        return true;

    struct doc_arrival arrival = access_arrival_of(&client->peer);

    return client->device && device_is_at(client->device, &arrival);
}

struct doc_arrival access_arrival_of(const struct peer *peer)
{
    struct doc_arrival arrival = { .now_ms = now_ms() };
    uint8_t key[ADDRESS_KEY_LEN];

    address_key(&peer->udp.remote, key);
    memcpy(arrival.address, key, sizeof arrival.address);
    return arrival;
}
