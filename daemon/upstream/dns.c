/* The dns:// upstream: plain DNS to whichever of the server's addresses answers. */
#include <stdlib.h>
#include <string.h>

#include "daemon/upstream/bootstrap.h"
#include "daemon/upstream/dns_client.h"
#include "daemon/upstream/early_retry.h"
#include "daemon/upstream/transports.h"

enum {
    /* Time for one retransmission, and for a resolver that has to walk down from the root. */
    PATIENCE_MIN_MS = 1500,
    PATIENCE_ROUND_TRIPS = 3,
    ADDRESSES_TRIED_MAX = 8, /* by one request, of those that refuse it outright */
};

struct dns_upstream {
    struct upstream base;
    struct bootstrap *bootstrap;
    struct dns_client client;
    LIST_HEAD(, dns_request) requests;
    struct timer silence; /* set while requests are open; every answer puts it off */
    bool is_silent;       /* it has run out, and no answer has come since */
    struct timer early;
    struct hurry hurry;
    uint64_t rtt_us;
};

struct dns_request {
    struct upstream_request base;
    LIST_ENTRY(dns_request) link;
    struct upstream_query query;
    struct dns_call *call;       /* NULL while the server's address is being looked up */
    struct dns_call *early_call; /* or NULL; beside it, since c-ares cannot be hurried */
    struct address server;
    uint64_t sent_us;
    unsigned addresses_tried;
    bool is_hurried; /* it wants an early call */
    uint8_t message[];
};

static struct dns_upstream *owner(const struct dns_request *request)
{
    return CONTAINER_OF(request->base.upstream, struct dns_upstream, base);
}

static void request_cancel(struct upstream_request *base)
{
    struct dns_request *request = CONTAINER_OF(base, struct dns_request, base);
    struct dns_upstream *upstream = owner(request);

    dns_call_cancel(request->call);
    dns_call_cancel(request->early_call);
    LIST_REMOVE(request, link);
    free(request);
    if (LIST_EMPTY(&upstream->requests))
        timer_stop(&upstream->silence);
}

static void request_end(struct dns_request *request, const struct upstream_reply *reply)
{
    struct upstream_query query = request->query;

    if (reply->failure)
        upstream_note_error(request->base.upstream, "%s", reply->failure);
    request_cancel(&request->base);
    query.on_reply(query.user, reply);
}

static void note_round_trip(struct dns_upstream *upstream, uint64_t sample_us)
{
    upstream->rtt_us = upstream->rtt_us ? (7 * upstream->rtt_us + sample_us) / 8 : sample_us;
    upstream->base.rtt_ms = (uint32_t)(upstream->rtt_us / 1000 + 1);
    upstream->base.failover_ms = PATIENCE_MIN_MS + PATIENCE_ROUND_TRIPS * upstream->base.rtt_ms;
}

static void note_answer(struct dns_upstream *upstream)
{
    if (upstream->is_silent)
        timer_after(&upstream->early, 0);
    upstream->is_silent = false;
    timer_after(&upstream->silence, upstream->base.failover_ms);
}

static void on_trace(void *user, const struct trace *datagram)
{
    const struct dns_request *request = user;

    request->query.on_trace(request->query.user, datagram);
}

static struct dns_call *start_call(struct dns_request *request,
                                   void (*on_end)(void *user, const struct dns_result *result),
                                   struct error *error)
{
    struct dns_query query = {
        .server = &request->server,
        .message = request->message,
        .len = request->query.len,
        .on_result = on_end,
        .on_trace = request->query.on_trace ? on_trace : NULL,
        .user = request,
    };

    return dns_call_start(&owner(request)->client, &query, error);
}

static void on_result(void *user, const struct dns_result *result);

/* Makes sure that the request is under way to the present address, if one is known. */
static bool request_send(struct dns_request *request, struct error *error)
{
    struct dns_upstream *upstream = owner(request);
    const struct address *server = bootstrap_address(upstream->bootstrap, error);

    if (!server)
        return error->text[0] == '\0';
    if (request->call && address_equal(server, &request->server))
        return true;
    dns_call_cancel(request->call);
    request->server = *server;
    request->sent_us = now_us();
    request->call = start_call(request, on_result, error);
    return request->call != NULL;
}

/* Leaves the address that failed the request. False if there is no other to try. */
static bool find_other_address(struct dns_request *request)
{
    struct bootstrap *bootstrap = owner(request)->bootstrap;
    struct error error;
    const struct address *next = bootstrap_address(bootstrap, &error);

    if (next && address_equal(next, &request->server)) {
        bootstrap_advance(bootstrap);
        next = bootstrap_address(bootstrap, &error);
    }
    return next && !address_equal(next, &request->server) &&
           ++request->addresses_tried < ADDRESSES_TRIED_MAX;
}

