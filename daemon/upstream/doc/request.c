/* One question to a DNS over CoAP upstream: the core's exchange, driven by the channel. */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/upstream/doc/answer.h"
#include "daemon/upstream/doc/doc.h"
#include "src/dns/message.h"

enum {
    QUERY_MAX = 512,
    CBOR_REFUSAL_KEPT_MS = 24 * 3600 * 1000,
    /* A path may drop large datagrams, so later tries ask for blocks that any path takes. */
    CAUTIOUS_FROM_TRY = 2,
    CAUTIOUS_BLOCK_SIZE = 256,
};

struct doc_upstream_request {
    struct upstream_request request;
    struct doc_upstream *doc;
    struct channel_request *sent;
    struct doc_exchange exchange;
    struct held_answer held;
    void (*on_reply)(void *user, const struct upstream_reply *reply);
    trace_fn *on_trace;
    void *user;
    size_t query_len;
    uint8_t bytes[]; /* the classic query, then as much room for its CBOR form */
};

static void request_free(struct doc_upstream_request *r)
{
    if (r->sent)
        request_end(&r->sent->base);
    protection_leave(r->doc, &r->exchange);
    held_answer_fini(&r->held);
    free(r->exchange.body);
    free(r);
}

static enum channel_verdict finish(struct doc_upstream_request *r, struct upstream_reply *reply)
{
    struct doc_upstream_request ended = *r;

    reply->bytes = r->sent->base.bytes;
    request_free(r);
    ended.on_reply(ended.user, reply);
    return CHANNEL_ENDED;
}

static enum channel_verdict give_up(struct doc_upstream_request *r, enum failure failure,
                                    const char *why)
{
    upstream_note_failure(&r->doc->upstream, failure, "%s", why);
    return finish(r, &(struct upstream_reply){ .failure = why, .code = failure });
}

static bool wants_cbor(const struct doc_upstream *doc)
{
    return doc->upstream.config->format == DOC_FORMAT_DNS_CBOR &&
           (doc->cbor_refused_ms == 0 || now_ms() - doc->cbor_refused_ms > CBOR_REFUSAL_KEPT_MS);
}

/* Starts the exchange, or starts it over. Answers to earlier tries no longer count. */
static void begin_exchange(struct doc_upstream_request *r, bool observe)
{
    struct doc_exchange *x = &r->exchange;
    struct doc_writer cbor = { .buf = r->bytes + r->query_len, .cap = r->query_len };

    *x = (struct doc_exchange){ .endpoint = &r->doc->endpoint,
                                .request = r->bytes,
                                .request_len = r->query_len,
                                .request_format = DOC_FORMAT_DNS,
                                .request_tag = r->doc->next_request_tag++,
                                .cached = r->held.etag,
                                .observe = observe,
                                .body = x->body,
                                .body_cap = x->body_cap,
                                .step = (uint16_t)(x->step + 1) };
    if (!wants_cbor(r->doc))
        return;
    if (x->endpoint->method == DOC_COAP_GET) {
        x->request_format = DOC_FORMAT_DNS_CBOR;
    } else if (doc_query_to_cbor(r->bytes, r->query_len, &cbor)) {
        x->request_format = DOC_FORMAT_DNS_CBOR;
        x->request = cbor.buf;
        x->request_len = cbor.len;
    }
}

/* What OSCORE adds: its options, the outer payload marker, the inner code and the tag. */
static size_t oscore_share(const struct doc_coap_message *m)
{
    struct doc_coap_option option, hash;

    if (!doc_coap_find(m, DOC_COAP_OSCORE, &option) || m->payload_len <= DOC_AEAD_TAG_LEN)
        return 0;
    size_t share = 1 + option.len + 2 + DOC_AEAD_TAG_LEN;

    if (option.len > 0 && (option.value[0] & DOC_GROUP_FLAG) &&
        m->payload_len > DOC_AEAD_TAG_LEN + DOC_SIGNATURE_LEN)
        share += DOC_SIGNATURE_LEN;
    return share + (doc_coap_find(m, DOC_COAP_REQUEST_HASH, &hash) ? hash.len : 0);
}

/* A trace counts EDHOC's messages with OSCORE. */
static size_t security_share(const struct doc_attempt *attempt, struct doc_coap_message m)
{
    struct doc_span message_3 = { 0 };

    if (attempt->edhoc_message == 1)
        return m.payload_len;
    doc_edhoc_split(&m, &message_3);
    return message_3.len + oscore_share(&m);
}

