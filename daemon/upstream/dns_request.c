#include "daemon/upstream/dns_request.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/format/dns_repair.h"
#include "daemon/format/edns.h"

/* RFC 6761 section 6.3. */
static const uint8_t localhost_a[] = "\0\0\1\0\0\1\0\0\0\0\0\0\11localhost\0\0\1\0\1";

static struct dns_transmission *dns_of(struct transmission *base)
{
    return CONTAINER_OF(base, struct dns_transmission, base);
}

/*
 * A new ID makes an answer a sure sample of the round trip. But once a name is merely slow, a retry
 * keeps its ID, by which a gateway knows it and answers once. Without protection that would help a
 * forger.
 */
static uint16_t choose_sent_id(struct transmission *t)
{
    const struct request *r = t->request;
    struct transmission *last = TAILQ_PREV(t, transmissions, entry);
    bool is_slow = r->was_deferred || r->backoffs > 1 || (r->backoffs > 0 && r->unanswered > 1);

    if (!is_slow || r->scheduler->settings.is_plain || !last || last->step != t->step)
        return (uint16_t)t->id;

    struct dns_transmission *first = dns_find(t->connection, dns_of(last)->sent_id);

    if (!first || first->on_stream || first->base.request != r)
        return (uint16_t)t->id;
    first->is_repeated = true;
    return first->sent_id;
}

size_t dns_write_query(struct transmission *t, uint8_t out[DNS_WRITTEN_MAX])
{
    const struct dns_upstream *dns = dns_upstream_of(t->connection);
    const struct dns_request *r = dns_request_of(t);

    memcpy(out, r->message, r->len);
    dns_of(t)->sent_id = choose_sent_id(t);
    doc_store_u16(out, dns_of(t)->sent_id);
    if (!dns->transport->pads || !dns->upstream.config->padding)
        return r->len;
    return edns_pad(out, edns_ensure_opt(out, r->len, DNS_WRITTEN_MAX, DNS_UDP_SIZE),
                    DNS_WRITTEN_MAX, EDNS_QUERY_BLOCK);
}

size_t dns_write_ping(struct connection *c, uint16_t id, uint8_t out[DNS_WRITTEN_MAX])
{
    c->upstream->traffic.retransmissions++;
    memcpy(out, localhost_a, sizeof localhost_a - 1);
    doc_store_u16(out, id);
    return sizeof localhost_a - 1;
}

bool dns_is_pong(const uint8_t *msg, size_t len)
{
    return dns_is_response_to(msg, len, localhost_a, sizeof localhost_a - 1);
}

struct dns_transmission *dns_find(struct connection *c, uint32_t id)
{
    struct transmission *t = scheduler_find(&dns_upstream_of(c)->scheduler, id);

    return t && t->connection == c ? dns_of(t) : NULL;
}

struct dns_transmission *dns_match(struct connection *c, const uint8_t *msg, size_t len)
{
    struct dns_transmission *t = len >= DOC_DNS_HEADER_LEN ? dns_find(c, doc_load_u16(msg)) : NULL;
    const struct dns_request *r = t ? dns_request_of(&t->base) : NULL;

    return r && dns_is_response_to(msg, len, r->message, r->len) ? t : NULL;
}

static void note_response(struct dns_transmission *t)
{
    transmission_answered(&t->base, t->base.connection, now_us(),
                          t->is_repeated ? RESPONSE_AMBIGUOUS : RESPONSE_PLAIN);
}

void dns_ask_again(struct dns_transmission *t)
{
    note_response(t);
    /* The responses to a step's other tries say the same. */
    if (t->base.step == t->base.request->step)
        request_next_step(t->base.request);
}

static void finish(struct dns_request *r, struct upstream_reply reply)
{
    if (reply.message)
        r->handle.upstream->answered_ms = now_ms();
    reply.bytes = r->base.bytes;
    request_end(&r->base);
    r->on_reply(r->base.user, &reply);
}

void dns_fail(struct dns_request *r, enum failure failure, const char *why)
{
    upstream_note_failure(r->handle.upstream, failure, "%s", why);
    finish(r, (struct upstream_reply){ .failure = why, .code = failure });
}

