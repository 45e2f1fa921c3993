#include <stdlib.h>
#include <string.h>

#include "daemon/upstream/encrypted.h"
#include "src/dns/message.h"

/* Above the length of any datagram, so that a peer cannot take an ID for a length prefix. */
enum { FIRST_ID = 2048 };

static struct encrypted *owner_of(const struct request *request)
{
    return CONTAINER_OF(request->base.upstream, struct encrypted, upstream);
}

static struct request *find_any(const struct encrypted *e, uint64_t id)
{
    /* We choose the IDs, so they need no keyed hash. */
    for (struct table_node *node = table_first(&e->by_id, id / REQUEST_IDS); node;
         node = table_next(node)) {
        struct request *request = CONTAINER_OF(node, struct request, node);

        if (request->id / REQUEST_IDS == id / REQUEST_IDS)
            return request;
    }
    return NULL;
}

struct request *request_find(const struct encrypted *e, uint64_t id)
{
    struct request *request = find_any(e, id);

    return request && request->tries > 0 ? request : NULL;
}

static uint16_t next_id(struct encrypted *e)
{
    do {
        e->last_id += REQUEST_IDS;
    } while (e->last_id < FIRST_ID || find_any(e, e->last_id));
    return e->last_id;
}

static void leave_queue(struct request *request)
{
    struct encrypted *e = owner_of(request);

    if (!request->is_waiting && request->tries == 1)
        e->first_tries--;
    TAILQ_REMOVE(request->is_waiting ? &e->waiting : &e->sent, request, link);
}

struct request *requests_next(const struct encrypted *e)
{
    struct request *next = TAILQ_FIRST(&e->waiting), *request;

    if (!next || next->tries > 0)
        return next;
    TAILQ_FOREACH(request, &e->waiting, link)
        if (fair_queue_priority(&e->turns, request->query.flow) >
            fair_queue_priority(&e->turns, next->query.flow))
            next = request;
    return next;
}

void request_note_sent(struct request *request)
{
    struct encrypted *e = owner_of(request);

    fair_queue_serve(&e->turns, request->query.flow);
    leave_queue(request);
    TAILQ_INSERT_TAIL(&e->sent, request, link);
    request->is_waiting = false;
    request->sent_us[request->tries % REQUEST_IDS] = now_us();
    if (request->tries++ == 0)
        e->first_tries++;
    else
        e->upstream.traffic.retransmissions++;
}

void request_send_again(struct request *request)
{
    struct encrypted *e = owner_of(request);

    timer_stop(&request->retry);
    leave_queue(request);
    TAILQ_INSERT_HEAD(&e->waiting, request, link);
    request->is_waiting = true;
    encrypted_wake(e);
}

static void on_retry(void *user)
{
    struct request *request = user;

    if (request->tries == 1)
        doc_pacing_timed_out(&owner_of(request)->pacing, now_ms());
    request_send_again(request);
}

static struct request *request_new(struct encrypted *e, const struct upstream_query *query)
{
    struct request *request = malloc(sizeof *request + query->len);

    if (!request)
        return NULL;
    *request = (struct request){
        .base.upstream = &e->upstream, .id = next_id(e), .is_waiting = true, .query = *query
    };
    request->query.message = memcpy(request->message, query->message, query->len);
    request->query.cached = NULL;
    if (timer_init(&request->retry, on_retry, request) &&
        table_insert(&e->by_id, &request->node, request->id / REQUEST_IDS))
        return request;
    timer_fini(&request->retry);
    free(request);
    return NULL;
}

struct upstream_request *request_start(struct upstream *upstream,
                                       const struct upstream_query *query, struct error *error)
{
    struct encrypted *e = CONTAINER_OF(upstream, struct encrypted, upstream);
    struct request *request = NULL;

    if (query->len > REQUEST_LEN_MAX)
        fail(error, "the query is too long");
    else if (e->by_id.count >= REQUESTS_MAX)
        fail(error, "too many open requests");
    else if (!(request = request_new(e, query)))
        fail(error, "out of memory");
    if (!request)
        return NULL;
    TAILQ_INSERT_TAIL(&e->waiting, request, link);
    e->tracers += query->on_trace != NULL;
    encrypted_wake(e);
    return &request->base;
}

static void request_free(struct request *request)
{
    struct encrypted *e = owner_of(request);

    if (request->on_stream)
        e->carrier->cancel(e, request);
    leave_queue(request);
    table_remove(&e->by_id, &request->node);
    e->tracers -= request->query.on_trace != NULL;
    timer_fini(&request->retry);
    free(request);
    if (!TAILQ_EMPTY(&e->waiting))
        encrypted_wake(e);
}

void request_cancel(struct upstream_request *base)
{
    request_free(CONTAINER_OF(base, struct request, base));
}

bool request_is_answered_by(const struct request *request, const uint8_t *msg, size_t len)
{
    return doc_dns_validate(msg, len) == DOC_OK &&
           doc_dns_answers(msg, len, request->message, request->query.len);
}

static void finish(struct request *request, const struct upstream_reply *reply)
{
    struct upstream_query query = request->query;

    request_free(request);
    query.on_reply(query.user, reply);
}

void request_answer(struct request *request, const uint8_t *msg, size_t len)
{
    finish(request, &(struct upstream_reply){ .message = msg, .len = len });
}

void request_fail(struct request *request, const char *why)
{
    upstream_note_error(request->base.upstream, "%s", why);
    finish(request, &(struct upstream_reply){ .failure = why });
}

void requests_start_over(struct encrypted *e, const char *failure)
{
    struct request *request;

    while ((request = TAILQ_LAST(&e->sent, requests)))
        request_send_again(request);
    TAILQ_FOREACH(request, &e->waiting, link) {
        request->tries = 0;
        request->on_stream = false;
    }
    /* A callback may start a request, and that must not keep this loop going. */
    for (size_t left = e->by_id.count; failure && left > 0 && !TAILQ_EMPTY(&e->waiting); left--)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an ended request has left the queue
        request_fail(TAILQ_FIRST(&e->waiting), failure);
}

static const struct request *first_tracer(const struct requests *requests)
{
    const struct request *request;

    TAILQ_FOREACH(request, requests, link)
        if (request->query.on_trace)
            break;
    return request;
}

void requests_trace(const struct encrypted *e, const struct trace *datagram, uint64_t id)
{
    if (e->tracers == 0)
        return;
    const struct request *request = datagram->dns ? find_any(e, id) : first_tracer(&e->sent);

    if (!request && !datagram->dns)
        request = first_tracer(&e->waiting);
    if (request && request->query.on_trace)
        request->query.on_trace(request->query.user, datagram);
}
