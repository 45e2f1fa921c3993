#include "daemon/upstream/scheduler.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/counters.h"

enum {
    TRANSMISSIONS_MAX = 32768, /* with one more for each request, 16-bit IDs stay easy to find */
    /* Above the length of any datagram, so that a peer cannot take an ID for a length prefix. */
    FIRST_COUNTED_ID = 2048,
    DELIVERY_WAIT_MS = 45000, /* MAX_TRANSMIT_SPAN (RFC 7252 section 4.8.2) */
};

static struct scheduler *scheduler_of(struct connections *manager)
{
    return CONTAINER_OF(manager, struct scheduler, connections);
}

/* States. */

void scheduler_wake(struct scheduler *s)
{
    if (s->counts[REQUEST_QUEUED] + s->counts[REQUEST_ENDED] > 0 && !timer_is_set(&s->pump))
        timer_at(&s->pump, 0);
}

static void enter(struct request *r, enum request_state state)
{
    struct scheduler *s = r->scheduler;
    const unsigned *counts = s->counts;

    r->state = state;
    TAILQ_INSERT_TAIL(&s->queues[state], r, in_state);
    s->counts[state]++;
    s->connections.is_awaited = counts[REQUEST_SENT] + counts[REQUEST_WAITING] > 0;
    s->connections.is_wanted =
        s->connections.is_awaited || counts[REQUEST_QUEUED] + counts[REQUEST_DEFERRED] > 0;
    if (!s->connections.is_wanted)
        connections_idle(&s->connections);
    scheduler_wake(s);
}

static void set_state(struct request *r, enum request_state state)
{
    struct scheduler *s = r->scheduler;

    if (r->state == REQUEST_ENDED || (r->state == state && state == REQUEST_QUEUED))
        return;
    TAILQ_REMOVE(&s->queues[r->state], r, in_state);
    s->counts[r->state]--;
    timer_stop(&r->timer);
    enter(r, state);
}

static void wait_until(struct request *r, enum request_state state, uint64_t when_ms)
{
    set_state(r, state);
    if (r->state == state)
        timer_at(&r->timer, when_ms);
}

static bool waits_for_answer(const struct request *r)
{
    return r->state >= REQUEST_SENT && r->state <= REQUEST_DEFERRED;
}

/* Transmissions. */

static struct transmission *find_any(const struct scheduler *s, uint32_t id)
{
    /* We choose the IDs, so they need no keyed hash. */
    struct table_node *node = table_first(&s->by_id, id);

    return node ? CONTAINER_OF(node, struct transmission, node) : NULL;
}

struct transmission *scheduler_find(const struct scheduler *s, uint32_t id)
{
    struct transmission *t = find_any(s, id);

    return t && t->request->state != REQUEST_ENDED ? t : NULL;
}

/*
 * IDs count up, so that a late answer finds no newer request under its ID. Without protection an ID
 * is what a forger has to guess (RFC 9953 section 6, RFC 5452 section 4.3).
 */
static uint32_t choose_id(struct scheduler *s)
{
    uint32_t id;

    do {
        if (s->settings.id_kind != ID_COUNTED)
            id = random_u32() >> (s->settings.id_kind == ID_RANDOM_16 ? 16 : 0);
        else if ((id = ++s->last_id) < FIRST_COUNTED_ID)
            id = s->last_id = FIRST_COUNTED_ID;
    } while (find_any(s, id));
    return id;
}

static void detach(struct scheduler *s, struct transmission *t)
{
    if (t->connection && s->settings.forget)
        s->settings.forget(t);
    t->connection = NULL;
}

static void transmission_free(struct request *r, struct transmission *t)
{
    detach(r->scheduler, t);
    table_remove(&r->scheduler->by_id, &t->node);
    TAILQ_REMOVE(&r->transmissions, t, entry);
    r->transmission_count--;
    free(t);
}

static void forget_oldest(struct request *r)
{
    struct transmission *t = TAILQ_FIRST(&r->transmissions);

    while (t && t->is_kept)
        t = TAILQ_NEXT(t, entry);
    transmission_free(r, t ? t : TAILQ_FIRST(&r->transmissions));
}

static struct transmission *transmission_new(struct request *r, struct connection *c)
{
    struct scheduler *s = r->scheduler;
    struct transmission *t = calloc(1, s->settings.transmission_size);

    if (!t)
        return NULL;
    if (r->transmission_count == TRANSMISSIONS_KEPT ||
        (r->transmission_count > 0 && s->by_id.count >= TRANSMISSIONS_MAX))
        forget_oldest(r);
    *t = (struct transmission){ choose_id(s),           r, c, .sent_us = now_us(), .step = r->step,
                                .number = r->unanswered };
    if (!table_insert(&s->by_id, &t->node, t->id)) {
        free(t);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&r->transmissions, t, entry);
    r->transmission_count++;
    return t;
}

