#include "daemon/net/stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/net/buffer.h"

enum {
    ACCEPTS_PER_WAKE_UP = 16,
    MESSAGES_PER_WAKE_UP = 32,
    ACCEPT_PAUSE_MS = 250, /* while there is no descriptor to accept with */
};

struct stream {
    struct stream_server *server;
    TAILQ_ENTRY(stream) link;
    int fd;
    struct watch watch;
    struct timer timer;
    struct stream_peer peer;
    void *connection;
    struct buffer input, output;
    uint64_t active_ms;
    bool held, finishing, broken, input_ended;
    bool resume;  /* there may be input that the protocol can use */
    bool serving; /* serve() is running, and will look at the state when it ends */
};

struct stream_server {
    int fd;
    struct watch watch;
    struct timer pause;
    const struct stream_protocol *protocol;
    void *user;
    TAILQ_HEAD(, stream) streams; /* the longest quiet first */
    unsigned count;
};

static void stream_close(struct stream *stream)
{
    stream->broken = stream->serving = true; /* whatever the protocol does now has no effect */
    TAILQ_REMOVE(&stream->server->streams, stream, link);
    stream->server->count--;
    if (stream->connection)
        stream->server->protocol->close(stream->connection);
    watch_fini(&stream->watch);
    timer_fini(&stream->timer);
    close(stream->fd);
    free(stream->input.bytes);
    free(stream->output.bytes);
    free(stream);
}

static void note_activity(struct stream *stream)
{
    if (stream->broken)
        return;
    stream->active_ms = now_ms();
    TAILQ_REMOVE(&stream->server->streams, stream, link);
    TAILQ_INSERT_TAIL(&stream->server->streams, stream, link);
}

/* A client that does not read its replies gets no more questions read. */
static bool takes_messages(const struct stream *stream)
{
    return !stream->broken && !stream->finishing && buffer_len(&stream->output) == 0;
}

static bool input_is_full(const struct stream *stream)
{
    return buffer_len(&stream->input) == stream->server->protocol->input_max;
}

static bool wants_input(const struct stream *stream)
{
    return takes_messages(stream) && !stream->input_ended && !input_is_full(stream);
}

static bool is_spent(const struct stream *stream)
{
    if (stream->broken || buffer_len(&stream->output) > 0)
        return stream->broken;
    if (stream->finishing)
        return true;
    return !stream->held && !stream->resume && (stream->input_ended || input_is_full(stream));
}

static bool may_time_out(const struct stream *stream)
{
    return !stream->held || stream->finishing;
}

static uint64_t idle_deadline_ms(const struct stream *stream)
{
    return stream->active_ms + stream->server->protocol->idle_ms;
}

static void schedule(struct stream *stream)
{
    if (stream->serving)
        return;
    watch_set(&stream->watch, (wants_input(stream) ? EPOLLIN : 0U) |
                                  (buffer_len(&stream->output) > 0 ? EPOLLOUT : 0U));
    if (is_spent(stream) || (stream->resume && takes_messages(stream)))
        timer_after(&stream->timer, 0);
    else if (may_time_out(stream))
        timer_at(&stream->timer, idle_deadline_ms(stream));
    else
        timer_stop(&stream->timer);
}

