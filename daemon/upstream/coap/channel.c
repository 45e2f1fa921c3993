#include "daemon/upstream/coap/channel.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/upstream/coap/outer_blocks.h"
#include "daemon/upstream/coap/session.h"
#include "src/coap/retransmit.h"

enum {
    /* Standard timers repeat a message after 2 to 3 s, and again after 4 to 6. */
    CONFIRMABLE_REPEAT_MS = 4000,
    LATE_SAMPLES_DOUBTED = 4,
    OPTIONS_BEYOND_URI = 96, /* what a protected request's outer options take besides its URI */
    BLOCK_TRIES = 4,         /* for an outer block. Then the request starts over. */
    TRANSFERS_MAX = 8,       /* of outer blocks, for one request */
};

struct coap_transmission {
    struct transmission base;
    struct doc_attempt attempt;
    struct outer_blocks *blocks; /* a transfer under way; only a request's last try has one */
    bool asks_for_block;
    /* Of a protected request, in case a proxy splits its response. */
    uint8_t code;
    size_t options_len;
    uint8_t options[];
};

struct channel {
    struct session_owner owner;
    const struct upstream_config *config;
    void (*on_silence)(struct upstream *upstream);
    bool is_reliable; /* libcoap or TCP does the repeating */
    uint8_t token_len;
    size_t options_cap;
    unsigned late_samples; /* in a row */

    /* The response being read, for channel_trace_response. */
    struct doc_coap_header response_header;
    struct wire_size response_size;
};

static struct channel *channel_of(struct scheduler *scheduler)
{
    return CONTAINER_OF(scheduler, struct channel, owner.scheduler);
}

static struct channel_request *request_of(struct request *base)
{
    return CONTAINER_OF(base, struct channel_request, base);
}

static void trace_message(struct request *request, struct trace layers,
                          const struct doc_coap_header *header, struct wire_size size)
{
    static const char *const types[] = { "CON", "NON", "ACK", "RST" };
    static const char *const methods[] = { "empty", "GET", "POST", "PUT", "DELETE", "FETCH" };
    char summary[24] = "";

    if (size.coap == 0)
        return;
    if (request->on_trace && header->code < COUNT_OF(methods))
        text_format(summary, sizeof summary, "%s %s", types[header->type], methods[header->code]);
    else if (request->on_trace)
        text_format(summary, sizeof summary, "%s %d.%02d", types[header->type],
                    DOC_COAP_CLASS(header->code), DOC_COAP_DETAIL(header->code));
    layers.summary = summary;
    layers.dtls = size.tls;
    layers.coap = size.coap - layers.oscore - layers.dns;
    request_trace(request, &layers);
}

static struct coap_transmission *coap_of(struct transmission *base)
{
    return CONTAINER_OF(base, struct coap_transmission, base);
}

static void drop_blocks(struct transmission *t)
{
    free(coap_of(t)->blocks);
    coap_of(t)->blocks = NULL;
}

/* A new try takes over a transfer of outer blocks, unless that has stalled. */
static void inherit_blocks(struct coap_transmission *t)
{
    struct transmission *previous = TAILQ_PREV(&t->base, transmissions, entry);

    if (!previous)
        return;
    if (t->base.number >= BLOCK_TRIES)
        drop_blocks(previous);
    t->blocks = coap_of(previous)->blocks;
    t->asks_for_block = t->blocks != NULL;
    coap_of(previous)->blocks = NULL;
}

static enum send_result send_try(struct transmission *sent)
{
    struct coap_transmission *t = coap_of(sent);
    struct channel *channel = channel_of(sent->request->scheduler);
    struct doc_coap_header header = { .type = channel->config->confirmable ? DOC_COAP_CON
                                                                           : DOC_COAP_NON,
                                      .token_len = channel->token_len };
    uint8_t bytes[CHANNEL_MESSAGE_MAX];
    struct trace layers = { .sent = true };
    struct doc_coap_message message;

    doc_store_u32(header.token, sent->id << (32 - 8 * channel->token_len));
    inherit_blocks(t);
    size_t len = t->blocks ? outer_blocks_write(t->blocks, header, bytes, sizeof bytes)
                           : request_of(sent->request)
                                 ->ops->write(sent->request->user, &header, bytes, sizeof bytes,
                                              &t->attempt, &layers);