static bool was_sent_on(const struct request *r, const struct connection *c)
{
    const struct transmission *t;

    TAILQ_FOREACH(t, &r->transmissions, entry)
        if (t->connection == c && (t->step == r->step || t->is_kept))
            return true;
    return false;
}

/* Sending. */

/* One retry is cheap, and tells a slow name from a loss. More are sent only on a lossy link. */
static bool retries_early(const struct request *r)
{
    const struct scheduler *s = r->scheduler;

    if (s->settings.never_defers && !pacing_is_noise(&s->pacing, 2))
        return false;
    return r->unanswered == 1 || pacing_is_noise(&s->pacing, r->unanswered);
}

/* Up to an eighth more, so that devices which lost packets together do not retry together. */
static uint64_t with_jitter(uint64_t wait_ms)
{
    return wait_ms + wait_ms * (uint8_t)random_u32() / 2048;
}

static void await_answer(struct request *r)
{
    const struct pacing *pacing = &r->scheduler->pacing;
    uint64_t now = now_ms(), timeout_ms = pacing_timeout_ms(pacing);

    r->unanswered++;
    uint64_t wait_ms = retries_early(r) ? pacing_retry_ms(pacing, r->unanswered)
                                        : pacing_backoff_ms(pacing, r->backoffs++);

    if (!pacing_is_noise(pacing, 2))
        wait_ms += r->scheduler->settings.deferral_ms;
    if (r->is_reliable)
        r->retry_ms = now + timeout_ms + DELIVERY_WAIT_MS;
    else
        r->retry_ms = now + (r->unanswered == 1 ? wait_ms : with_jitter(wait_ms));
    wait_until(r, REQUEST_SENT, MIN(now + timeout_ms, r->retry_ms));
}

/* False if the connection takes no more. */
static bool transmit(struct request *r, struct connection *c)
{
    struct scheduler *s = r->scheduler;
    bool is_retry = r->unanswered > 0 || r->was_deferred;
    struct transmission *t = transmission_new(r, c);
    /* Without memory to remember the try, it counts as lost. */
    enum send_result result = t ? s->settings.send(t) : SEND_DONE;

    if (result == SEND_HELD || result == SEND_BLOCKED)
        transmission_free(r, t);
    if (result == SEND_HELD) {
        set_state(r, REQUEST_HELD);
        return true;
    }
    if (result == SEND_BLOCKED) {
        if (!s->connections.is_awaited)
            connection_blocked(c);
        return false;
    }
    connection_sent(c, is_retry);
    s->connections.upstream->traffic.retransmissions += is_retry;
    fair_queue_serve(&s->fair_queue, r->flow);
    r->is_reliable = result == SEND_RELIABLE;
    r->wanted_ms = 0;
    await_answer(r);
    return true;
}

/* A probe carries the request that was wanted last, and then each other in turn. */
static struct request *next_to_send(struct scheduler *s)
{
    struct request *next = TAILQ_FIRST(&s->queues[REQUEST_QUEUED]), *r;
    bool is_probe = connections_are_probing(&s->connections);
    uint64_t highest = 0;

    TAILQ_FOREACH(r, &s->queues[REQUEST_QUEUED], in_state) {
        uint64_t priority = is_probe ? r->wanted_ms : fair_queue_priority(&s->fair_queue, r->flow);

        if (priority > highest) {
            highest = priority;
            next = r;
        }
    }
    return next;
}

void scheduler_flush(struct scheduler *s)
{
    while (s->counts[REQUEST_QUEUED] > 0 &&
           (s->settings.is_plain || s->counts[REQUEST_SENT] < s->pacing.window)) {
        struct connection *c = connections_get(&s->connections);

        if (!c || !transmit(next_to_send(s), c))
            break;
    }
}

static void free_ended(struct scheduler *s)
{
    for (struct request *r = TAILQ_FIRST(&s->queues[REQUEST_ENDED]), *next; r; r = next) {
        next = TAILQ_NEXT(r, in_state);
        for (struct transmission *t = TAILQ_FIRST(&r->transmissions), *later; t; t = later) {
            later = TAILQ_NEXT(t, entry);
            transmission_free(r, t);
        }
        LIST_REMOVE(r, in_scheduler);
        timer_fini(&r->timer);
        free(r);
    }
    TAILQ_INIT(&s->queues[REQUEST_ENDED]);
    s->counts[REQUEST_ENDED] = 0;
}

static void on_pump(void *user)
{
    struct scheduler *s = user;

    free_ended(s);
    scheduler_flush(s);
    if (s->counts[REQUEST_ENDED] == 0)
        timer_stop(&s->pump);
    assert(s->by_id.count <= TRANSMISSIONS_MAX + 2 * REQUESTS_MAX);
}

