#include "daemon/upstream/coap/channel.h"

#include <stdlib.h>

#include "daemon/upstream/coap/link.h"
#include "daemon/upstream/coap/tries.h"
#include "src/coap/retransmit.h"

/* With TRIES_KEPT each, they take at most half of the short tokens. */
enum { REQUESTS_MAX = 2048 };

/* Where libcoap or TCP does the repeating: MAX_TRANSMIT_SPAN (RFC 7252 section 4.8.2). */
enum { DELIVERY_WAIT_MS = 45000 };

enum { LATE_SAMPLES_DOUBTED = 4 };

enum request_state {
    QUEUED,      /* wants to send */
    HELD,        /* its owner cannot write it yet */
    SENT,        /* its last try is younger than the timeout, and counts against the window */
    BACKING_OFF, /* its next try is not due yet */
    LISTENING,
    ENDED,
    STATE_COUNT,
};

struct channel_request {
    struct channel *channel;
    const struct channel_request_ops *ops;
    trace_fn *on_trace;
    void *user;
    enum request_state state;
    TAILQ_ENTRY(channel_request) in_state;
    LIST_ENTRY(channel_request) in_channel;
    struct timer timer;
    struct try_list tries;
    unsigned try_number; /* within the present step */
    unsigned excused;    /* of those tries, how many did not lengthen the wait */
    uint64_t retry_ms;
    struct flow flow;
};

TAILQ_HEAD(request_queue, channel_request);

struct channel {
    struct channel_settings settings;
    struct doc_pacing pacing;
    struct link link;
    struct tries tries;
    struct fair_queue turns;
    struct timer pump;
    LIST_HEAD(, channel_request) requests;
    struct request_queue queues[STATE_COUNT];
    unsigned counts[STATE_COUNT];
    unsigned request_count;
    unsigned late_samples;   /* in a row */
    unsigned callback_depth; /* ended requests are freed only when this is 0 */

    /* The response being read, for channel_trace_response. */
    struct doc_coap_header response_header;
    struct wire_size response_size;
};

static bool is_delivered_for_us(const struct channel *channel)
{
    enum scheme scheme = channel->settings.uri->scheme;

    return channel->settings.confirmable || scheme == SCHEME_COAP_TCP || scheme == SCHEME_COAPS_TCP;
}

static void pump_soon(struct channel *channel)
{
    if (channel->counts[QUEUED] > 0)
        timer_at(&channel->pump, 0);
}

static void enter(struct channel_request *request, enum request_state state)
{
    struct channel *channel = request->channel;
    const unsigned *counts = channel->counts;

    request->state = state;
    TAILQ_INSERT_TAIL(&channel->queues[state], request, in_state);
    channel->counts[state]++;
    channel->link.busy = counts[QUEUED] + counts[SENT] + counts[BACKING_OFF] > 0;
}

static void set_state(struct channel_request *request, enum request_state state)
{
    struct channel *channel = request->channel;

    if (request->state == ENDED || request->state == state)
        return;
    TAILQ_REMOVE(&channel->queues[request->state], request, in_state);
    channel->counts[request->state]--;
    timer_stop(&request->timer);
    enter(request, state);
}

static void requeue_all(struct channel *channel, enum request_state state)
{
    while (channel->counts[state] > 0)
        set_state(TAILQ_FIRST(&channel->queues[state]), QUEUED);
}

static void free_ended(struct channel *channel)
{
    struct channel_request *request = TAILQ_FIRST(&channel->queues[ENDED]);

    for (struct channel_request *next; request; request = next) {
        next = TAILQ_NEXT(request, in_state);
        LIST_REMOVE(request, in_channel);
        timer_fini(&request->timer);
        free(request);
    }
    TAILQ_INIT(&channel->queues[ENDED]);
    channel->counts[ENDED] = 0;
}

static void callbacks_done(struct channel *channel)
{
    if (--channel->callback_depth == 0)
        free_ended(channel);
}