static size_t send_some(struct stream *stream, const uint8_t *bytes, size_t len)
{
    ssize_t sent = send(stream->fd, bytes, len, MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        stream->broken = true;
    return sent > 0 ? (size_t)sent : 0;
}

static void send_output(struct stream *stream)
{
    struct buffer *output = &stream->output;

    if (buffer_len(output) == 0)
        return;
    output->start += send_some(stream, output->bytes + output->start, buffer_len(output));
    if (buffer_len(output) == 0) {
        free(output->bytes);
        *output = (struct buffer){ 0 };
        note_activity(stream);
    }
}

static void read_input(struct stream *stream)
{
    struct buffer *input = &stream->input;

    if (!buffer_reserve(input, 1, stream->server->protocol->input_max)) {
        stream->broken = true;
        return;
    }
    ssize_t len = recv(stream->fd, input->bytes + input->end, input->cap - input->end, 0);

    if (len > 0) {
        input->end += (size_t)len;
        stream->resume = true;
    } else if (len == 0) {
        stream->input_ended = true;
    } else if (errno != EAGAIN && errno != EINTR) {
        stream->broken = true;
    }
}

static void offer_input(struct stream *stream)
{
    struct buffer *input = &stream->input;

    for (int i = 0; i < MESSAGES_PER_WAKE_UP && stream->resume && takes_messages(stream); i++) {
        stream->resume = false;
        if (buffer_len(input) == 0)
            return;

        size_t used = stream->server->protocol->receive(
            stream->connection, input->bytes + input->start, buffer_len(input));

        if (used > 0) {
            input->start += used;
            stream->resume = true;
            note_activity(stream);
        }
    }
}

static void serve(void *user, uint32_t events)
{
    struct stream *stream = user;

    stream->serving = true;
    send_output(stream);
    if ((events & EPOLLIN) && wants_input(stream))
        read_input(stream);
    offer_input(stream);
    stream->serving = false;

    /* After a hang-up nobody is left to read an answer. */
    if (is_spent(stream) || (events & (EPOLLHUP | EPOLLERR)) ||
        (may_time_out(stream) && now_ms() >= idle_deadline_ms(stream)))
        stream_close(stream);
    else
        schedule(stream);
}

static void on_timer(void *user)
{
    serve(user, 0);
}

void stream_write(struct stream *stream, const void *bytes, size_t len)
{
    struct buffer *output = &stream->output;

    if (stream->broken)
        return;

    size_t sent = buffer_len(output) == 0 ? send_some(stream, bytes, len) : 0;

    if (sent == len) {
        note_activity(stream);
    } else if (buffer_reserve(output, len - sent, stream->server->protocol->output_max)) {
        memcpy(output->bytes + output->end, (const uint8_t *)bytes + sent, len - sent);
        output->end += len - sent;
    } else if (!stream->broken) {
        log_limited(LOG_WARNING,
                    "closed a connection: its client does not read, or memory is short");
        stream->broken = true;
    }
    schedule(stream);
}

void stream_hold(struct stream *stream, bool held)
{
    if (stream->held == held)
        return;
    stream->held = held;
    note_activity(stream);
    schedule(stream);
}

void stream_resume(struct stream *stream)
{
    stream->resume = buffer_len(&stream->input) > 0;
    schedule(stream);
}

void stream_finish(struct stream *stream)
{
    stream->finishing = true;
    schedule(stream);
}

static bool same_peer(const struct stream_peer *a, const struct stream_peer *b)
{
    uint8_t key_a[ADDRESS_KEY_LEN];
    uint8_t key_b[ADDRESS_KEY_LEN];

    if (a->address.sa.sa_family == AF_UNSPEC)
        return a->uid == b->uid;
    address_key(&a->address, key_a);
    address_key(&b->address, key_b);
    return memcmp(key_a, key_b, sizeof(struct in6_addr)) == 0;
}

/* Closes the longest idle connection of a peer, or with NULL of anyone. */
static bool close_idle(struct stream_server *server, const struct stream_peer *peer)
{
    struct stream *stream;

    TAILQ_FOREACH(stream, &server->streams, link) {
        if (may_time_out(stream) && (!peer || same_peer(&stream->peer, peer))) {
            stream_close(stream);
            return true;
        }
    }
    return false;
}

static bool make_room(struct stream_server *server, const struct stream_peer *peer)
{
    const struct stream *stream;
    unsigned count = 0;

    TAILQ_FOREACH(stream, &server->streams, link)
        count += same_peer(&stream->peer, peer);
    if (count >= server->protocol->connections_per_peer_max)
        return close_idle(server, peer);
    return server->count < server->protocol->connections_max || close_idle(server, NULL);
}

static bool identify(int fd, const struct address *remote, struct stream_peer *peer)
{
    struct ucred credentials;
    socklen_t len = sizeof credentials;
    int on = 1;

    *peer = (struct stream_peer){ .uid = (uid_t)-1 };
    if (remote->sa.sa_family != AF_UNIX) {
        peer->address = *remote;
        /* Replies are written whole, and the next must not wait for this one's ACK. */
        return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0;
    }
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &len) < 0)
        return false;
    peer->uid = credentials.uid;
    return true;
}