static void on_request_timer(void *user)
{
    struct request *r = user;
    struct scheduler *s = r->scheduler;
    const struct transmission *last = TAILQ_LAST(&r->transmissions, transmissions);
    uint64_t now = now_ms();

    assert(waits_for_answer(r));
    /* If a later try has been answered, this one is more likely slow than held up by a queue. */
    if (r->state == REQUEST_SENT && last && !r->is_reliable &&
        last->sent_us > s->newest_answered_us)
        pacing_shrink(&s->pacing, now);
    if (r->state == REQUEST_SENT && r->retry_ms > now)
        wait_until(r, REQUEST_WAITING, r->retry_ms);
    else
        set_state(r, REQUEST_QUEUED);
}

static void retry_by(struct request *r, uint64_t when_ms)
{
    if (r->retry_ms <= when_ms || (r->state != REQUEST_SENT && r->state != REQUEST_WAITING))
        return;
    r->retry_ms = when_ms;
    if (r->timer.when_ms > when_ms)
        timer_at(&r->timer, when_ms);
}

/* Answers. */

/* Tries that went out before the path was known wait on a guess, which may be far too long. */
static void shorten_waits(struct scheduler *s)
{
    struct request *r;

    LIST_FOREACH(r, &s->requests, in_scheduler)
        if (!r->is_reliable && retries_early(r))
            retry_by(r, now_ms() + pacing_timeout_ms(&s->pacing));
}

/*
 * A late answer may be a slow name's. It says nothing of loss, and of the round trip only if no
 * later try or ping has overtaken it.
 */
static void learn_from(struct scheduler *s, const struct transmission *t, uint64_t heard_us,
                       enum response_kind kind)
{
    const struct request *r = t->request;
    uint64_t round_trip_us = heard_us - t->sent_us;
    bool is_prompt = round_trip_us / 1000 <= pacing_timeout_ms(&s->pacing);
    bool is_overtaken = t->sent_us < MAX(s->newest_answered_us, s->connections.overtaken_us);
    bool was_known = s->pacing.smoothed_us != 0, was_lossy = pacing_is_noise(&s->pacing, 2);
    /* An outage is not the usual loss. */
    unsigned lost = is_prompt && !s->connections.is_down && t->step == r->step ? t->number : 0;

    if (lost > 0 && kind == RESPONSE_DEFERRAL && !r->was_deferred)
        lost--; /* the server holds one of them */
    if (kind != RESPONSE_AMBIGUOUS && (is_prompt || (!is_overtaken && !r->was_deferred)))
        pacing_sample(&s->pacing, round_trip_us);
    pacing_delivered(&s->pacing, MIN(lost, PACING_NOISE_RUN_MAX));
    if (lost > 0)
        pacing_shrink(&s->pacing, heard_us / 1000);
    if (is_prompt || kind != RESPONSE_AMBIGUOUS)
        s->newest_answered_us = MAX(s->newest_answered_us, t->sent_us);
    if (!was_known || (!was_lossy && pacing_is_noise(&s->pacing, 2)))
        shorten_waits(s);
}

void transmission_answered(struct transmission *t, struct connection *on, uint64_t heard_us,
                           enum response_kind kind)
{
    if (!t->is_answered)
        learn_from(t->request->scheduler, t, heard_us, kind);
    t->is_answered = true;
    connection_answered(on);
}

void request_next_step(struct request *r)
{
    r->step++;
    r->unanswered = r->backoffs = 0;
    r->was_deferred = false;
    set_state(r, REQUEST_QUEUED);
}

void request_defer(struct request *r, uint64_t wait_ms)
{
    const struct pacing *pacing = &r->scheduler->pacing;

    /* The next try is only for an answer that gets lost. */
    if (!pacing_is_noise(pacing, 2))
        r->backoffs = MAX(r->backoffs, 1);
    if (wait_ms == 0)
        wait_ms = pacing_backoff_ms(pacing, r->backoffs++);
    r->unanswered = 0;
    r->was_deferred = true;
    wait_until(r, REQUEST_DEFERRED, now_ms() + with_jitter(wait_ms));
}

void request_listen(struct request *r)
{
    set_state(r, REQUEST_LISTENING);
}

void request_resend(struct request *r)
{
    if (waits_for_answer(r))
        set_state(r, REQUEST_QUEUED);
}

void request_distrust_delivery(struct request *r, uint32_t within_ms)
{
    retry_by(r, now_ms() + within_ms);
}