void dns_refuse(struct dns_transmission *t, enum failure failure, const char *why)
{
    note_response(t);
    dns_fail(dns_request_of(&t->base), failure, why);
}

static void answer_with_repaired(struct dns_request *r, const uint8_t *msg, size_t len)
{
    uint8_t repaired[DOC_DNS_MESSAGE_MAX];

    len = dns_repair(msg, len, r->message, r->len, repaired, sizeof repaired);
    if (len > 0)
        finish(r, (struct upstream_reply){ .message = repaired, .len = len });
    else
        dns_fail(r, FAILURE_BAD_ANSWER, "the server's answer is malformed");
}

void dns_answer(struct dns_transmission *t, const uint8_t *msg, size_t len)
{
    struct dns_request *r = dns_request_of(&t->base);

    note_response(t);
    if (doc_dns_answers(msg, len, r->message, r->len) && doc_dns_validate(msg, len) == DOC_OK)
        finish(r, (struct upstream_reply){ .message = msg, .len = len });
    else if (dns_is_response_to(msg, len, r->message, r->len))
        answer_with_repaired(r, msg, len);
    else
        dns_fail(r, FAILURE_BAD_ANSWER, "the server's answer is malformed, or to another question");
}

static void on_failure(struct request *base, enum failure failure, const char *why)
{
    bool is_refusal = failure == FAILURE_UNREACHABLE || failure == FAILURE_BOOTSTRAP;

    if (failure_is_final(failure) || (is_refusal && base->scheduler->settings.is_plain))
        dns_fail(CONTAINER_OF(base, struct dns_request, base), failure, why);
}

static struct upstream_request *start(struct upstream *upstream, const struct upstream_query *query,
                                      struct error *error)
{
    struct dns_upstream *dns = CONTAINER_OF(upstream, struct dns_upstream, upstream);
    struct dns_request *r = query->len <= DNS_QUERY_MAX ? malloc(sizeof *r + query->len) : NULL;

    if (r) {
        *r = (struct dns_request){
            .base = { .flow = query->flow,
                      .on_trace = query->on_trace,
                      .user = query->user,
                      .backoffs = query->is_slow },
            .handle = { .upstream = upstream },
            .on_reply = query->on_reply,
            .len = query->len,
        };
        memcpy(r->message, query->message, query->len);
    }
    if (r && request_start(&dns->scheduler, &r->base))
        return &r->handle;
    fail(error, "too many lookups are under way");
    return NULL;
}

static void cancel(struct upstream_request *handle)
{
    request_end(&CONTAINER_OF(handle, struct dns_request, handle)->base);
}

static void probe_early(struct upstream_request *handle)
{
    request_probe_early(&CONTAINER_OF(handle, struct dns_request, handle)->base);
}

static void dns_upstream_free(struct upstream *upstream)
{
    struct dns_upstream *dns = CONTAINER_OF(upstream, struct dns_upstream, upstream);

    scheduler_fini(&dns->scheduler);
    if (dns->transport->fini)
        dns->transport->fini(dns);
    free(dns);
}

struct upstream *dns_upstream_new_over(const struct dns_transport *transport,
                                       const struct upstream_config *config, struct error *error)
{
    static const struct upstream_ops ops = { start, cancel, probe_early, dns_upstream_free };
    const struct scheduler_settings settings = {
        .connection_ops = &transport->connection,
        .transmission_size = sizeof(struct dns_transmission),
        .id_kind = transport->is_plain ? ID_RANDOM_16 : ID_COUNTED,
        .is_plain = transport->is_plain,
        .never_defers = transport->ack_delay_ms == 0,
        .deferral_ms = transport->ack_delay_ms,
        .send = transport->send,
        .forget = transport->forget,
        .on_failure = on_failure,
    };
    struct dns_upstream *dns = calloc(1, transport->upstream_size);

    fail(error, "out of memory");
    if (!dns)
        return NULL;
    dns->upstream = (struct upstream){ .ops = &ops, .config = config, .protection = "none" };
    dns->transport = transport;
    if (scheduler_init(&dns->scheduler, &dns->upstream, &settings) &&
        (!transport->init || transport->init(dns, error)))
        return &dns->upstream;
    dns_upstream_free(&dns->upstream);
    return NULL;
}
