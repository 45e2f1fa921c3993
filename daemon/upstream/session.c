#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/upstream/bootstrap.h"
#include "daemon/upstream/encrypted.h"

enum { DATAGRAMS_PER_WAKE_UP = 64 };

static void update_estimates(struct encrypted *e)
{
    e->upstream.failover_ms = doc_pacing_failover_ms(&e->pacing, 0);
    e->upstream.rtt_ms = (e->pacing.smoothed_us + 999) / 1000;
}

static void watch_silence(struct encrypted *e)
{
    uint32_t failover_ms = e->upstream.failover_ms << !e->established;
    uint64_t first_reply_ms = e->first_heard_ms ? e->first_heard_ms - e->opened_ms : UINT64_MAX;

    timer_after(&e->silence, doc_pacing_silence_ms(failover_ms, e->failures, first_reply_ms));
}

void encrypted_wake(struct encrypted *e)
{
    timer_after(&e->work, 0);
}

void encrypted_break(struct encrypted *e, bool untrusted, const char *why)
{
    if (e->broken)
        return;
    e->broken = true;
    e->untrusted = untrusted;
    fail(&e->problem, "%s", why);
    encrypted_wake(e);
}

void encrypted_answered(struct encrypted *e, uint64_t round_trip_us)
{
    e->answered = true;
    e->failures = 0;
    if (round_trip_us > 0)
        doc_pacing_answered(&e->pacing, round_trip_us);
    update_estimates(e);
}

/* Anybody can forge an ICMP error, so one does not end a session (RFC 8094 section 9). */
static void on_socket_error(struct encrypted *e, int cause)
{
    char address[ADDRESS_TEXT_MAX];
    struct error why;

    if (e->established || cause == EAGAIN || cause == ENOBUFS || cause == EINTR)
        return;
    fail(&why, "cannot reach %s: %s", address_format(&e->path.remote, address), strerror(cause));
    encrypted_break(e, false, why.text);
}

void encrypted_transmit(struct encrypted *e, const uint8_t *datagram, size_t len)
{
    ssize_t sent = send(e->fd, datagram, len, 0);

    if (sent < 0) {
        on_socket_error(e, errno);
        return;
    }
    e->upstream.traffic.datagrams_sent++;
    e->upstream.traffic.bytes_sent += len;
}

static void note_sign_of_life(struct encrypted *e)
{
    e->probed = false;
    if (e->established && e->by_id.count == 0)
        timer_stop(&e->silence);
    else
        watch_silence(e);
}

static bool receive_one(struct encrypted *e)
{
    uint8_t datagram[UDP_DATAGRAM_MAX];
    ssize_t len = recv(e->fd, datagram, sizeof datagram, MSG_TRUNC);

    if (len < 0) {
        on_socket_error(e, errno);
        return false;
    }
    e->upstream.traffic.datagrams_received++;
    e->upstream.traffic.bytes_received += (size_t)len;
    if (len == 0 || (size_t)len > sizeof datagram || e->broken)
        return true;
    bool is_first = !e->first_heard_ms;

    if (is_first)
        e->first_heard_ms = now_ms();
    /* A server that has lost the session may answer every packet, with an alert or a reset. */
    if (e->carrier->receive(e, datagram, (size_t)len) || is_first)
        note_sign_of_life(e);
    return true;
}

static void on_readable(void *user, uint32_t events)
{
    struct encrypted *e = user;
    unsigned count = 0;

    (void)events;
    while (count < DATAGRAMS_PER_WAKE_UP && receive_one(e))
        count++;
    if (count > 0 && !TAILQ_EMPTY(&e->waiting))
        encrypted_wake(e);
}

static void close_session(struct encrypted *e)
{
    if (e->fd < 0)
        return;
    e->carrier->disconnect(e);
    watch_fini(&e->watch);
    close(e->fd);
    e->fd = -1;
    timer_stop(&e->silence);
}