static enum failure failure_of(enum doc_status status, uint8_t code)
{
    if (status == DOC_STORAGE_FAILED || status == DOC_KEY_EXHAUSTED)
        return FAILURE_STORAGE;
    if (status == DOC_REFUSED)
        return code == DOC_COAP_UNAUTHORIZED ? FAILURE_KEY_REFUSED : FAILURE_REFUSED;
    if (status == DOC_NO_SPACE)
        return FAILURE_TOO_LARGE;
    return status == DOC_MALFORMED || status == DOC_MISMATCH ? FAILURE_BAD_ANSWER
                                                             : FAILURE_UPSTREAM;
}

/*
 * A retry says that a gateway may answer it with "not yet". The option that says so is unsafe to
 * forward, and would set a group's request apart from the other members'.
 */
static void adapt_to_silence(struct doc_upstream_request *r)
{
    const struct upstream_config *config = r->doc->upstream.config;
    const struct request *sent = &r->sent->base;
    struct doc_exchange *x = &r->exchange;
    unsigned block_size = x->block2_size ? x->block2_size : x->endpoint->block_size;

    x->is_retry = (sent->unanswered > 0 || sent->was_deferred) && !sent->is_reliable &&
                  !x->endpoint->group && (!config->proxy || security_has_oscore(&config->security));
    if (sent->unanswered >= CAUTIOUS_FROM_TRY && sent->backoffs > 0 && !sent->is_reliable &&
        r->doc->upstream.state == UPSTREAM_UP &&
        (block_size == 0 || block_size > CAUTIOUS_BLOCK_SIZE))
        x->block2_size = CAUTIOUS_BLOCK_SIZE;
}

static struct doc_padding padding_for(const struct connections *connections)
{
    const struct upstream *upstream = connections->upstream;
    size_t tag_len = security_has_oscore(&upstream->config->security) ? DOC_AEAD_TAG_LEN : 0;

    return (struct doc_padding){ upstream->config->padding,
                                 (uint8_t)(tag_len + connections->dtls_overhead) };
}

static size_t write_try(void *user, const struct doc_coap_header *header, uint8_t *out, size_t cap,
                        struct doc_attempt *attempt, struct trace *layers)
{
    struct doc_upstream_request *r = user;
    struct doc_writer w = { .buf = out, .cap = cap };
    struct doc_coap_message written;
    struct error why;

    adapt_to_silence(r);
    r->doc->endpoint.padding = padding_for(&r->sent->base.scheduler->connections);
    enum doc_status status = protection_write(r->doc, &r->exchange, header, &w, attempt, &why);

    if (status != DOC_OK && status != DOC_AGAIN)
        give_up(r, failure_of(status, 0), why.text);
    if (status != DOC_OK)
        return 0;
    if (r->on_trace && doc_coap_parse(&written, out, w.len) == DOC_OK)
        *layers = (struct trace){ true, .oscore = security_share(attempt, written),
                                  .dns = attempt->payload_len };
    return w.len;
}

static enum channel_verdict deliver(struct doc_upstream_request *r)
{
    struct upstream_reply reply;
    struct error why;

    if (!doc_answer_read(&r->exchange, r->bytes, r->query_len, &r->held,
                         r->doc->upstream.config->ttl_mode, &reply, &why))
        return give_up(r, FAILURE_BAD_ANSWER, why.text);
    if (!r->exchange.observing)
        return finish(r, &reply);
    /* Later notifications may confirm this answer instead of repeating it. */
    held_answer_set(&r->held, reply.message, reply.len, &reply.etag);
    r->exchange.cached = r->held.etag;
    reply.more = true;
    reply.bytes = r->sent->base.bytes;
    r->sent->base.bytes = 0;
    r->on_reply(r->user, &reply); /* may cancel the request */
    return CHANNEL_LISTENING;
}

static bool refuses_cbor(const struct doc_exchange *x)
{
    return x->request_format == DOC_FORMAT_DNS_CBOR &&
           (x->code == DOC_COAP_UNSUPPORTED_FORMAT || x->code == DOC_COAP_NOT_ACCEPTABLE);
}

