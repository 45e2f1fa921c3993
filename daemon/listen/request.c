#include "daemon/listen/request.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/counters.h"
#include "daemon/format/edns.h"
#include "daemon/listen/client_lookup.h"
#include "daemon/listen/rate_limit.h"

enum { OPT_LEN = 11 };

struct dns_request {
    LIST_ENTRY(dns_request) link;
    struct table_node node;
    bool is_in_table;
    struct dns_endpoint *endpoint;
    struct dns_origin origin;
    struct client_query client;
    struct rate_hold rate_hold;
    struct client_types types;
    struct client_lookup lookup;
};

struct dns_endpoint dns_endpoint_of(const struct dns_endpoint_kind *kind, struct listener *listener,
                                    struct resolver *resolver)
{
    return (struct dns_endpoint){ .kind = kind, .listener = listener, .resolver = resolver };
}

static void recycle(struct dns_request *request)
{
    if (request->endpoint->spare)
        free(request);
    else
        request->endpoint->spare = request;
}

static void request_close(struct dns_request *request)
{
    rate_hold_end(&request->rate_hold);
    client_lookup_cancel(&request->lookup);
    LIST_REMOVE(request, link);
    request->endpoint->open_count--;
    if (request->is_in_table)
        table_remove(&request->endpoint->datagrams, &request->node);
}

static size_t room_for_reply(const struct dns_request *request)
{
    const struct dns_endpoint *endpoint = request->endpoint;

    return request->origin.is_datagram ? endpoint->kind->room(endpoint, &request->client)
                                       : DOC_DNS_MESSAGE_MAX;
}

/* What the OPT record needs, whatever the answer. */
static size_t opt_len_of(const struct dns_request *request)
{
    if (request->types.form == TYPES_IN_OPTION)
        return OPT_LEN + MQTYPE_OPTION_MAX;
    return request->client.has_edns ? OPT_LEN : 0;
}

/* Frees the request. Without an answer, the reply is its refusal or has TC. */
static void reply(struct dns_request *request, const struct answer *answer)
{
    static uint8_t out[DOC_DNS_MESSAGE_MAX];
    struct dns_endpoint *endpoint = request->endpoint;
    const struct dns_endpoint_kind *kind = endpoint->kind;
    const struct client_query *client = &request->client;
    size_t room = room_for_reply(request);
    size_t list_len = request->types.form == TYPES_IN_OPTION ? MQTYPE_OPTION_MAX : 0;

    if (answer && kind->is_encrypted && answer->len + opt_len_of(request) > room)
        answer = NULL;

    size_t len = client_query_reply(client, answer, out, room - list_len);

    len = client_types_confirm(&request->types, &request->lookup.answered, out, len, room);
    if (kind->is_encrypted && (client->is_padded || kind->always_pads))
        len = edns_pad(out, len, room, EDNS_RESPONSE_BLOCK);
    if (len <= room) {
        account_note_response(request->origin.account, len);
        kind->send(endpoint, &request->origin, out, len);
    }
    recycle(request);
}

static void on_answer(void *user, const struct answer *answer)
{
    struct dns_request *request = user;

    if (answer && answer->from.failure == FAILURE_BLOCKED) {
        request->endpoint->listener->refused++;
        account_note_refusal(request->origin.account);
    }
    request_close(request);
    reply(request, answer);
}

/* On a connection the address says nothing, since a QUIC client may move. */
static uint64_t hash_of(const struct dns_request *request)
{
    uint8_t key[sizeof request->origin.tag + 2 + ADDRESS_KEY_LEN] = { 0 };

    memcpy(key, &request->origin.tag, sizeof request->origin.tag);
    doc_store_u16(key + sizeof request->origin.tag, request->client.id);
    if (!request->endpoint->kind->is_encrypted)
        address_key(&request->origin.peer.remote, key + sizeof key - ADDRESS_KEY_LEN);
    return hash_bytes(key, sizeof key);
}

static bool repeats(const struct dns_request *a, const struct dns_request *b)
{
    return a->origin.tag == b->origin.tag && client_query_equal(&a->client, &b->client) &&
           memcmp(a->types.asked.items, b->types.asked.items, sizeof a->types.asked.items) == 0 &&
           (a->endpoint->kind->is_encrypted ||
            address_equal(&a->origin.peer.remote, &b->origin.peer.remote));
}

static struct dns_request *find_original(const struct dns_request *request)
{
    const struct table *table = &request->endpoint->datagrams;

    if (!request->origin.is_datagram || table->count == 0)
        return NULL;
    for (struct table_node *n = table_first(table, hash_of(request)); n; n = table_next(n))
        if (repeats(CONTAINER_OF(n, struct dns_request, node), request))
            return CONTAINER_OF(n, struct dns_request, node);
    return NULL;
}