    if (sent->request->state == REQUEST_ENDED || doc_coap_parse(&message, bytes, len) != DOC_OK)
        return SEND_HELD;
    if (!t->blocks && message.options_len <= channel->options_cap) {
        t->code = message.header.code;
        t->options_len = message.options_len;
        memcpy(t->options, message.options, message.options_len);
    }
    trace_message(sent->request, layers, &message.header, session_send(sent->connection, &message));
    return channel->is_reliable ? SEND_RELIABLE : SEND_DONE;
}

/* Whether the answer may be to a repeat that somebody else made on CoAP's timers. */
static bool is_ambiguous(struct channel *channel, uint64_t round_trip_us)
{
    if (round_trip_us < UINT64_C(1000) * DOC_COAP_ACK_TIMEOUT_MS) {
        channel->late_samples = 0;
        return false;
    }
    if (channel->config->confirmable)
        return channel->owner.scheduler.pacing.smoothed_us != 0;
    /* If nothing comes sooner, the way really is that slow. */
    if (!channel->config->proxy || channel->late_samples == LATE_SAMPLES_DOUBTED)
        return false;
    channel->late_samples++;
    return true;
}

static void take_verdict(struct channel *channel, struct coap_transmission *t,
                         struct connection *on, enum channel_verdict verdict, uint64_t heard_us)
{
    struct request *r = t->base.request;
    enum response_kind kind = RESPONSE_PLAIN;

    if (verdict == CHANNEL_UNTRUSTED)
        connection_refused(on);
    if (verdict == CHANNEL_IGNORED || verdict == CHANNEL_UNTRUSTED) {
        /* libcoap or the proxy has stopped repeating this try, so the next retry is ours. */
        if (channel->is_reliable)
            request_distrust_delivery(r, DOC_COAP_ACK_TIMEOUT_MS);
        return;
    }
    if (verdict == CHANNEL_DEFERRED)
        kind = RESPONSE_DEFERRAL;
    else if (!t->base.is_answered && is_ambiguous(channel, heard_us - t->base.sent_us))
        kind = RESPONSE_AMBIGUOUS;
    transmission_answered(&t->base, on, heard_us, kind);
    /* Notifications keep coming under the token of a registration. */
    t->base.is_kept = t->attempt.registers && verdict != CHANNEL_DEFERRED;
    if (verdict == CHANNEL_DEFERRED && r->state != REQUEST_LISTENING)
        request_defer(r, 1000 * (uint64_t)request_of(r)->wait_s);
    else if (verdict == CHANNEL_NEXT)
        request_next_step(r);
    else if (verdict == CHANNEL_LISTENING)
        request_listen(r);
}

static bool begins_transfer(struct coap_transmission *t, struct coap_transmission *last,
                            const struct doc_coap_message *part)
{
    struct doc_coap_message request = { .header.code = t->code,
                                        .options = t->options,
                                        .options_len = t->options_len };

    if (last->blocks || !last->base.connection || t->options_len == 0 ||
        request_of(t->base.request)->transfers == TRANSFERS_MAX)
        return false;
    request_of(t->base.request)->transfers++;
    last->blocks = outer_blocks_new(&request, &t->attempt, part);
    t->base.is_kept |= t->attempt.registers;
    return last->blocks != NULL;
}

static void take_part(struct channel *channel, struct coap_transmission *t, struct connection *on,
                      const struct doc_coap_message *part, uint64_t heard_us)
{
    struct request *r = t->base.request;
    struct coap_transmission *last = coap_of(TAILQ_LAST(&r->transmissions, transmissions));
    bool is_first = !t->asks_for_block;

    trace_message(r, (struct trace){ 0 }, &part->header, channel->response_size);
    channel->response_size = (struct wire_size){ 0 };
    if (is_first ? !begins_transfer(t, last, part) : !last->blocks)
        return;

    struct outer_blocks *blocks = last->blocks;
    enum outer_progress progress = outer_blocks_add(blocks, part);

    if (progress == OUTER_MORE)
        request_next_step(r);
    else if (progress == OUTER_WHOLE)
        take_verdict(channel, t, on,
                     request_of(r)->ops->read(r->user, &blocks->attempt, &blocks->response),
                     heard_us);
    if (progress == OUTER_WHOLE || (progress == OUTER_UNWANTED && is_first))
        drop_blocks(&last->base);
}