static void on_result(void *user, const struct dns_result *result)
{
    struct dns_request *request = user;
    struct dns_upstream *upstream = owner(request);
    struct upstream_reply reply = { result->message, result->len, .failure = result->failure };
    struct error error;

    request->call = NULL;
    if (result->message) {
        if (!result->retransmitted)
            note_round_trip(upstream, now_us() - request->sent_us);
        note_answer(upstream);
    } else if (result->timed_out || find_other_address(request)) {
        if (request_send(request, &error))
            return;
        reply.failure = error.text;
    }
    request_end(request, &reply);
}

static void on_early_result(void *user, const struct dns_result *result)
{
    struct dns_request *request = user;

    request->early_call = NULL;
    if (!result->message)
        return;
    note_answer(owner(request));
    request_end(request,
                &(struct upstream_reply){ .message = result->message, .len = result->len });
}

static void start_early_calls(void *user)
{
    struct dns_upstream *upstream = user;
    struct dns_request *request;
    struct error error;

    LIST_FOREACH(request, &upstream->requests, link) {
        if (!request->is_hurried)
            continue;
        request->is_hurried = false;
        dns_call_cancel(request->early_call);
        request->early_call = start_call(request, on_early_result, &error);
    }
}

/* A new request goes out at once anyway. This is for a lookup that joins an old one. */
static void request_hurry(struct upstream_request *base)
{
    struct dns_request *request = CONTAINER_OF(base, struct dns_request, base);
    struct dns_upstream *upstream = owner(request);

    if (!upstream->is_silent || !request->call ||
        (now_us() - request->sent_us) / 1000 < upstream->base.failover_ms)
        return;
    request->is_hurried = true;
    hurry_timer(&upstream->hurry, upstream->base.rtt_ms, &upstream->early);
}

static void send_all(void *user)
{
    struct dns_upstream *upstream = user;
    struct dns_request *request = LIST_FIRST(&upstream->requests);
    struct error error;

    while (request) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): request_end unlinks what it frees
        if (request_send(request, &error)) {
            request = LIST_NEXT(request, link);
            continue;
        }
        request_end(request, &(struct upstream_reply){ .failure = error.text });
        request = LIST_FIRST(&upstream->requests); /* the callback may have cancelled any */
    }
}

static void on_silence(void *user)
{
    struct dns_upstream *upstream = user;

    timer_after(&upstream->silence, upstream->base.failover_ms);
    upstream->is_silent = true;
    bootstrap_advance(upstream->bootstrap);
    send_all(upstream);
}

static struct upstream_request *
request_start(struct upstream *base, const struct upstream_query *query, struct error *error)
{
    struct dns_upstream *upstream = CONTAINER_OF(base, struct dns_upstream, base);
    struct dns_request *request = malloc(sizeof *request + query->len);

    if (!request) {
        fail(error, "out of memory");
        return NULL;
    }
    *request = (struct dns_request){ .base.upstream = base, .query = *query };
    memcpy(request->message, query->message, query->len);
    if (LIST_EMPTY(&upstream->requests))
        timer_after(&upstream->silence, base->failover_ms);
    LIST_INSERT_HEAD(&upstream->requests, request, link);
    if (request_send(request, error))
        return &request->base;
    request_cancel(&request->base);
    return NULL;
}

static void dns_upstream_free(struct upstream *base)
{
    struct dns_upstream *upstream = CONTAINER_OF(base, struct dns_upstream, base);

    bootstrap_free(upstream->bootstrap);
    timer_fini(&upstream->silence);
    timer_fini(&upstream->early);
    free(upstream);
}

struct upstream *dns_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct upstream_ops ops = { request_start, request_cancel, request_hurry,
                                             dns_upstream_free };
    struct dns_upstream *upstream = calloc(1, sizeof *upstream);

    if (upstream) {
        upstream->base.ops = &ops;
        upstream->base.protection = "none";
        upstream->base.failover_ms = PATIENCE_MIN_MS;
        upstream->client.traffic = &upstream->base.traffic;
        upstream->bootstrap = bootstrap_new(config, send_all, upstream);
        if (upstream->bootstrap && timer_init(&upstream->silence, on_silence, upstream) &&
            timer_init(&upstream->early, start_early_calls, upstream))
            return &upstream->base;
        dns_upstream_free(&upstream->base);
    }
    fail(error, "out of memory");
    return NULL;
}
