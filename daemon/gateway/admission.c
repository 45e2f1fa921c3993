#include "daemon/gateway/admission.h"

#include "daemon/base/counters.h"
#include "daemon/gateway/access.h"
#include "daemon/gateway/forward.h"
#include "daemon/gateway/handshake.h"
#include "daemon/gateway/refusal.h"
#include "daemon/gateway/resource.h"
#include "src/edhoc/transport.h"

static bool check_room(struct gateway *gateway, const struct inbound *request,
                       const struct client *client)
{
    bool has_room = call_has_room(gateway, client);

    if (!has_room) {
        counter_add(COUNT_DROPPED_REQUESTS, 1);
        turn_away(gateway, request, DOC_COAP_UNAVAILABLE, "Too many open requests");
    }
    return has_room;
}

static bool has_option(const struct doc_coap_message *m, uint16_t number)
{
    struct doc_coap_option option;

    return doc_coap_find(m, number, &option);
}

static void serve_inner(struct call *call, const struct doc_coap_message *outer,
                        const struct doc_coap_message *inner)
{
    struct doc_request request;
    uint8_t refusal = doc_request_read(&request, inner);

    /* A proxy that removed the outer Observe would not pass notifications on. */
    if (request.observe == DOC_OBSERVE_REGISTER && !has_option(outer, DOC_COAP_OBSERVE))
        request.observe = DOC_REQUEST_ABSENT;
    /* Each deterministic request stands alone, since a cache may answer any other. */
    if (call->client.group)
        request.observe = DOC_REQUEST_ABSENT;
    if (call->client.group && (request.has_block1 || doc_request_is_bare_follow_up(&request)))
        refusal = DOC_COAP_BAD_OPTION;
    if (refusal)
        call_refuse(call, refusal, NULL);
    else
        resource_serve(call, &request);
}

/*
 * A challenge takes one of our sequence numbers, and anyone can replay a request that may be old.
 * The device itself counts upwards, so only a request that does not is rationed.
 */
static bool may_challenge(struct device *device, const struct doc_oscore_field *piv)
{
    static const struct rate out_of_order = { 64, 1000000 };
    uint64_t number = doc_oscore_piv_to_sequence(piv);

    if (number < device->unchallenged_from)
        return rate_take(out_of_order, &device->replay_bucket, now_us());
    device->unchallenged_from = number + 1;
    return true;
}

/* The errors and their words are those of RFC 8613 sections 7.4 and 8.2. session may be NULL. */
static void open_protected(struct gateway *gateway, const struct inbound *in,
                           const struct client *client, struct edhoc_session *session)
{
    struct device *device = client->device;
    struct doc_arrival arrival = access_arrival_of(in->peer);
    struct doc_coap_message inner;
    enum doc_verdict verdict = doc_guard_admit(&device->guard, &device->key.context,
                                               &client->binding, &arrival, &in->message, &inner);

    if (verdict == DOC_VERDICT_FORGED) {
        note_refusal(gateway, in, "refused a request that does not decrypt with %s",
                     device->key.path);
        turn_away(gateway, in, DOC_COAP_BAD_REQUEST, "Decryption failed");
        return;
    }
    if (verdict == DOC_VERDICT_REPLAYED ||
        (verdict == DOC_VERDICT_DOUBTFUL && !may_challenge(device, &client->binding.piv))) {
        counter_add(COUNT_REFUSED_REPLAYS, 1);
        turn_away(gateway, in, DOC_COAP_UNAUTHORIZED, "Replay detected");
        return;
    }
    if (verdict == DOC_VERDICT_ECHOED)
        device->last_echo = arrival;
    if (session)
        session->used_ms = arrival.now_ms;

    struct call *call = call_new(gateway, in, client);

    if (!call) {
        turn_away(gateway, in, DOC_COAP_UNAVAILABLE, "Out of memory");
    } else if (verdict == DOC_VERDICT_DOUBTFUL) {
        call->needs_own_piv = true;
        call_challenge(call);
    } else {
        serve_inner(call, &in->message, &inner);
    }
}

static void open_deterministic(struct gateway *gateway, const struct inbound *in,
                               struct client *client)
{
    struct doc_coap_message inner;
    enum doc_status status =
        doc_group_open_request(client->group, &in->message, &inner, &client->group_binding);

    if (status != DOC_OK && status != DOC_REFUSED) {
        note_refusal(gateway, in, "refused a request that does not decrypt with %s",
                     client->device->key.path);
        turn_away(gateway, in, DOC_COAP_BAD_REQUEST, "Decryption failed");
        return;
    }

    struct call *call = call_new(gateway, in, client);

    if (!call)
        turn_away(gateway, in, DOC_COAP_UNAVAILABLE, "Out of memory");
    else if (status == DOC_REFUSED)
        call_refuse(call, DOC_COAP_UNAUTHORIZED, "Method is not safe");
    else
        serve_inner(call, &in->message, &inner);
}

static void receive_deterministic(struct gateway *gateway, const struct inbound *in,
                                  struct client *client, const struct doc_oscore_option *option)
{
    client->device = keyring_find_group(gateway->keyring, option, &client->group);
    if (!client->device) {
        note_refusal(gateway, in, "refused a request from an unknown group");
        turn_away(gateway, in, DOC_COAP_UNAUTHORIZED, "Security context not found");
        return;
    }
    client->id = client->device->id ^ peer_id(in->peer);
    if (!access_is_known(gateway->listener.config, client)) {
        note_refusal(gateway, in, "refused a group's request from outside Allow=");
        turn_away(gateway, in, DOC_COAP_UNAUTHORIZED, "Network not allowed");
    } else if (check_room(gateway, in, client)) {
        open_deterministic(gateway, in, client);
    }
}

