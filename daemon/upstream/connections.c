#include "daemon/upstream/connections.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/net/uplink.h"
#include "daemon/upstream/bootstrap.h"

enum {
    PINGS_MAX = 3,
    VOUCHED_MS = 8000,     /* after a pong, a request that stays unanswered is just slow */
    LINGER_MS = 120000,    /* a replaced connection is listened to until it is this old */
    REFUSED_GAP_MS = 3000, /* between probes to a server that does not know our key */
};

static bool is_open(const struct connection *c)
{
    return c && c->state != CONNECTION_ENDED;
}

static bool is_in_handshake(const struct connection *c)
{
    return c->state < CONNECTION_ESTABLISHED && c->first_heard_ms && !c->has_answered;
}

/* Whether the server has shown that it is at the other end. */
static bool is_proven(const struct connection *c)
{
    return is_open(c) && (c->state == CONNECTION_ESTABLISHED || c->first_heard_ms);
}

static void end(struct connection *c)
{
    c->state = CONNECTION_ENDED;
    timer_after(&c->owner->sweep, 0);
}

void connection_fail(struct connection *c, enum failure failure, const char *format, ...)
{
    va_list arguments;

    if (!is_open(c))
        return;
    va_start(arguments, format);
    (void)vsnprintf(c->why.text, sizeof c->why.text, format, arguments);
    va_end(arguments);
    /* Servers close idle connections, and restart: only a second failure is worth a word. */
    if (!c->has_answered && (c->state != CONNECTION_ESTABLISHED || c->owner->is_wanted))
        c->failure = failure;
    end(c);
}

static void publish(struct connections *m)
{
    m->upstream->rtt_ms = (m->pacing->smoothed_us + 999) / 1000;
    m->upstream->failover_ms =
        MAX(pacing_silence_ms(m->pacing), 3 * pacing_timeout_ms(m->pacing) / 2) + m->repeat_ms;
}

/* Silence. */

static uint64_t silence_limit_ms(const struct connections *m)
{
    const struct connection *c = m->current;
    uint64_t limit_ms = pacing_silence_ms(m->pacing);

    /* Later flights are longer than the first, and may have to be repeated. */
    if (is_in_handshake(c))
        return 2 * (limit_ms + pacing_ping_ms(m->pacing));
    /* Another address is worth a try before anything else is. */
    if (!is_proven(c) && m->addresses_failed + 1 < bootstrap_count(m->bootstrap))
        return pacing_timeout_ms(m->pacing);
    /* A handshake gets the time that a ping would. */
    return limit_ms + (c->state == CONNECTION_OPENING ? pacing_ping_ms(m->pacing) : m->repeat_ms);
}

static void watch_silence(struct connections *m, uint64_t not_before_ms)
{
    uint64_t now = now_ms(), due_ms = MAX(now + silence_limit_ms(m), not_before_ms);

    if (timer_is_set(&m->silence) && (m->pings > 0 || m->silence.when_ms <= due_ms))
        return;
    m->silent_since_ms = now;
    timer_at(&m->silence, due_ms);
}

static void end_silence(struct connections *m)
{
    m->pings = 0;
    timer_stop(&m->silence);
}

static void set_current(struct connections *m, struct connection *c)
{
    m->current = c;
    end_silence(m);
}

/* Opening. */

/* Only an answer ends an outage for good, or a server could make us shake hands for ever. */
static void begin_outage(struct connections *m, uint64_t since_ms)
{
    if (m->outage.probed_ms == 0 || now_ms() > m->outage.probed_ms + LINGER_MS)
        m->outage = (struct outage){ .since_ms = since_ms };
    m->is_down = true;
}

static void make_room(struct connections *m)
{
    struct connection *c;
    unsigned count = 0;

    TAILQ_FOREACH(c, &m->all, entry)
        if (is_open(c) && ++count >= CONNECTIONS_MAX)
            end(c);
}

static void open_to(struct connections *m, const struct address *address)
{
    struct connection *c = calloc(1, m->ops->size);

    if (!c) {
        upstream_note_failure(m->upstream, FAILURE_OVERLOAD, "out of memory");
        timer_after(&m->probe, PACING_FIRST_RTO_MS);
        return;
    }
    *c = (struct connection){ m->upstream, m->pacing, *address, .owner = m, .opened_ms = now_ms() };
    make_room(m);
    TAILQ_INSERT_HEAD(&m->all, c, entry);
    set_current(m, c);
    if (!timer_is_set(&m->sweep))
        timer_after(&m->sweep, LINGER_MS);
    netlink_subscribe(&m->netlink);
    if (uplink_find_source(m->upstream->config, &c->remote, &c->local))
        m->ops->open(c);
    else
        connection_socket_error(c, errno);
    m->remote = c->remote;
    m->local = c->local;
    if (c->state == CONNECTION_OPENING)
        watch_silence(m, 0);
}