static bool on_message(struct connection *connection, const struct doc_coap_message *message,
                       struct wire_size size)
{
    struct scheduler *scheduler = &session_owner(connection)->scheduler;
    struct channel *channel = channel_of(scheduler);
    const struct doc_coap_header *header = &message->header;
    struct doc_reader token = { .buf = header->token, .len = header->token_len };
    uint32_t id = channel->token_len == 2 ? doc_reader_u16(&token) : doc_reader_u32(&token);
    struct transmission *sent =
        header->token_len == channel->token_len ? scheduler_find(scheduler, id) : NULL;
    uint64_t heard_us = now_us();

    if (!sent)
        return false;
    struct coap_transmission *t = coap_of(sent);

    channel->response_header = *header;
    channel->response_size = size;
    if (t->asks_for_block || (channel->options_cap > 0 && outer_blocks_is_part(message))) {
        take_part(channel, t, connection, message, heard_us);
        return true;
    }
    take_verdict(channel, t, connection,
                 request_of(sent->request)->ops->read(sent->request->user, &t->attempt, message),
                 heard_us);
    return true;
}

static void on_failure(struct request *r, enum failure failure, const char *why)
{
    request_of(r)->ops->on_failure(r->user, failure, why);
}

static void report_silence(struct scheduler *scheduler)
{
    if (channel_of(scheduler)->on_silence)
        channel_of(scheduler)->on_silence(scheduler->connections.upstream);
}

struct channel *channel_new(struct upstream *upstream, void (*on_silence)(struct upstream *))
{
    const struct upstream_config *config = upstream->config;
    unsigned traits = scheme_traits(upstream_config_next_hop(config)->scheme);
    /* Where responses are authenticated, tokens need not be random. */
    bool is_authentic = (traits & TRAIT_TLS) || security_has_oscore(&config->security);
    size_t options_cap =
        security_has_oscore(&config->security) ? OPTIONS_BEYOND_URI + strlen(config->uri.text) : 0;
    const struct scheduler_settings settings = {
        .connection_ops = &session_ops,
        .transmission_size = sizeof(struct coap_transmission) + options_cap,
        .id_kind = is_authentic ? ID_COUNTED : ID_RANDOM_32,
        .repeat_ms = config->confirmable ? CONFIRMABLE_REPEAT_MS : 0,
        .send = send_try,
        .forget = drop_blocks,
        .on_failure = on_failure,
        .on_silence = report_silence,
    };
    struct channel *channel = malloc(sizeof *channel);

    if (!channel)
        return NULL;
    *channel = (struct channel){ .owner.on_message = on_message,
                                 .config = config,
                                 .on_silence = on_silence,
                                 .options_cap = options_cap,
                                 .is_reliable = config->confirmable || (traits & TRAIT_TCP),
                                 .token_len = is_authentic ? 2 : 4 };
    if (scheduler_init(&channel->owner.scheduler, upstream, &settings))
        return channel;
    channel_free(channel);
    return NULL;
}

void channel_free(struct channel *channel)
{
    if (channel)
        scheduler_fini(&channel->owner.scheduler);
    free(channel);
}

struct scheduler *channel_scheduler(struct channel *channel)
{
    return &channel->owner.scheduler;
}

struct channel_request *channel_request_new(struct channel *channel,
                                            const struct channel_request_ops *ops,
                                            trace_fn *on_trace, void *user)
{
    struct channel_request *r = malloc(sizeof *r);

    if (!r)
        return NULL;
    *r = (struct channel_request){ .base = { .on_trace = on_trace, .user = user }, .ops = ops };
    return request_start(&channel->owner.scheduler, &r->base) ? r : NULL;
}

void channel_trace_response(struct channel_request *request, size_t oscore, size_t dns)
{
    const struct channel *channel = channel_of(request->base.scheduler);

    trace_message(&request->base, (struct trace){ .oscore = oscore, .dns = dns },
                  &channel->response_header, channel->response_size);
}