static bool open_socket(struct encrypted *e, const struct address *server)
{
    struct address *local = &e->path.local;
    socklen_t len = sizeof *local;

    e->path = (struct udp_peer){ .remote = *server };
    e->fd = socket(server->sa.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (e->fd < 0 || connect(e->fd, &server->sa, address_len(server)) != 0 ||
        getsockname(e->fd, &local->sa, &len) != 0)
        return false;
    *(local->sa.sa_family == AF_INET ? &local->in.sin_port : &local->in6.sin6_port) = 0;
    return true;
}

static bool open_session(struct encrypted *e, const struct address *server)
{
    struct error error;

    e->opened_ms = now_ms();
    e->first_heard_ms = 0;
    e->is_hurried = false;
    if (!open_socket(e, server)) {
        fail(&error, "cannot reach the server: %s", strerror(errno));
    } else if (!watch_init(&e->watch, e->fd, EPOLLIN, on_readable, e)) {
        fail(&error, "out of memory");
    } else if (e->carrier->connect(e, &error)) {
        watch_silence(e);
        return true;
    }
    encrypted_break(e, false, error.text);
    return false;
}

static bool ensure_session(struct encrypted *e)
{
    struct error error;

    if (e->fd >= 0 || timer_is_set(&e->pause))
        return e->fd >= 0;
    const struct address *server = bootstrap_address(e->bootstrap, &error);

    if (!server && error.text[0])
        upstream_note_error(&e->upstream, "%s", error.text);
    return server && open_session(e, server);
}

static bool is_unheard_handshake(const struct encrypted *e)
{
    return e->fd >= 0 && !e->broken && !e->first_heard_ms;
}

static void on_greeting(void *user)
{
    struct encrypted *e = user;

    if (is_unheard_handshake(e))
        e->carrier->repeat_hello(e);
}

static void hurry_session(struct encrypted *e)
{
    uint32_t timeout_ms = doc_pacing_timeout_ms(&e->pacing);

    e->is_hurried = true;
    if (timer_is_set(&e->pause))
        hurry_timer(&e->hurry, timeout_ms, &e->pause);
    else if (is_unheard_handshake(e) && now_ms() > e->opened_ms + timeout_ms)
        hurry_timer(&e->hurry, timeout_ms, &e->greeting);
}

static void request_hurry(struct upstream_request *request)
{
    struct encrypted *e = CONTAINER_OF(request->upstream, struct encrypted, upstream);

    if (e->failures > 0)
        hurry_session(e);
}

static void clear_away(struct encrypted *e)
{
    /* Servers close idle sessions, and restart: only a second failure is worth a word. */
    bool is_failure = !e->answered && (!e->established || e->by_id.count > 0);
    bool untrusted = e->untrusted;

    close_session(e);
    e->established = e->answered = e->probed = e->broken = e->untrusted = false;
    if (is_failure) {
        upstream_note_error(&e->upstream, "%s", e->problem.text);
        bootstrap_advance(e->bootstrap);
        /* Without the pause, a closed port would be asked as fast as its ICMP errors come back. */
        timer_after(&e->pause,
                    doc_pacing_wait_ms(&e->pacing, ++e->failures, (uint8_t)random_u32()));
        if (e->is_hurried)
            hurry_session(e);
    }
    requests_start_over(e, untrusted ? e->problem.text : NULL);
}

void encrypted_send_waiting(struct encrypted *e)
{
    struct request *request;

    while (!e->broken && (request = requests_next(e)) && e->carrier->send(e, request))
        request_note_sent(request);
}

static void on_work(void *user)
{
    struct encrypted *e = user;

    if (e->broken)
        clear_away(e);
    if (TAILQ_EMPTY(&e->waiting) || !ensure_session(e))
        return;
    encrypted_send_waiting(e);
    if (e->carrier->flush && !e->broken)
        e->carrier->flush(e);
    if (!timer_is_set(&e->silence))
        watch_silence(e);
}

static const char *explain_silence(const struct encrypted *e)
{
    if (e->established)
        return "the server does not answer";
    /* DTLS drops a Finished under the wrong key without a word (RFC 6347 section 4.1.2.7). */
    return e->upstream.config->security.psk.count > 0
               ? "no handshake: the server is down, or has another key"
               : "the handshake does not finish";
}

static void on_silence(void *user)
{
    struct encrypted *e = user;
    /* The carrier was offered a request and takes none, as when a server grants no streams. */
    bool is_stuck = TAILQ_EMPTY(&e->sent) && !TAILQ_EMPTY(&e->waiting) && !timer_is_set(&e->work);

    if (!e->established || e->probed || is_stuck) {
        encrypted_break(e, false, explain_silence(e));
        return;
    }
    /* A server that waits for a slow DNS is silent too, and a probe costs less than a handshake. */
    e->probed = true;
    if (e->by_id.count > 0 && !e->broken) {
        e->carrier->probe(e);
        watch_silence(e);
    }
}

static void encrypted_free(struct upstream *upstream)
{
    struct encrypted *e = CONTAINER_OF(upstream, struct encrypted, upstream);

    close_session(e);
    if (e->bootstrap)
        bootstrap_free(e->bootstrap);
    timer_fini(&e->work);
    timer_fini(&e->silence);
    timer_fini(&e->pause);
    timer_fini(&e->greeting);
    table_fini(&e->by_id);
    e->carrier->free(e);
}

bool encrypted_init(struct encrypted *e, const struct carrier *carrier,
                    const struct upstream_config *config, struct error *error)
{
    static const struct upstream_ops ops = { request_start, request_cancel, request_hurry,
                                             encrypted_free };

    e->upstream.ops = &ops;
    e->carrier = carrier;
    e->fd = -1;
    TAILQ_INIT(&e->waiting);
    TAILQ_INIT(&e->sent);
    doc_pacing_init(&e->pacing);
    update_estimates(e);
    e->bootstrap = bootstrap_new(config, on_work, e);
    return (e->bootstrap && timer_init(&e->work, on_work, e) &&
            timer_init(&e->silence, on_silence, e) && timer_init(&e->pause, on_work, e) &&
            timer_init(&e->greeting, on_greeting, e)) ||
           fail(error, "out of memory");
}