static enum channel_verdict fall_back_to_classic(struct doc_upstream_request *r)
{
    if (wants_cbor(r->doc))
        log_line(LOG_NOTICE, "%s: the server does not take dns+cbor; using the classic format",
                 r->doc->upstream.config->uri.text);
    r->doc->cbor_refused_ms = now_ms();
    begin_exchange(r, r->exchange.observe);
    return CHANNEL_NEXT;
}

/* If this fails, the exchange finds that the payload does not fit. */
static void make_room(struct doc_exchange *x, size_t payload_len)
{
    size_t cap = 2 * x->body_len + payload_len;

    if (x->body_cap - x->body_len >= payload_len)
        return;
    if (cap > DOC_DNS_MESSAGE_MAX)
        cap = DOC_DNS_MESSAGE_MAX;
    uint8_t *body = realloc(x->body, cap);

    if (body) {
        x->body = body;
        x->body_cap = cap;
    }
}

static enum channel_verdict read_response(void *user, const struct doc_attempt *attempt,
                                          const struct doc_coap_message *response)
{
    struct doc_upstream_request *r = user;
    struct doc_exchange *x = &r->exchange;
    struct error why;

    make_room(x, response->payload_len);
    enum doc_status status = protection_read(r->doc, x, attempt, response);

    channel_trace_response(r->sent, security_share(attempt, *response),
                           DOC_COAP_CLASS(x->code) == 2 ? x->payload_len : 0);
    if (status == DOC_OK)
        return deliver(r);
    if (status == DOC_AGAIN)
        return CHANNEL_NEXT;
    if (status == DOC_REPLAYED)
        return CHANNEL_IGNORED;
    if (status == DOC_UNPROTECTED || status == DOC_FORGED)
        return CHANNEL_UNTRUSTED;
    if (status == DOC_REFUSED && doc_exchange_is_deferred(x, attempt)) {
        r->sent->wait_s = x->wait_s;
        return CHANNEL_DEFERRED;
    }
    if (status == DOC_REFUSED && refuses_cbor(x))
        return fall_back_to_classic(r);
    if (status == DOC_REFUSED && doc_is_network_refused(response))
        return give_up(r, FAILURE_NOT_ALLOWED, "the server answered 4.01 (Network not allowed)");
    doc_explain(status, x->code, &why);
    return give_up(r, failure_of(status, x->code), why.text);
}

static void on_failure(void *user, enum failure failure, const char *why)
{
    struct doc_upstream_request *r = user;

    /* An observation ends with its session, and its owner must start another. */
    if (failure_is_final(failure) || r->exchange.observing)
        give_up(r, failure, why);
}

static void on_trace(void *user, const struct trace *datagram)
{
    struct doc_upstream_request *r = user;

    r->on_trace(r->user, datagram);
}

struct upstream_request *doc_request_start(struct upstream *upstream,
                                           const struct upstream_query *query, struct error *error)
{
    static const struct channel_request_ops ops = { write_try, read_response, on_failure };
    struct doc_upstream_request *r =
        query->len <= QUERY_MAX ? calloc(1, sizeof *r + 2 * query->len) : NULL;

    if (!r) {
        fail(error, "no room for the query");
        return NULL;
    }
    r->doc = CONTAINER_OF(upstream, struct doc_upstream, upstream);
    r->on_reply = query->on_reply;
    r->on_trace = query->on_trace;
    r->user = query->user;
    r->query_len = query->len;
    memcpy(r->bytes, query->message, query->len);
    /* With an ETag the request would differ from other members', and miss their proxy's cache. */
    if (!r->doc->endpoint.group)
        held_answer_set(&r->held, query->cached, query->cached_len, &query->etag);
    begin_exchange(r, query->observe);
    r->sent = channel_request_new(r->doc->channel, &ops, r->on_trace ? on_trace : NULL, r);
    if (r->sent) {
        r->sent->base.flow = query->flow;
        return &r->request;
    }
    request_free(r);
    fail(error, "too many lookups are under way");
    return NULL;
}

void doc_request_cancel(struct upstream_request *request)
{
    request_free(CONTAINER_OF(request, struct doc_upstream_request, request));
}

void doc_request_probe_early(struct upstream_request *request)
{
    request_probe_early(&CONTAINER_OF(request, struct doc_upstream_request, request)->sent->base);
}