static void trace_message(const struct channel_request *request, struct trace layers,
                          const struct doc_coap_header *header, struct wire_size size)
{
    static const char *const types[] = { "CON", "NON", "ACK", "RST" };
    static const char *const methods[] = { "empty", "GET", "POST", "PUT", "DELETE", "FETCH" };
    char summary[24];

    if (!request->on_trace || size.coap == 0)
        return;
    if (header->code < COUNT_OF(methods))
        text_format(summary, sizeof summary, "%s %s", types[header->type], methods[header->code]);
    else
        text_format(summary, sizeof summary, "%s %d.%02d", types[header->type],
                    DOC_COAP_CLASS(header->code), DOC_COAP_DETAIL(header->code));
    layers.summary = summary;
    layers.dtls = size.tls;
    layers.coap = size.coap - layers.oscore - layers.dns;
    request->on_trace(request->user, &layers);
}

static void await_answer(struct channel_request *request)
{
    struct channel *channel = request->channel;
    uint64_t now = now_ms();

    if (request->try_number > 1 && doc_pacing_is_noise(&channel->pacing, request->try_number))
        request->excused++;
    uint32_t wait_ms = doc_pacing_wait_ms(
        &channel->pacing, ++request->try_number - request->excused, (uint8_t)random_u32());

    if (request->try_number > 1)
        channel->settings.traffic->retransmissions++;
    request->retry_ms = now + (is_delivered_for_us(channel) ? wait_ms + DELIVERY_WAIT_MS : wait_ms);
    set_state(request, SENT);
    timer_at(&request->timer, now + doc_pacing_timeout_ms(&channel->pacing));
    link_sent(&channel->link);
}

static void send_try(struct channel_request *request, struct session *session)
{
    struct channel *channel = request->channel;
    struct doc_coap_header header = { .type = channel->settings.confirmable ? DOC_COAP_CON
                                                                            : DOC_COAP_NON };
    uint8_t bytes[CHANNEL_MESSAGE_MAX];
    struct doc_attempt attempt = { 0 };
    struct trace layers = { .sent = true };
    struct doc_coap_message message;
    struct wire_size size;

    tries_choose_token(&channel->tries, &header);
    size_t len =
        request->ops->write(request->user, &header, bytes, sizeof bytes, &attempt, &layers);

    if (request->state == ENDED || doc_coap_parse(&message, bytes, len) != DOC_OK) {
        set_state(request, HELD);
        return;
    }
    /* Without memory to remember the try, it counts as lost. */
    if (tries_add(&channel->tries, &request->tries, &header, &attempt, request) &&
        session_send(session, &message, &size))
        trace_message(request, layers, &message.header, size);
    if (request->state != ENDED)
        await_answer(request);
}

static struct channel_request *take_turn(struct channel *channel)
{
    struct channel_request *next = TAILQ_FIRST(&channel->queues[QUEUED]), *request;
    uint64_t highest = 0;

    TAILQ_FOREACH(request, &channel->queues[QUEUED], in_state) {
        uint64_t claim = fair_queue_priority(&channel->turns, request->flow);

        if (claim > highest) {
            highest = claim;
            next = request;
        }
    }
    fair_queue_serve(&channel->turns, next->flow);
    return next;
}

static void on_pump(void *user)
{
    struct channel *channel = user;

    channel->callback_depth++;
    while (channel->counts[QUEUED] > 0 && channel->counts[SENT] < channel->pacing.window) {
        struct session *session = link_session(&channel->link);

        if (!session)
            break;
        send_try(take_turn(channel), session);
    }
    callbacks_done(channel);
}

static void on_request_timer(void *user)
{
    struct channel_request *request = user;
    struct channel *channel = request->channel;

    if (request->state == SENT)
        doc_pacing_timed_out(&channel->pacing, now_ms());
    if (request->state == SENT && request->retry_ms > now_ms()) {
        set_state(request, BACKING_OFF);
        timer_at(&request->timer, request->retry_ms);
    } else {
        set_state(request, QUEUED);
    }
    pump_soon(channel);
}