static bool stream_open(struct stream *stream)
{
    struct stream_server *server = stream->server;

    if (!timer_init(&stream->timer, on_timer, stream) ||
        !watch_init(&stream->watch, stream->fd, EPOLLIN, serve, stream))
        return false;
    stream->connection = server->protocol->open(server->user, stream, &stream->peer);
    return stream->connection != NULL;
}

static void admit(struct stream_server *server, int fd, const struct address *remote)
{
    struct stream_peer peer;
    struct stream *stream = NULL;

    if (identify(fd, remote, &peer) && make_room(server, &peer))
        stream = malloc(sizeof *stream);
    if (!stream) {
        log_limited(LOG_WARNING, "refused a connection: too many are open, or memory is short");
        close(fd);
        return;
    }
    *stream = (struct stream){ .server = server, .fd = fd, .peer = peer, .active_ms = now_ms() };
    TAILQ_INSERT_TAIL(&server->streams, stream, link);
    server->count++;
    /* Reading at once keeps a connection whose question has arrived from passing for idle. */
    if (stream_open(stream))
        serve(stream, EPOLLIN);
    else
        stream_close(stream);
}

/* The connection stays in the backlog, where it would wake the loop without end. */
static void pause_accepting(struct stream_server *server, int cause)
{
    log_limited(LOG_WARNING, "cannot accept a connection: %s", strerror(cause));
    if ((cause == EMFILE || cause == ENFILE) && close_idle(server, NULL))
        return;
    watch_set(&server->watch, 0);
    timer_after(&server->pause, ACCEPT_PAUSE_MS);
}

static void resume_accepting(void *user)
{
    struct stream_server *server = user;

    watch_set(&server->watch, EPOLLIN);
}

static void on_connection(void *user, uint32_t events)
{
    struct stream_server *server = user;

    (void)events;
    for (int i = 0; i < ACCEPTS_PER_WAKE_UP; i++) {
        struct address remote = { 0 };
        socklen_t len = sizeof remote;
        int fd = accept4(server->fd, &remote.sa, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0) {
            /* EMFILE comes even with an empty backlog: only the first try proves that one waits. */
            if (i == 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
                pause_accepting(server, errno);
            return;
        }
        admit(server, fd, &remote);
    }
}

struct stream_server *stream_server_new(int fd, const struct stream_protocol *protocol, void *user,
                                        struct error *error)
{
    struct stream_server *server = malloc(sizeof *server);

    if (!server) {
        close(fd);
        fail(error, "out of memory");
        return NULL;
    }
    *server = (struct stream_server){ .fd = fd, .protocol = protocol, .user = user };
    TAILQ_INIT(&server->streams);
    if (!timer_init(&server->pause, resume_accepting, server) ||
        !watch_init(&server->watch, fd, EPOLLIN, on_connection, server)) {
        stream_server_free(server);
        fail(error, "out of memory");
        return NULL;
    }
    return server;
}

void stream_server_free(struct stream_server *server)
{
    if (!server)
        return;
    while (!TAILQ_EMPTY(&server->streams))
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it unlinks what it frees
        stream_close(TAILQ_FIRST(&server->streams));
    watch_fini(&server->watch);
    timer_fini(&server->pause);
    close(server->fd);
    free(server);
}