/* While the server's name is looked up, the probes repeat that. */
static void open_next(struct connections *m)
{
    const struct address *address = bootstrap_address(m->bootstrap);

    if (!address && !m->is_down)
        begin_outage(m, now_ms());
    if (m->is_down)
        outage_probed(&m->outage, now_ms());
    if (address)
        open_to(m, address);
}

bool connections_are_probing(const struct connections *m)
{
    return m->is_down && !is_proven(m->current);
}

static void plan_probe(struct connections *m)
{
    uint32_t gap_ms = pacing_timeout_ms(m->pacing);

    if (m->failure == FAILURE_KEY_REFUSED)
        gap_ms = MAX(gap_ms, REFUSED_GAP_MS);
    /* Up to an eighth more, so that a fleet that lost its gateway does not return at once. */
    gap_ms += random_u32() % (gap_ms / 8 + 1);
    if (connections_are_probing(m))
        timer_at(&m->probe, outage_probe_due_ms(&m->outage, gap_ms));
}

static void on_probe(void *user)
{
    struct connections *m = user;

    if (m->is_wanted && connections_are_probing(m)) {
        open_next(m);
        plan_probe(m);
    }
    m->events->changed(m);
}

struct connection *connections_get(struct connections *m)
{
    if (!m->current && !m->is_down && !timer_is_set(&m->probe))
        open_next(m);
    if (!timer_is_set(&m->probe))
        plan_probe(m);

    struct connection *c = m->current;

    if (!is_open(c) || c->state == CONNECTION_OPENING)
        return NULL;
    return connections_are_probing(m) && c->has_sent ? NULL : c;
}

void connections_probe_early(struct connections *m)
{
    if (!m->is_down)
        return;
    outage_probe_early(&m->outage);
    plan_probe(m);
}

/* Signs of life. */

/* It wins against the others, or with `only_unproven` against those that have not been heard. */
static void choose(struct connections *m, struct connection *c, bool only_unproven)
{
    struct connection *other;

    TAILQ_FOREACH(other, &m->all, entry)
        if (other != c && is_open(other) &&
            !(only_unproven && other->state == CONNECTION_ESTABLISHED))
            end(other);
    if (m->current != c || !c->first_heard_ms)
        bootstrap_prefer(m->bootstrap, &c->remote);
    if (!c->first_heard_ms)
        c->first_heard_ms = now_ms();
    set_current(m, c);
    timer_stop(&m->probe);
    publish(m);
}

static void come_up(struct connections *m)
{
    if (m->upstream->state == UPSTREAM_DOWN)
        log_limited(LOG_NOTICE, "%s answers again", m->upstream->config->uri.text);
    m->upstream->state = UPSTREAM_UP;
    m->upstream->heard_ms = now_ms();
}

static void note_life(struct connection *c)
{
    struct connections *m = c->owner;
    bool is_news = m->current != c || m->is_down;

    c->was_refused = c->is_owed = m->is_down = false;
    m->addresses_failed = 0;
    choose(m, c, false);
    come_up(m);
    if (m->is_awaited)
        watch_silence(m, m->vouched_until_ms);
    if (is_news)
        m->events->changed(m);
}

void connection_answered(struct connection *c)
{
    if (!is_open(c))
        return;
    c->has_answered = true;
    c->owner->outage.probed_ms = 0;
    note_life(c);
}

void connection_sample(struct connection *c, uint64_t round_trip_us)
{
    pacing_sample(c->owner->pacing, round_trip_us);
}

void connection_bound_round_trip(struct connection *c, uint64_t most_us)
{
    c->owner->overtaken_us = now_us() - MIN(now_us(), most_us);
}

void connection_heard(struct connection *c)
{
    struct connections *m = c->owner;

    if (!is_open(c))
        return;
    m->overtaken_us = MAX(m->overtaken_us, m->oldest_ping_us);
    m->oldest_ping_us = 0;
    if (m->pings == 1 && m->pacing->smoothed_us == 0)
        pacing_sample(m->pacing, now_us() - m->pinged_us);
    if (m->pings > 0 || c != m->current)
        m->vouched_until_ms = now_ms() + VOUCHED_MS;
    if (c->state != CONNECTION_ESTABLISHED)
        c->has_answered = true;
    note_life(c);
}

void connection_progressed(struct connection *c)
{
    struct connections *m = c->owner;

    if (c->state >= CONNECTION_ESTABLISHED)
        return;
    choose(m, c, true);
    watch_silence(m, 0);
}

void connection_ready(struct connection *c)
{
    if (c->state != CONNECTION_OPENING)
        return;
    c->state = CONNECTION_READY;
    c->owner->events->changed(c->owner);
}

