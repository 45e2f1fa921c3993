#include <errno.h>
#include <fcntl.h>

#include "daemon/base/loop.h"
#include "tests/fuzz/fake.h"

int __wrap_socket(int family, int type, int protocol);
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t len);
int __wrap_getsockname(int fd, struct address *address, const socklen_t *len);
ssize_t __wrap_send(int fd, const void *bytes, size_t len, int flags);
ssize_t __wrap_recv(int fd, void *out, size_t cap, int flags);

void (*on_client_sent)(size_t peer, struct piece datagram);

static struct client_socket {
    int fd;
    size_t peer;
    struct watch *watch; /* NULL unless the socket is open */
    struct piece arrived;
    int error;
    bool refuses_next;
} client = { .fd = -1 };

void client_socket_reset(void)
{
    CHECK(!client.watch);
    client = (struct client_socket){ .fd = -1, .peer = 1 };
}

/* The descriptor is real only so that it can be closed. */
int __wrap_socket(int family, int type, int protocol)
{
    (void)family;
    (void)type;
    (void)protocol;
    CHECK(!client.watch);
    client.fd = client.refuses_next ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);
    client.peer = !client.peer;
    client.refuses_next = false;
    errno = EMFILE;
    return client.fd;
}

int __wrap_connect(int fd, const struct sockaddr *address, socklen_t len)
{
    (void)address;
    (void)len;
    CHECK(fd == client.fd);
    return 0;
}

int __wrap_getsockname(int fd, struct address *address, const socklen_t *len)
{
    CHECK(fd == client.fd && *len == sizeof *address);
    *address = address_from_bytes((const uint8_t[]){ 192, 0, 2, (uint8_t)client.peer }, 4, 1);
    return 0;
}

ssize_t __wrap_send(int fd, const void *bytes, size_t len, int flags)
{
    (void)flags;
    CHECK(fd == client.fd);
    on_client_sent(client.peer, piece_of(bytes, len));
    return (ssize_t)len;
}

ssize_t __wrap_recv(int fd, void *out, size_t cap, int flags)
{
    struct piece arrived = client.arrived;

    CHECK(fd == client.fd && (flags == MSG_TRUNC || arrived.len <= cap));
    errno = client.error ? client.error : EAGAIN;
    client.error = 0;
    client.arrived.bytes = NULL;
    if (!arrived.bytes)
        return -1;
    doc_copy(out, arrived.bytes, arrived.len < cap ? arrived.len : cap);
    return (ssize_t)arrived.len;
}

void client_socket_deliver(size_t peer, struct piece datagram)
{
    if (!client.watch || peer != client.peer)
        return;
    client.arrived = datagram;
    client.watch->ready(client.watch->user, EPOLLIN);
}

void client_socket_upset(uint8_t how)
{
    if (how % 2) {
        client.refuses_next = true;
    } else if (client.watch) {
        client.error = ECONNREFUSED;
        client.watch->ready(client.watch->user, EPOLLERR);
    }
}

/* No other descriptor ever gets ready. */
bool watch_init(struct watch *watch, int fd, uint32_t events,
                void (*ready)(void *user, uint32_t events), void *user)
{
    (void)events;
    *watch = (struct watch){ .ready = ready, .user = user };
    if (fd == client.fd)
        client.watch = watch;
    return true;
}

void watch_set(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

void watch_fini(struct watch *watch)
{
    if (watch != client.watch)
        return;
    client.watch = NULL;
    client.fd = -1;
}
