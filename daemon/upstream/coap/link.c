#include "daemon/upstream/coap/link.h"

uint32_t link_failover_ms(const struct link *link)
{
    /* Standard timers repeat a message after 2 to 3 s, and again after 4 to 6. */
    return doc_pacing_failover_ms(link->pacing, link->settings->confirmable ? 4000 : 0);
}

static void watch_silence(struct link *link, unsigned factor)
{
    uint64_t first_reply_ms = link->opened_ms && link->first_heard_ms
                                  ? link->first_heard_ms - link->opened_ms
                                  : UINT64_MAX;

    timer_after(&link->silence, doc_pacing_silence_ms(factor * link_failover_ms(link),
                                                      link->failures, first_reply_ms));
}

static void drop(struct session **session)
{
    struct session *old = *session;

    *session = NULL;
    session_free(old);
}

static void set_current(struct link *link, struct session *session)
{
    link->current = session;
    link->announced = link->answered = link->pinged = false;
    link->opened_ms = link->first_heard_ms = 0;
    timer_stop(&link->silence);
}

static void give_up_address(struct link *link, const char *why)
{
    link->failures++;
    link->settings->get_address(link->settings->user, true);
    link->events->unreachable(link->user, why);
}

/* Without the pause, a closed port would be asked as fast as its ICMP errors come back. */
static void fail_and_pause(struct link *link, const char *why)
{
    timer_after(&link->pause,
                doc_pacing_wait_ms(link->pacing, link->failures + 1, (uint8_t)random_u32()));
    if (link->is_hurried)
        link_hurry(link);
    give_up_address(link, why);
}

static void on_current_broken(struct link *link)
{
    bool worked = link->answered;
    struct error why;

    fail(&why, "%s", session_problem(link->current));
    link->untrusted = session_state(link->current) == SESSION_UNTRUSTED;
    drop(&link->current);
    set_current(link, NULL);
    /* Servers close idle sessions, and restart: only a second failure is worth a word. */
    if (worked)
        link->events->ready(link->user, true);
    else
        fail_and_pause(link, why.text);
}

static void go_back_to_previous(struct link *link)
{
    struct session *newer = link->current;

    set_current(link, link->previous);
    link->previous = newer;
    timer_stop(&link->pause);
}

static bool is_ready(const struct session *session)
{
    return session && session_state(session) == SESSION_READY;
}

/* Runs from the loop, since a session cannot be freed from within its own callback. */
static void on_changed(void *user)
{
    struct link *link = user;

    if (link->previous && (link->answered || session_state(link->previous) >= SESSION_BROKEN))
        drop(&link->previous);
    if (link->current && session_state(link->current) >= SESSION_BROKEN)
        on_current_broken(link);
    if (is_ready(link->current) && !link->announced) {
        link->announced = true;
        link->untrusted = false;
        timer_stop(&link->silence);
        link->events->ready(link->user, true);
    }
}

static const char *explain_handshake(const struct link *link)
{
    const struct security *security = link->settings->security;

    /* DTLS drops a Finished under the wrong key without a word (RFC 6347 section 4.1.2.7). */
    return security && security->psk.count > 0
               ? "the handshake does not finish: the server is down, or has another key"
               : "the handshake does not finish";
}

static void on_silence(void *user)
{
    struct link *link = user;
    bool connecting = !is_ready(link->current);
    bool secure = link->settings->uri->scheme != SCHEME_COAP;

    /* A gateway that waits for a slow DNS is silent too, and a ping is cheaper than a handshake. */
    if (!connecting && !link->pinged && (secure || !link->busy)) {
        link->pinged = true;
        if (link->busy) {
            session_ping(link->current);
            watch_silence(link, 1);
        }
        return;
    }
    drop(&link->previous);
    if (link->busy)
        link->previous = link->current;
    else
        drop(&link->current);
    set_current(link, NULL);
    link->untrusted = false;
    give_up_address(link, connecting ? explain_handshake(link) : "the server does not answer");
    link->events->ready(link->user, true);
}