static void refuse_unknown_key(struct gateway *gateway, const struct inbound *in,
                               const struct doc_oscore_option *option)
{
    const struct security *security = &gateway->listener.config->security;
    char kid[2 * DOC_OSCORE_ID_MAX + 1] = "(empty)";

    for (size_t i = 0; i < option->kid.len; i++)
        text_format(kid + 2 * i, 3, "%02x", option->kid.bytes[i]);
    /* With EDHOC alone it is a context from before a restart, and a handshake will follow. */
    if (security->edhoc.count == 0 || security->oscore.count > 0) {
        counter_add(COUNT_REFUSED_UNKNOWN_KEY, 1);
        note_refusal(gateway, in, "refused an unknown or revoked OSCORE key, with key ID %s%s", kid,
                     security->edhoc.count > 0 ? " (or an EDHOC context that has ended)" : "");
    }
    turn_away(gateway, in, DOC_COAP_UNAUTHORIZED, "Security context not found");
}

static void receive_from_device(struct gateway *gateway, struct inbound in, struct client *client,
                                const struct doc_oscore_option *option)
{
    if (!handshake_take_message_3(gateway, &in, &option->kid))
        return;
    client->device = keyring_find(gateway->keyring, option);

    struct edhoc_session *session = client->device ? NULL : handshake_find_context(gateway, option);

    if (session)
        client->device = session->device;
    if (!client->device) {
        refuse_unknown_key(gateway, &in, option);
        return;
    }
    client->id = client->device->id;
    client->binding = (struct doc_oscore_binding){ option->kid, option->piv };
    if (check_room(gateway, &in, client))
        open_protected(gateway, &in, client, session);
}

static void receive_protected(struct gateway *gateway, const struct inbound *in,
                              struct client *client)
{
    struct doc_oscore_option option;

    if (!doc_guard_read_option(&in->message, &option))
        turn_away(gateway, in, DOC_COAP_BAD_OPTION, "Failed to decode COSE");
    else if (has_option(&in->message, DOC_COAP_BLOCK1))
        turn_away(gateway, in, DOC_COAP_BAD_OPTION, "Outer blocks not supported");
    else if (has_option(&in->message, DOC_COAP_REQUEST_HASH))
        receive_deterministic(gateway, in, client, &option);
    else
        receive_from_device(gateway, *in, client, &option);
}

static bool may_forward(const struct listen_config *config, const struct doc_coap_message *m)
{
    /* Even if it came over DTLS, it goes on without. */
    return has_option(m, DOC_COAP_OSCORE) || config->security.unprotected;
}

/* For the proxy, or without OSCORE. */
static void receive_open(struct gateway *gateway, const struct inbound *in,
                         const struct client *client, bool is_for_proxy)
{
    const struct listen_config *config = gateway->listener.config;
    struct doc_request request;
    uint8_t refusal = doc_request_read(&request, &in->message);
    bool is_edhoc =
        doc_request_has_path(&request, DOC_EDHOC_PATH) &&
        !has_option(&in->message, DOC_COAP_PROXY_URI); /* which would name another path */
    bool is_protected_enough =
        is_for_proxy ? may_forward(config, &in->message)
                     : access_may_resolve(config, client) || resource_is_discovery(&request);
    bool is_handshake = is_edhoc && !is_for_proxy;

    if (!(is_handshake ? access_may_handshake(config, client) : access_is_known(config, client))) {
        if (is_edhoc)
            note_refusal(gateway, in, "EDHOC: refused a handshake from outside %s=",
                         is_handshake && config->handshake_from.count ? "HandshakeFrom" : "Allow");
        turn_away(gateway, in, DOC_COAP_UNAUTHORIZED, "Network not allowed");
    } else if (is_for_proxy && !gateway->proxy) {
        turn_away(gateway, in, DOC_COAP_PROXYING_NOT_SUPPORTED, "Not a proxy");
    } else if (is_handshake) {
        handshake_serve(gateway, in, &request);
    } else if (!is_edhoc && !is_protected_enough) {
        turn_away(gateway, in, DOC_COAP_UNAUTHORIZED, "OSCORE required");
    } else if (refusal) {
        turn_away(gateway, in, refusal, "Bad block");
    } else if (check_room(gateway, in, client)) {
        struct call *call = call_new(gateway, in, client);

        if (!call)
            turn_away(gateway, in, DOC_COAP_UNAVAILABLE, "Out of memory");
        else if (is_for_proxy)
            forward_serve(call, &request);
        else
            resource_serve(call, &request);
    }
}

void admission_receive(struct gateway *gateway, const struct inbound *request)
{
    struct client client = { .peer = *request->peer, .header = request->message.header };
    bool is_for_proxy = doc_request_is_for_proxy(&request->message);

    gateway->listener.requests++;
    if (!is_for_proxy && has_option(&request->message, DOC_COAP_OSCORE)) {
        receive_protected(gateway, request, &client);
    } else {
        client.id = peer_id(request->peer);
        receive_open(gateway, request, &client, is_for_proxy);
    }
}