/* Whatever delivered the try is done with it now, so another is up to us. */
static void retry_after_useless_response(struct channel_request *request)
{
    uint64_t retry_ms = now_ms() + DOC_COAP_ACK_TIMEOUT_MS;

    if (!is_delivered_for_us(request->channel) || request->retry_ms <= retry_ms)
        return;
    request->retry_ms = retry_ms;
    if (request->state == BACKING_OFF)
        timer_at(&request->timer, retry_ms);
}

/* Tries that went out before the first sample wait on a guess, which may be far too long. */
static void shorten_waits(struct channel *channel, enum request_state state)
{
    uint64_t due_ms = now_ms() + doc_pacing_timeout_ms(&channel->pacing);
    struct channel_request *request;

    TAILQ_FOREACH(request, &channel->queues[state], in_state) {
        if (request->retry_ms > due_ms) {
            request->retry_ms = due_ms;
            timer_at(&request->timer, due_ms);
        }
    }
}

/* Whether the answer may be to a repeat that somebody else made on CoAP's timers (Karn's rule). */
static bool doubts_sample(struct channel *channel, uint64_t round_trip_us)
{
    if (round_trip_us < UINT64_C(1000) * DOC_COAP_ACK_TIMEOUT_MS) {
        channel->late_samples = 0;
        return false;
    }
    if (channel->settings.confirmable)
        return channel->pacing.smoothed_us != 0;
    /* If nothing comes sooner, the way really is that slow. */
    if (!channel->settings.to_proxy || channel->late_samples == LATE_SAMPLES_DOUBTED)
        return false;
    channel->late_samples++;
    return true;
}

static void note_round_trip(struct channel *channel, uint64_t round_trip_us)
{
    bool is_first = channel->pacing.smoothed_us == 0;

    if (doubts_sample(channel, round_trip_us))
        return;
    doc_pacing_answered(&channel->pacing, round_trip_us);
    if (is_first && !is_delivered_for_us(channel)) {
        shorten_waits(channel, SENT);
        shorten_waits(channel, BACKING_OFF);
    }
}

static void note_answer(struct channel *channel, struct session *session, uint64_t round_trip_us)
{
    if (round_trip_us != 0)
        note_round_trip(channel, round_trip_us);
    /* The outage is over, and with it the reason to wait. */
    if (channel->link.failures > 0 && !is_delivered_for_us(channel))
        requeue_all(channel, BACKING_OFF);
    link_answered(&channel->link, session);
    if (channel->link.busy)
        link_sent(&channel->link);
    if (channel->settings.on_answer)
        channel->settings.on_answer(channel->settings.user);
}

static bool on_message(void *user, struct session *session, const struct doc_coap_message *message,
                       struct wire_size size)
{
    struct channel *channel = user;
    struct try *try = tries_find(&channel->tries, &message->header);

    if (!try)
        return false;
    struct channel_request *request = try->request;
    struct try sent = *try; /* gone if the callback ends the request */
    uint64_t round_trip_us = sent.sent_us != 0 ? now_us() - sent.sent_us : 0;

    channel->callback_depth++;
    channel->response_header = message->header;
    channel->response_size = size;
    enum channel_verdict verdict = request->ops->read(request->user, &sent.attempt, message);

    if (verdict == CHANNEL_IGNORED) {
        retry_after_useless_response(request);
    } else {
        if (request->state != ENDED)
            try->sent_us = 0;
        request->try_number = request->excused = 0;
        set_state(request, verdict == CHANNEL_NEXT ? QUEUED : LISTENING);
        note_answer(channel, session, round_trip_us);
    }
    callbacks_done(channel);
    pump_soon(channel);
    return true;
}

static void on_handshake(void *user, const struct trace *datagram)
{
    struct channel *channel = user;
    struct channel_request *request;

    /* Told to one request only, so that a trace of several shows each datagram once. */
    TAILQ_FOREACH(request, &channel->queues[QUEUED], in_state) {
        if (request->on_trace) {
            request->on_trace(request->user, datagram);
            return;
        }
    }
}

static void on_link_ready(void *user, bool resend)
{
    struct channel *channel = user;

    if (resend) {
        requeue_all(channel, SENT);
        requeue_all(channel, BACKING_OFF);
    }
    pump_soon(channel);
}

