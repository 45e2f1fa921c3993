#include "daemon/gateway/call.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/counters.h"
#include "daemon/base/log.h"
#include "daemon/gateway/access.h"
#include "daemon/gateway/proxy/proxy.h"
#include "daemon/gateway/retries.h"
#include "daemon/gateway/signatures.h"

/* The outer Observe and OSCORE options at their longest, the payload marker, the code, the tag. */
enum { OSCORE_OVERHEAD_MAX = 4 + 2 + DOC_OSCORE_PIV_MAX + 1 + 1 + DOC_AEAD_TAG_LEN };

/* At this rate a group's 2^34 sequence numbers last ten years, whatever is replayed. */
static const struct rate signature_rate = { 1 << 20, 20000 };

static const struct sequence_settings *state_of(const struct gateway *gateway)
{
    return &gateway->listener.config->owner->resolver.state;
}

static struct call_counts *counts_of(struct gateway *gateway, const struct client *client)
{
    return access_is_authenticated(client) ? &gateway->authenticated_calls
                                           : &gateway->anonymous_calls;
}

struct transfers *transfers_of(struct gateway *gateway, const struct client *client)
{
    return access_is_authenticated(client) ? &gateway->authenticated_transfers
                                           : &gateway->anonymous_transfers;
}

bool call_has_room(struct gateway *gateway, const struct client *client)
{
    const struct call_counts *counts = counts_of(gateway, client);

    return counts->total < (access_is_authenticated(client) ? CALLS_MAX : ANONYMOUS_CALLS_MAX) &&
           counts->by_client[client->id % CLIENT_SLOTS] < CALLS_PER_CLIENT_MAX;
}

struct call *call_new(struct gateway *gateway, const struct inbound *request,
                      const struct client *client)
{
    struct call *call = malloc(sizeof *call);
    struct exchange *exchange =
        call ? exchange_open(gateway->messages, request, access_is_authenticated(client)) : NULL;
    struct doc_coap_option hop_limit;

    if (!exchange) {
        free(call);
        return NULL;
    }
    *call = (struct call){
        .gateway = gateway,
        .counts = counts_of(gateway, client),
        .exchange = exchange,
        .client = *client,
        .request_len = request->len,
        .verified = access_is_verified(gateway->listener.config, client),
        /* Another instance may have answered this request too, under the request's nonce. */
        .needs_own_piv = client->group || state_of(gateway)->instance_count > 1,
        .config = client->group ? config_ref(gateway->listener.config->owner) : NULL,
    };
    call->retry.is_proxied = doc_coap_find(&request->message, DOC_COAP_HOP_LIMIT, &hop_limit);
    call->client.account =
        client->device ? account_of_key(client->device->key.path) : client->peer.account;
    account_note_request(call->client.account, &client->peer.udp.remote, request->len);
    device_ref(client->device);
    LIST_INSERT_HEAD(&gateway->calls, call, link);
    call->counts->total++;
    call->counts->by_client[client->id % CLIENT_SLOTS]++;
    return call;
}

void call_postpone(struct call *call)
{
    if (call->verified)
        exchange_allow_separate(call->exchange);
}

void call_finish(struct call *call, uint8_t *message, size_t len)
{
    account_note_response(call->client.account, len);
    exchange_finish(call->exchange, message, len);
    retries_forget(call);
    rate_hold_end(&call->rate_hold);
    client_lookup_cancel(&call->lookup);
    proxy_cancel(&call->forward);
    device_stop_waiting(call->client.device, &call->waiter);
    device_unref(call->client.device);
    config_unref(call->config);
    LIST_REMOVE(call, link);
    call->counts->total--;
    call->counts->by_client[call->client.id % CLIENT_SLOTS]--;
    free((void *)call->forwarded_body.body);
    free(call->held_payload);
    free(call);
}

static struct doc_padding padding_for(const struct client *client)
{
    size_t tag_len = client->device ? DOC_AEAD_TAG_LEN : 0;
    size_t signature_len = client->group ? DOC_SIGNATURE_LEN : 0;

    return (struct doc_padding){ client->pads, (uint8_t)(tag_len + signature_len +
                                                         client->peer.record_overhead) };
}

size_t client_write(const struct client *client, const struct doc_response *response,
                    const struct doc_oscore_field *own_piv, uint8_t *out)
{
    struct doc_response padded = *response;

    padded.padding = padding_for(client);
    if (!client->device)
        return doc_response_write(&padded, &client->header, NULL, out, MESSAGE_MAX);
    if (client->group)
        return doc_response_write_signed(&padded, &client->header, client->group,
                                         &client->group_binding, own_piv, out, MESSAGE_MAX);

    struct doc_protection protection = { &client->device->key.context, client->binding, *own_piv };

    return doc_response_write(&padded, &client->header, &protection, out, MESSAGE_MAX);
}