static void ask(struct dns_request *request)
{
    struct query query = client_query_to_query(&request->client);

    query_set_client(&query, &request->origin.peer.remote);
    query.listener = &request->endpoint->listener->config;
    query.device = account_name(request->origin.account);
    query.on_answer = on_answer;
    query.user = request;
    request->lookup.trim = client_trim(request->endpoint->listener->config, request->origin.account,
                                       &request->origin.peer.remote);
    if (request->types.asked.count > 1) {
        size_t room = room_for_reply(request), opt_len = opt_len_of(request);

        request->lookup.room = room > opt_len ? room - opt_len : 0;
    }
    client_lookup_start(&request->lookup, request->endpoint->resolver, &query, &request->types);
}

static void on_hold_over(void *user)
{
    struct dns_request *request = user;

    rate_hold_end(&request->rate_hold);
    if (request->rate_hold.verdict == RATE_DELAY) {
        ask(request);
    } else {
        client_query_refuse(&request->client, DOC_DNS_REFUSED, EDE_PROHIBITED);
        on_answer(request, NULL);
    }
}

static void resolve(struct dns_request *request)
{
    struct dns_endpoint *endpoint = request->endpoint;
    const struct dns_origin *origin = &request->origin;
    unsigned open_before = endpoint->open_count++;

    LIST_INSERT_HEAD(&endpoint->open, request, link);
    account_note_query(origin->account);
    request->rate_hold = (struct rate_hold){ 0 };

    enum rate_verdict verdict =
        rate_limit_check(&request->rate_hold, endpoint->listener, origin->account,
                         &origin->peer.remote, on_hold_over, request);

    if (verdict == RATE_PASS)
        ask(request);
    else if (verdict == RATE_REFUSE)
        on_hold_over(request);
    /* Only a request that has to wait pays for the hash. Without memory, repeats go unnoticed. */
    if (endpoint->open_count > open_before && request->origin.is_datagram)
        request->is_in_table = table_insert(&endpoint->datagrams, &request->node, hash_of(request));
}

static void serve(struct dns_request *request)
{
    struct dns_endpoint *endpoint = request->endpoint;
    const struct dns_origin *origin = &request->origin;
    const struct networks *allow = &endpoint->listener->config->allow;
    unsigned most = origin->is_datagram ? endpoint->kind->datagrams_max : 0;

    if (most > 0 && endpoint->open_count >= most) {
        reply(request, NULL);
        return;
    }
    endpoint->listener->requests++;
    if (!origin->authenticated &&
        !networks_contain(allow->items, allow->count, &origin->peer.remote))
        client_query_refuse(&request->client, DOC_DNS_REFUSED, EDE_PROHIBITED);
    if (request->client.refusal != DOC_DNS_NOERROR) {
        endpoint->listener->refused++;
        account_note_refusal(origin->account);
        reply(request, NULL);
    } else {
        resolve(request);
    }
}

enum dns_intake dns_endpoint_take(struct dns_endpoint *endpoint, const struct dns_origin *from,
                                  const uint8_t *msg, size_t len)
{
    struct dns_request *request = endpoint->spare ? endpoint->spare : malloc(sizeof *request);

    if (!request)
        return INTAKE_NO_MEMORY;
    endpoint->spare = request;
    if (!client_query_parse(&request->client, msg, len))
        return INTAKE_NO_QUERY;
    request->client.is_device = endpoint->kind->is_encrypted;
    request->types = client_types_read(&request->client, msg, len);
    request->lookup = (struct client_lookup){ 0 };
    request->is_in_table = false;
    request->endpoint = endpoint;
    request->origin = *from;
    account_note_request(from->account, &from->peer.remote, len);

    struct dns_request *original = find_original(request);

    if (original) {
        original->origin = *from;
        counter_add(COUNT_REPEATED_QUERIES, 1);
    } else {
        endpoint->spare = NULL;
        serve(request);
    }
    return INTAKE_TAKEN;
}

void dns_endpoint_cancel_stream(struct dns_endpoint *endpoint, uint64_t tag)
{
    struct dns_request *request;

    LIST_FOREACH(request, &endpoint->open, link) {
        if (!request->origin.is_datagram && request->origin.tag == tag) {
            request_close(request);
            recycle(request);
            return;
        }
    }
}

void dns_endpoint_fini(struct dns_endpoint *endpoint)
{
    for (struct dns_request *request = LIST_FIRST(&endpoint->open), *next; request;
         request = next) {
        next = LIST_NEXT(request, link);
        request_close(request);
        free(request);
    }
    table_fini(&endpoint->datagrams);
    free(endpoint->spare);
}