static void on_unreachable(void *user, const char *why)
{
    struct channel *channel = user;
    struct channel_request *request;

    channel->callback_depth++;
    if (channel->settings.on_problem)
        channel->settings.on_problem(channel->settings.user, why);
    LIST_FOREACH(request, &channel->requests, in_channel)
        if (request->state != ENDED && request->ops->on_unreachable)
            request->ops->on_unreachable(request->user, why);
    callbacks_done(channel);
}

struct channel *channel_new(const struct channel_settings *settings, struct error *error)
{
    static const struct link_events events = { on_message, on_handshake, on_link_ready,
                                               on_unreachable };
    struct channel *channel = calloc(1, sizeof *channel);

    if (channel) {
        channel->settings = *settings;
        channel->link = (struct link){ .settings = &channel->settings,
                                       .pacing = &channel->pacing,
                                       .events = &events,
                                       .user = channel };
        doc_pacing_init(&channel->pacing);
        tries_init(&channel->tries, settings->short_tokens);
        for (size_t i = 0; i < STATE_COUNT; i++)
            TAILQ_INIT(&channel->queues[i]);
        if (link_init(&channel->link) && timer_init(&channel->pump, on_pump, channel))
            return channel;
    }
    channel_free(channel);
    fail(error, "out of memory");
    return NULL;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    link_fini(&channel->link);
    timer_fini(&channel->pump);
    tries_fini(&channel->tries);
    free(channel);
}

void channel_resume(struct channel *channel)
{
    requeue_all(channel, HELD);
    pump_soon(channel);
}

void channel_resend(struct channel *channel)
{
    requeue_all(channel, HELD);
    on_link_ready(channel, true);
}

uint32_t channel_round_trip_ms(const struct channel *channel)
{
    return (channel->pacing.smoothed_us + 999) / 1000;
}

uint32_t channel_failover_ms(const struct channel *channel)
{
    return link_failover_ms(&channel->link);
}

bool channel_was_refused(const struct channel *channel)
{
    return timer_is_set(&channel->link.pause);
}

bool channel_distrusts_server(const struct channel *channel)
{
    return channel->link.untrusted;
}

struct channel_request *channel_request_new(struct channel *channel,
                                            const struct channel_request_ops *ops,
                                            trace_fn *on_trace, void *user)
{
    struct channel_request *request =
        channel->request_count < REQUESTS_MAX ? malloc(sizeof *request) : NULL;

    if (!request)
        return NULL;
    *request = (struct channel_request){ channel, ops, on_trace, user, .try_number = 0 };
    if (!timer_init(&request->timer, on_request_timer, request)) {
        free(request);
        return NULL;
    }
    TAILQ_INIT(&request->tries.items);
    LIST_INSERT_HEAD(&channel->requests, request, in_channel);
    channel->request_count++;
    enter(request, QUEUED);
    pump_soon(channel);
    return request;
}

void channel_request_set_flow(struct channel_request *request, struct flow flow)
{
    request->flow = flow;
}

void channel_request_hurry(struct channel_request *request)
{
    struct channel *channel = request->channel;

    if (channel->link.failures == 0)
        return;
    link_hurry(&channel->link);
    bool backs_off =
        request->state == BACKING_OFF || (request->state == SENT && request->try_number > 2);

    if (!backs_off || is_delivered_for_us(channel))
        return;
    request->retry_ms = hurry_advance(&channel->link.hurry, doc_pacing_timeout_ms(&channel->pacing),
                                      request->retry_ms);
    if (request->state == BACKING_OFF)
        timer_at(&request->timer, request->retry_ms);
}

void channel_trace_response(const struct channel_request *request, size_t oscore, size_t dns)
{
    const struct channel *channel = request->channel;

    trace_message(request, (struct trace){ .oscore = oscore, .dns = dns },
                  &channel->response_header, channel->response_size);
}

void channel_request_end(struct channel_request *request)
{
    struct channel *channel = request->channel;

    tries_forget(&channel->tries, &request->tries);
    set_state(request, ENDED);
    channel->request_count--;
    if (channel->callback_depth == 0)
        free_ended(channel);
    pump_soon(channel);
}
