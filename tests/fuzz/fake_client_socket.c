#include <errno.h>
#include <fcntl.h>

#include "daemon/base/loop.h"
#include "daemon/net/uplink.h"
#include "tests/fuzz/fake.h"

ssize_t __wrap_send(int fd, const void *bytes, size_t len, int flags);
ssize_t __wrap_recv(int fd, void *out, size_t cap, int flags);

enum { DESCRIPTORS_MAX = 256 };

void (*on_client_sent)(size_t peer, struct piece datagram);
void (*on_socket_sent)(size_t number, bool is_stream, struct piece bytes);

static struct client {
    struct client_socket {
        size_t number;       /* counts from 1; its peer is 0 and 1 in turn */
        struct watch *watch; /* NULL unless the socket is open */
        bool is_stream;
    } sockets[DESCRIPTORS_MAX];
    size_t opened;
    struct piece arrived;
    int error;
    bool refuses_next;
} client;

void client_socket_reset(void)
{
    for (size_t fd = 0; fd < DESCRIPTORS_MAX; fd++)
        CHECK(!client.sockets[fd].watch);
    client = (struct client){ .opened = 0 };
}

static size_t peer_of(const struct client_socket *socket)
{
    return (socket->number - 1) % 2;
}

bool uplink_apply(const struct upstream_config *config, int fd)
{
    return config && fd >= 0;
}

/* The descriptor is real only so that it can be closed. */
int uplink_connect(const struct upstream_config *config, const struct address *remote, int type)
{
    bool is_refused = client.refuses_next || (type != SOCK_DGRAM && !on_socket_sent);
    int fd = is_refused ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);

    CHECK(config && remote && fd < DESCRIPTORS_MAX);
    if (fd >= 0)
        client.sockets[fd] = (struct client_socket){ ++client.opened, NULL, type == SOCK_STREAM };
    client.refuses_next = false;
    errno = EMFILE;
    return fd;
}

bool uplink_find_source(const struct upstream_config *config, const struct address *remote,
                        struct address *source)
{
    *source = address_from_bytes((const uint8_t[]){ 192, 0, 2, 0 }, 4, 0);
    return config && remote;
}

ssize_t __wrap_send(int fd, const void *bytes, size_t len, int flags)
{
    const struct client_socket *s = &client.sockets[fd];

    CHECK(s->watch && flags == (s->is_stream ? MSG_NOSIGNAL : 0));
    if (on_socket_sent)
        on_socket_sent(s->number, s->is_stream, piece_of(bytes, len));
    else
        on_client_sent(peer_of(s), piece_of(bytes, len));
    return (ssize_t)len;
}

ssize_t __wrap_recv(int fd, void *out, size_t cap, int flags)
{
    struct piece arrived = client.arrived;

    CHECK(client.sockets[fd].watch && (flags == MSG_TRUNC || arrived.len <= cap));
    errno = client.error ? client.error : EAGAIN;
    client.error = 0;
    client.arrived.bytes = NULL;
    if (!arrived.bytes)
        return -1;
    doc_copy(out, arrived.bytes, arrived.len < cap ? arrived.len : cap);
    return (ssize_t)arrived.len;
}

/* Of the open ones with that peer. */
static struct watch *newest_watch(size_t peer)
{
    const struct client_socket *newest = NULL;

    for (const struct client_socket *s = client.sockets; s < client.sockets + DESCRIPTORS_MAX; s++)
        if (s->watch && peer_of(s) == peer && (!newest || s->number > newest->number))
            newest = s;
    return newest ? newest->watch : NULL;
}

void client_socket_deliver(size_t peer, struct piece datagram)
{
    struct watch *watch = newest_watch(peer);

    if (!watch)
        return;
    client.arrived = datagram;
    watch->ready(watch->user, EPOLLIN);
}

void client_socket_deliver_to(size_t number, struct piece bytes)
{
    for (struct client_socket *s = client.sockets; s < client.sockets + DESCRIPTORS_MAX; s++) {
        if (s->watch && s->number == number) {
            client.arrived = bytes;
            s->watch->ready(s->watch->user, EPOLLIN);
            client.arrived.bytes = NULL;
        }
    }
}

void client_streams_connect(void)
{
    for (struct client_socket *s = client.sockets; s < client.sockets + DESCRIPTORS_MAX; s++)
        if (s->watch && s->is_stream)
            s->watch->ready(s->watch->user, EPOLLOUT);
}

void client_socket_upset(uint8_t how)
{
    struct watch *watch = newest_watch(how / 2 % 2);

    if (how % 2) {
        client.refuses_next = true;
    } else if (watch) {
        client.error = ECONNREFUSED;
        watch->ready(watch->user, EPOLLERR);
    }
}

/* No other descriptor ever gets ready. */
bool watch_init(struct watch *watch, int fd, uint32_t events,
                void (*ready)(void *user, uint32_t events), void *user)
{
    (void)events;
    *watch = (struct watch){ .ready = ready, .user = user };
    if (fd >= 0 && fd < DESCRIPTORS_MAX && client.sockets[fd].number)
        client.sockets[fd].watch = watch;
    return true;
}

void watch_set(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

void watch_fini(struct watch *watch)
{
    for (size_t fd = 0; fd < DESCRIPTORS_MAX; fd++)
        if (client.sockets[fd].watch == watch)
            client.sockets[fd] = (struct client_socket){ 0 };
}