static void fail_unprotected(struct call *call)
{
    struct doc_response error = doc_response_error(DOC_COAP_UNAVAILABLE, NULL);
    uint8_t out[MESSAGE_MAX];

    call->gateway->listener.refused++;
    account_note_refusal(call->client.account);
    call_finish(call, out, doc_response_write(&error, &call->client.header, NULL, out, sizeof out));
}

static void protect_and_send(struct call *call, const struct doc_response *response);

static void on_sequence_ready(struct device_waiter *waiter)
{
    struct call *call = CONTAINER_OF(waiter, struct call, waiter);

    protect_and_send(call, &call->held);
}

static void hold(struct call *call, const struct doc_response *response)
{
    if (response != &call->held && response->payload_len > 0) {
        call->held_payload = malloc(response->payload_len);
        if (!call->held_payload) {
            fail_unprotected(call);
            return;
        }
        memcpy(call->held_payload, response->payload, response->payload_len);
    }
    call->held = *response;
    call->held.payload = call->held_payload;
    call->waiter.ready = on_sequence_ready;
    device_wait(call->client.device, &call->waiter);
    call_postpone(call);
}

static void write_and_send(struct call *call, const struct doc_response *response,
                           const struct doc_oscore_field *piv)
{
    uint8_t out[MESSAGE_MAX];
    size_t len = client_write(&call->client, response, piv, out);

    if (call->client.group)
        signatures_keep(call->gateway, &call->client, response, out, len);
    call_finish(call, out, len);
}

static void protect_and_send(struct call *call, const struct doc_response *response)
{
    enum sequence_result result = SEQUENCE_OK;
    struct doc_oscore_field piv = { 0 };

    if (call->client.device && (call->needs_own_piv || response->has_observe))
        result = device_next_piv(call->client.device, state_of(call->gateway), &piv);
    if (result == SEQUENCE_OK)
        write_and_send(call, response, &piv);
    else if (result == SEQUENCE_WAIT)
        hold(call, response);
    else
        fail_unprotected(call);
}

static void send_to_group(struct call *call, const struct doc_response *response)
{
    struct device *group = call->client.device;
    uint8_t out[MESSAGE_MAX];
    size_t len = signatures_reuse(call->gateway, &call->client, response, out);

    if (len > 0) {
        call_finish(call, out, len);
    } else if (rate_take(signature_rate, &group->replay_bucket, now_us())) {
        protect_and_send(call, response);
    } else {
        log_limited(LOG_WARNING, "%s: too many different responses to sign", group->key.path);
        counter_add(COUNT_REFUSED_REPLAYS, 1);
        fail_unprotected(call);
    }
}

static void send_response(struct call *call, const struct doc_response *response)
{
    if (call->client.group)
        send_to_group(call, response);
    else
        protect_and_send(call, response);
}

bool call_may_send(const struct call *call, const struct doc_response *response)
{
    uint8_t out[MESSAGE_MAX];

    if (call->verified)
        return true;

    size_t len = doc_response_write(response, &call->client.header, NULL, out, sizeof out);

    len += OSCORE_OVERHEAD_MAX;
    return len + (call->client.pads ? doc_padding_slack(len) : 0) <=
           AMPLIFICATION_MAX * call->request_len;
}

void call_respond(struct call *call, const struct doc_response *response)
{
    if (DOC_COAP_CLASS(response->code) > 2) {
        call->gateway->listener.refused++;
        account_note_refusal(call->client.account);
    }
    if (call_may_send(call, response))
        send_response(call, response);
    else
        call_challenge(call);
}

void call_refuse(struct call *call, uint8_t code, const char *diagnostic)
{
    struct doc_response error = doc_response_error(code, diagnostic);

    if (!call_may_send(call, &error))
        error.payload_len = 0;
    call_respond(call, &error);
}

void call_tell_to_wait(struct call *call, uint8_t code, uint32_t wait_s)
{
    struct doc_response notice = doc_response_error(code, NULL);

    notice.max_age = wait_s;
    send_response(call, &notice);
}

void call_refuse_for_rate(struct call *call, const struct rate_hold *hold)
{
    call_tell_to_wait(call, DOC_COAP_TOO_MANY_REQUESTS, MAX(rate_hold_wait_s(hold), 1));
}

void call_take_over(struct call *held, struct call *retry)
{
    struct exchange *superseded = held->exchange;
    struct config *config = held->config;

    assert(held->client.id == retry->client.id && held->client.device == retry->client.device);
    held->exchange = retry->exchange;
    held->client = retry->client;
    held->config = retry->config;
    held->request_len = retry->request_len;
    held->verified = retry->verified;
    held->needs_own_piv = retry->needs_own_piv;
    retry->exchange = superseded;
    retry->config = config;
    call_finish(retry, NULL, 0);
}

void call_challenge(struct call *call)
{
    if (!call->client.device) {
        fail_unprotected(call);
        return;
    }

    struct doc_arrival arrival = access_arrival_of(&call->client.peer);
    struct doc_response challenge = doc_guard_challenge(&call->client.device->guard, &arrival);

    send_response(call, &challenge);
}
