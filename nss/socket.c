/* Asking the daemon, on a connection that lasts for one lookup. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "nss/sources.h"
#include "nss/system.h"

/* A daemon that restarts, or has too many connections, hangs up without an answer. */
enum { TRIES_MAX = 3, PAUSE_MS = 20 };

/* With fd -1 it only pauses. A signal ends it early. False once the deadline has passed. */
static bool wait_for(int fd, uint64_t deadline_ms)
{
    struct pollfd input = { .fd = fd, .events = POLLIN };
    uint64_t now_ms = clock_ms();

    if (now_ms >= deadline_ms)
        return false;
    return poll(&input, 1, fd < 0 ? PAUSE_MS : (int)(deadline_ms - now_ms)) >= 0 || errno == EINTR;
}

/* A full backlog gives EAGAIN, and nothing to poll for. */
static bool connect_by(int fd, const struct sockaddr_un *address, uint64_t deadline_ms)
{
    while (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0) {
        if (errno != EAGAIN && errno != EINTR)
            return false;
        if (!wait_for(-1, deadline_ms)) {
            errno = ETIMEDOUT;
            return false;
        }
    }
    return true;
}

static bool receive(int fd, uint8_t *out, size_t len, uint64_t deadline_ms)
{
    while (len > 0) {
        ssize_t got = recv(fd, out, len, 0);

        if (got > 0) {
            out += got;
            len -= (size_t)got;
        } else if (got == 0 || (errno != EAGAIN && errno != EINTR) || !wait_for(fd, deadline_ms)) {
            return false;
        }
    }
    return true;
}

static bool exchange(int fd, const struct doc_host_request *request, uint64_t deadline_ms,
                     struct reply *reply)
{
    size_t request_len = doc_host_request_len(request);
    uint8_t length[2];

    /* A new connection always has room for a request. */
    if (send(fd, request, request_len, MSG_NOSIGNAL) != (ssize_t)request_len ||
        !receive(fd, length, sizeof length, deadline_ms))
        return false;
    size_t len = doc_load_u16(length);
    uint8_t *bytes = len > 0 ? malloc(len) : NULL;

    if (!bytes || !receive(fd, bytes, len, deadline_ms)) {
        free(bytes);
        return false;
    }
    *reply = (struct reply){ bytes, len };
    return true;
}

static enum daemon_outcome try_once(const struct sockaddr_un *address,
                                    const struct doc_host_request *request, uint64_t deadline_ms,
                                    struct reply *reply)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    enum daemon_outcome outcome = DAEMON_FAILED;

    if (fd < 0)
        return DAEMON_FAILED;
    if (!connect_by(fd, address, deadline_ms)) {
        /* Other causes, such as EACCES, do not show that there is no daemon. */
        if (errno == ENOENT || errno == ENOTDIR || errno == ECONNREFUSED)
            outcome = DAEMON_ABSENT;
    } else if (exchange(fd, request, deadline_ms, reply)) {
        outcome = DAEMON_ANSWERED;
    }
    close(fd);
    return outcome;
}

enum daemon_outcome daemon_ask(const char *folder, const struct doc_host_request *request,
                               uint32_t wait_ms, struct reply *reply)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    uint64_t deadline_ms = clock_ms() + wait_ms;

    if (!join_path(address.sun_path, sizeof address.sun_path, folder, DOC_HOST_SOCKET_NAME))
        return DAEMON_ABSENT;
    enum daemon_outcome outcome = try_once(&address, request, deadline_ms, reply);

    /* A daemon that went away in mid-lookup is an outage: the name must not go to plain DNS. */
    for (int tries = 1; outcome == DAEMON_FAILED && tries < TRIES_MAX; tries++)
        if (wait_for(-1, deadline_ms) &&
            try_once(&address, request, deadline_ms, reply) == DAEMON_ANSWERED)
            outcome = DAEMON_ANSWERED;
    return outcome;
}