static void on_pause_over(void *user)
{
    struct link *link = user;

    link->events->ready(link->user, true);
}

static bool is_unheard_handshake(const struct link *link)
{
    return link->current && session_state(link->current) == SESSION_CONNECTING &&
           !link->first_heard_ms;
}

/* A new session would do as well, but on a slow link none would then live to be answered. */
static void on_greeting(void *user)
{
    struct link *link = user;

    if (is_unheard_handshake(link))
        session_repeat_hello(link->current);
}

static bool session_message(void *user, struct session *session,
                            const struct doc_coap_message *message, struct wire_size size)
{
    struct link *link = user;

    return link->events->message(link->user, session, message, size);
}

static void session_handshake(void *user, const struct trace *datagram)
{
    struct link *link = user;

    link->events->handshake(link->user, datagram);
}

static void session_heard(void *user, struct session *session)
{
    struct link *link = user;

    if (session == link->previous && !is_ready(link->current)) {
        go_back_to_previous(link);
        timer_after(&link->changed, 0);
    }
    if (session != link->current)
        return;
    link->pinged = false;
    if (!link->first_heard_ms)
        link->first_heard_ms = now_ms();
    if (link->busy || !is_ready(session))
        watch_silence(link, 2);
    else
        timer_stop(&link->silence);
}

static void session_changed(void *user)
{
    struct link *link = user;

    timer_after(&link->changed, 0);
}

static uint32_t session_wait_ms(void *user, unsigned try_number)
{
    struct link *link = user;

    /* The server has more to compute than for a lookup. */
    return doc_pacing_wait_ms(link->pacing, try_number, 0) + 2 * DOC_PACING_MIN_RTO_MS;
}

bool link_init(struct link *link)
{
    static const struct session_events events = { session_message, session_handshake, session_heard,
                                                  session_changed, session_wait_ms };
    const struct channel_settings *s = link->settings;

    link->session_settings =
        (struct session_settings){ s->uri, s->security, s->traffic, &events, link };
    return timer_init(&link->changed, on_changed, link) &&
           timer_init(&link->silence, on_silence, link) &&
           timer_init(&link->greeting, on_greeting, link) &&
           timer_init(&link->pause, on_pause_over, link);
}

void link_fini(struct link *link)
{
    drop(&link->current);
    drop(&link->previous);
    timer_fini(&link->changed);
    timer_fini(&link->silence);
    timer_fini(&link->pause);
    timer_fini(&link->greeting);
}

struct session *link_session(struct link *link)
{
    struct error error;

    if (link->current || timer_is_set(&link->pause))
        return link->announced && is_ready(link->current) ? link->current : NULL;
    const struct address *address = link->settings->get_address(link->settings->user, false);

    if (!address)
        return NULL;
    set_current(link, session_new(&link->session_settings, address, &error));
    link->opened_ms = now_ms();
    link->is_hurried = false;
    if (link->current)
        watch_silence(link, 2);
    else
        fail_and_pause(link, error.text);
    return NULL;
}

void link_sent(struct link *link)
{
    if (!timer_is_set(&link->silence))
        watch_silence(link, 1);
}

void link_hurry(struct link *link)
{
    uint32_t timeout_ms = doc_pacing_timeout_ms(link->pacing);

    link->is_hurried = true;
    if (timer_is_set(&link->pause))
        hurry_timer(&link->hurry, timeout_ms, &link->pause);
    else if (is_unheard_handshake(link) && now_ms() > link->opened_ms + timeout_ms)
        hurry_timer(&link->hurry, timeout_ms, &link->greeting);
}

void link_answered(struct link *link, struct session *session)
{
    if (session == link->previous && !link->answered) {
        go_back_to_previous(link);
        link->announced = true;
        link->events->ready(link->user, false);
    }
    if (session != link->current)
        return;
    link->answered = true;
    link->pinged = false;
    link->failures = 0;
    timer_stop(&link->silence);
    if (link->previous)
        timer_after(&link->changed, 0);
}