void request_trace(struct request *r, const struct trace *datagram)
{
    r->bytes += datagram->dtls + datagram->quic + datagram->coap + datagram->oscore + datagram->dns;
    if (r->on_trace)
        r->on_trace(r->user, datagram);
}

void scheduler_resume(struct scheduler *s)
{
    while (s->counts[REQUEST_HELD] > 0)
        set_state(TAILQ_FIRST(&s->queues[REQUEST_HELD]), REQUEST_QUEUED);
}

void scheduler_resend(struct scheduler *s)
{
    struct request *r;

    scheduler_resume(s);
    LIST_FOREACH(r, &s->requests, in_scheduler)
        request_resend(r);
}

/* What the connection manager has to say. */

static void on_connection_changed(struct connections *manager)
{
    struct scheduler *s = scheduler_of(manager);
    struct request *r;

    LIST_FOREACH(r, &s->requests, in_scheduler)
        if (!manager->current || !was_sent_on(r, manager->current))
            request_resend(r);
    scheduler_wake(s);
}

static void on_connection_closing(struct connections *manager, struct connection *c)
{
    struct scheduler *s = scheduler_of(manager);
    struct transmission *t;
    struct request *r;

    LIST_FOREACH(r, &s->requests, in_scheduler) {
        bool was_listening = r->state == REQUEST_LISTENING && was_sent_on(r, c) &&
                             !(manager->current && was_sent_on(r, manager->current));

        TAILQ_FOREACH(t, &r->transmissions, entry)
            if (t->connection == c)
                detach(s, t);
        if (was_listening)
            s->settings.on_failure(r, FAILURE_UPSTREAM, "the connection has ended");
    }
}

static void on_silent(struct connections *manager)
{
    struct scheduler *s = scheduler_of(manager);

    if (s->settings.on_silence)
        s->settings.on_silence(s);
}

static bool on_failed(struct connections *manager, enum failure failure, const char *why)
{
    struct scheduler *s = scheduler_of(manager);
    bool have_ended = s->open_count > 0;
    struct request *r;

    /* A request that a callback starts goes to the list's head, and so is not visited. */
    LIST_FOREACH(r, &s->requests, in_scheduler) {
        if (r->state != REQUEST_ENDED)
            s->settings.on_failure(r, failure, why);
        have_ended &= r->state == REQUEST_ENDED;
    }
    return have_ended || failure == FAILURE_NO_ROUTE;
}

/* Told to one request only, so that a trace of several shows each datagram once. */
static void on_overhead(struct connections *manager, const struct trace *datagram)
{
    struct request *r, *chosen = NULL;

    LIST_FOREACH(r, &scheduler_of(manager)->requests, in_scheduler)
        if (r->state != REQUEST_ENDED && (!chosen || r->on_trace || !chosen->on_trace))
            chosen = r;
    if (chosen)
        request_trace(chosen, datagram);
}

/* Life. */

bool scheduler_init(struct scheduler *s, struct upstream *upstream,
                    const struct scheduler_settings *settings)
{
    static const struct connections_events events = { on_connection_changed, on_connection_closing,
                                                      on_silent, on_failed, on_overhead };

    s->settings = *settings;
    s->last_id = (uint16_t)random_u32();
    pacing_init(&s->pacing);
    for (size_t i = 0; i < REQUEST_STATE_COUNT; i++)
        TAILQ_INIT(&s->queues[i]);
    s->connections = (struct connections){ upstream, settings->connection_ops, &events, &s->pacing,
                                           .repeat_ms = settings->repeat_ms };
    return connections_init(&s->connections) && timer_init(&s->pump, on_pump, s);
}

void scheduler_fini(struct scheduler *s)
{
    assert(s->open_count == 0);
    free_ended(s);
    connections_fini(&s->connections);
    timer_fini(&s->pump);
    table_fini(&s->by_id);
}

bool request_start(struct scheduler *s, struct request *r)
{
    if (s->open_count == REQUESTS_MAX || !timer_init(&r->timer, on_request_timer, r)) {
        counter_add(COUNT_DROPPED_UPSTREAM_REQUESTS, 1);
        free(r);
        return false;
    }
    r->scheduler = s;
    r->wanted_ms = 1;
    TAILQ_INIT(&r->transmissions);
    LIST_INSERT_HEAD(&s->requests, r, in_scheduler);
    s->open_count++;
    enter(r, REQUEST_QUEUED);
    return true;
}

void request_end(struct request *r)
{
    assert(r->state != REQUEST_ENDED);
    r->scheduler->open_count--;
    r->on_trace = NULL;
    set_state(r, REQUEST_ENDED);
}

void request_probe_early(struct request *r)
{
    if (!r->scheduler->connections.is_down)
        return;
    r->wanted_ms = now_ms();
    connections_probe_early(&r->scheduler->connections);
}
