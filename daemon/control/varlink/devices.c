#include "daemon/control/varlink/devices.h"

#include "daemon/base/loop.h"
#include "daemon/listen/listener.h"

enum { DEVICES_PER_PAGE = 500 };

static void note_keys(const struct security *security, const struct key_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (key_set_flags(set, i)->is_revoked)
            continue;
        struct account *account = set == &security->psk.set
                                      ? account_of_peer(security->psk.items[i].identity, true)
                                      : account_of_key(key_set_path(set, i));

        if (account)
            account->is_revoked = false;
    }
}

/* Silent devices get their accounts only now, so that a large fleet starts without them. */
static void match_accounts_with_keys(const struct config *config)
{
    struct account *account;

    for (size_t i = 0; (account = account_at(i)); i++)
        account->is_revoked = account->has_key_file;
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct security *security = &config->listeners[i].security;

        for (size_t kind = 0; kind < SECURITY_SETS; kind++)
            note_keys(security, security_set(security, kind));
    }
}

static json_object *describe_device(const struct account *account)
{
    json_object *out = json_object_new_object();
    char address[ADDRESS_TEXT_MAX];

    json_add_text(out, "name", account->name);
    if (account->heard_ms) {
        json_add_int(out, "lastHeardAgeSeconds", (now_ms() - account->heard_ms) / 1000);
        json_add_text(out, "address", address_format(&account->address, address));
    }
    json_add_int(out, "queries", account->queries);
    json_add_int(out, "bytesReceived", account->bytes_received);
    json_add_int(out, "bytesSent", account->bytes_sent);
    json_add_int(out, "refusals", account->refusals);
    if (account->gateway_key)
        json_add_int(out, "gatewayKey", account->gateway_key);
    json_add_bool(out, "revoked", account->is_revoked);
    return out;
}

json_object *report_devices(const struct config *config, size_t cursor)
{
    json_object *devices = json_object_new_array();
    size_t end = cursor + DEVICES_PER_PAGE;
    const struct account *account;

    if (cursor == 0)
        match_accounts_with_keys(config);
    for (size_t i = cursor; i < end && (account = account_at(i)); i++)
        if (account->heard_ms || !account->is_revoked)
            json_add(devices, NULL, describe_device(account));

    json_object *out = json_wrap("devices", devices);

    if (account_at(end))
        json_add_int(out, "nextCursor", end);
    return out;
}