void connection_established(struct connection *c)
{
    struct connections *m = c->owner;

    if (c->state >= CONNECTION_ESTABLISHED)
        return;
    c->state = CONNECTION_ESTABLISHED;
    choose(m, c, false);
    come_up(m);
    if (m->is_wanted)
        watch_silence(m, 0);
    m->events->changed(m);
}

void connection_sent(struct connection *c, bool is_retry)
{
    struct connections *m = c->owner;

    /* The timer may still run for a request that has had its answer. */
    if (c == m->current && c->has_answered && !c->is_owed && !m->is_awaited && m->pings == 0)
        end_silence(m);
    c->has_sent = c->is_owed = true;
    c->is_blocked = false;
    if (c == m->current && is_open(c))
        watch_silence(m, is_retry ? m->vouched_until_ms : 0);
}

void connection_blocked(struct connection *c)
{
    c->is_blocked = true;
    if (is_open(c))
        watch_silence(c->owner, 0);
}

void connection_refused(struct connection *c)
{
    c->was_refused = true;
}

bool connection_may_repeat(const struct connection *c)
{
    return c->first_heard_ms || (c == c->owner->current && !c->owner->is_down);
}

void connection_trace(struct connection *c, const struct trace *datagram)
{
    c->owner->events->overhead(c->owner, datagram);
}

/* Failures. */

static void start_afresh(struct connections *m)
{
    m->is_down = false;
    m->addresses_failed = 0;
    m->outage.probed_ms = 0;
    timer_stop(&m->probe);
}

static void give_up_address(struct connections *m, enum failure failure, const char *why)
{
    /* Why its responses were ignored has been noted already, and says more. */
    if (failure != FAILURE_KEY_REFUSED)
        upstream_note_failure(m->upstream, failure, "%s", why);
    bootstrap_advance(m->bootstrap);
    if (++m->addresses_failed < bootstrap_count(m->bootstrap))
        return;
    if (!m->is_down)
        begin_outage(m, now_ms() - (failure == FAILURE_TIMEOUT ? pacing_silence_ms(m->pacing) : 0));
    m->failure = failure;
    m->upstream->state = UPSTREAM_DOWN;
    /* Where finding that out has cost next to nothing, the next request may find out anew. */
    if (m->events->failed(m, failure, why) && failure != FAILURE_CERTIFICATE) {
        start_afresh(m);
    } else if (m->outage.probed_ms == 0 && failure != FAILURE_TIMEOUT) {
        outage_probed(&m->outage, now_ms());
    }
}

/* The request that the timer was set for may have had its answer since. */
static bool is_reply_due(const struct connections *m, const struct connection *c)
{
    return !is_proven(c) || is_in_handshake(c) || c->is_owed || c->is_blocked || m->is_awaited ||
           m->pings > 0;
}

void connections_idle(struct connections *m)
{
    if (is_open(m->current) && !is_reply_due(m, m->current))
        end_silence(m);
}

static bool may_ping(const struct connections *m)
{
    const struct connection *c = m->current;

    if (c->state == CONNECTION_OPENING || is_in_handshake(c) || c->was_refused || c->is_blocked)
        return false;
    if (!is_proven(c) && (m->is_down || m->addresses_failed + 1 < bootstrap_count(m->bootstrap)))
        return false;
    return m->pings == 0 || (m->pings < PINGS_MAX && pacing_is_noise(m->pacing, 1 + m->pings));
}

static void on_silence(void *user)
{
    struct connections *m = user;
    struct connection *c = m->current;
    struct error why = { "the handshake does not finish" };
    enum failure failure = c->was_refused ? FAILURE_KEY_REFUSED : FAILURE_TIMEOUT;

    if (!is_open(c) || !is_reply_due(m, c))
        return;
    if (m->pings == 0)
        m->events->silent(m);
    /* A server that waits for a slow DNS is silent too, and a ping costs less than a handshake. */
    if (may_ping(m)) {
        m->pings++;
        m->pinged_us = now_us();
        if (m->oldest_ping_us == 0)
            m->oldest_ping_us = m->pinged_us;
        timer_after(&m->silence, pacing_ping_ms(m->pacing) + m->repeat_ms);
        m->ops->ping(c);
        return;
    }
    if (c->state != CONNECTION_OPENING && !is_in_handshake(c))
        fail(&why, "no answer within %.1f s",
             (double)(pacing_silence_ms(m->pacing) + pacing_ping_ms(m->pacing)) / 1000);
    else if (!c->first_heard_ms)
        fail(&why, "no answer to the handshake");
    else if (m->upstream->config->security.psk.count > 0)
        /* DTLS drops a Finished under the wrong key without a word (RFC 6347 section 4.1.2.7). */
        fail_within(&why, "the server may have another key");
    if (is_in_handshake(c))
        failure = FAILURE_HANDSHAKE;
    set_current(m, NULL);
    timer_after(&m->sweep, 0);
    give_up_address(m, failure, why.text);
    m->events->changed(m);
}

void connection_socket_error(struct connection *c, int cause)
{
    char address[ADDRESS_TEXT_MAX];
    struct address source;
    enum failure failure = FAILURE_UNREACHABLE;

    /* A full queue, a firewall's drop or too long a datagram is loss like any other. */
    if (cause == EAGAIN || cause == ENOBUFS || cause == EINTR || cause == EMSGSIZE ||
        (cause == EPERM && c->local.sa.sa_family != AF_UNSPEC))
        return;
    if (!uplink_find_source(c->upstream->config, &c->remote, &source)) {
        cause = errno;
        failure = cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS
                      ? FAILURE_OVERLOAD
                      : FAILURE_NO_ROUTE;
    } else if (c->local.sa.sa_family != AF_UNSPEC && !address_equal(&source, &c->local)) {
        end(c);
        return;
    } else if (c->state == CONNECTION_ESTABLISHED) {
        return; /* anybody can forge an ICMP error (RFC 8094 section 9) */
    }
    connection_fail(c, failure, "cannot reach the server at %s: %s",
                    address_format(&c->remote, address), strerror(cause));
}

static void close_connection(struct connections *m, struct connection *c)
{
    c->state = CONNECTION_ENDED;
    TAILQ_REMOVE(&m->all, c, entry);
    if (c == m->current)
        set_current(m, NULL);
    m->events->closing(m, c);
    m->ops->close(c);
    free(c);
}

/* Runs from the loop, since a connection cannot be closed from within its own callback. */
static void on_sweep(void *user)
{
    struct connections *m = user;
    enum failure failure = m->current ? m->current->failure : FAILURE_NONE;
    struct error why = failure ? m->current->why : (struct error){ "" };
    uint64_t next_ms = UINT64_MAX;

    for (struct connection *c = TAILQ_FIRST(&m->all), *next; c; c = next) {
        next = TAILQ_NEXT(c, entry);
        if (!is_open(c) || (c != m->current && now_ms() >= c->opened_ms + LINGER_MS &&
                            now_ms() >= m->silent_since_ms + VOUCHED_MS))
            close_connection(m, c);
        else if (c != m->current)
            next_ms = MIN(next_ms, MAX(c->opened_ms + LINGER_MS, now_ms() + VOUCHED_MS));
    }
    if (next_ms != UINT64_MAX && !timer_is_set(&m->sweep))
        timer_at(&m->sweep, next_ms);
    if (failure)
        give_up_address(m, failure, why.text);
    m->events->changed(m);
}

static bool has_moved(const struct connections *m, const struct address *remote,
                      const struct address *local)
{
    struct address source;

    if (!uplink_find_source(m->upstream->config, remote, &source))
        return local->sa.sa_family != AF_UNSPEC;
    return local->sa.sa_family == AF_UNSPEC || !address_equal(&source, local);
}

/* A connection keeps its source address, so another way to the server needs another connection. */
static void on_network_change(void *user)
{
    struct connections *m = user;
    struct connection *c;

    TAILQ_FOREACH(c, &m->all, entry)
        if (is_open(c) && has_moved(m, &c->remote, &c->local))
            end(c);
    if (!has_moved(m, &m->remote, &m->local))
        return;
    uplink_find_source(m->upstream->config, &m->remote, &m->local);
    start_afresh(m);
    if (m->upstream->state == UPSTREAM_DOWN && m->local.sa.sa_family != AF_UNSPEC)
        m->upstream->state = UPSTREAM_UNUSED;
    m->events->changed(m);
}

static void on_addresses(void *user, const char *failure)
{
    struct connections *m = user;

    if (failure) {
        give_up_address(m, FAILURE_BOOTSTRAP, failure);
    } else if (!is_proven(m->current)) {
        set_current(m, NULL);
        start_afresh(m);
    }
    m->events->changed(m);
}

bool connections_init(struct connections *m)
{
    TAILQ_INIT(&m->all);
    m->netlink = (struct netlink_watch){ on_network_change, m, .subscribed = false };
    m->bootstrap = bootstrap_new(m->upstream->config, on_addresses, m);
    publish(m);
    return m->bootstrap && timer_init(&m->silence, on_silence, m) &&
           timer_init(&m->probe, on_probe, m) && timer_init(&m->sweep, on_sweep, m);
}

void connections_fini(struct connections *m)
{
    assert(!m->is_wanted);
    for (struct connection *c = TAILQ_FIRST(&m->all), *next; c; c = next) {
        next = TAILQ_NEXT(c, entry);
        close_connection(m, c);
    }
    netlink_unsubscribe(&m->netlink);
    bootstrap_free(m->bootstrap);
    timer_fini(&m->silence);
    timer_fini(&m->probe);
    timer_fini(&m->sweep);
}
