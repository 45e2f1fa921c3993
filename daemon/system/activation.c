#include "daemon/system/activation.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"

enum { DISCARD_BURST = 64, PAUSE_MS = 1000 };

struct passed {
    int fd, type;
    union {
        struct address address;
        struct sockaddr_un un;
        char room[sizeof(struct sockaddr_un) + 1]; /* so that the path ends in a NUL */
    };
    int copies[2]; /* during a reload, an old listener and a new one */
    bool is_refusing;
    struct watch watch;
    struct timer pause;
};

static struct passed *sockets;
static size_t socket_count;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Listeners just close their copies, and the numbers may have been used again since. */
static bool copy_is_open(const struct passed *socket, size_t index)
{
    struct stat original, copy;

    return socket->copies[index] >= 0 && fstat(socket->copies[index], &copy) == 0 &&
           fstat(socket->fd, &original) == 0 && is_same_file(&original, &copy);
}

static void stop_refusing(struct passed *socket)
{
    struct address peer;
    socklen_t len = sizeof peer;

    watch_fini(&socket->watch);
    socket->watch = (struct watch){ 0 };
    timer_stop(&socket->pause);
    socket->is_refusing = false;
    if (socket->type == SOCK_DGRAM && getpeername(socket->fd, &peer.sa, &len) == 0)
        (void)connect(socket->fd, &(struct sockaddr){ .sa_family = AF_UNSPEC },
                      sizeof(struct sockaddr));
}

static void on_pause_over(void *user)
{
    struct passed *socket = user;

    watch_set(&socket->watch, EPOLLIN);
}

static bool discard_one(const struct passed *socket)
{
    if (socket->type == SOCK_DGRAM)
        return recv(socket->fd, NULL, 0, MSG_DONTWAIT) >= 0;
    int fd = accept4(socket->fd, NULL, NULL, SOCK_CLOEXEC);

    return fd >= 0 && close(fd) == 0;
}

static void on_unwanted_client(void *user, uint32_t events)
{
    struct passed *socket = user;

    (void)events;
    for (int i = 0; i < DISCARD_BURST; i++) {
        if (discard_one(socket))
            continue;
        if (errno != EAGAIN) { /* out of descriptors, say: do not spin */
            watch_set(&socket->watch, 0);
            timer_after(&socket->pause, PAUSE_MS);
        }
        return;
    }
}

static void start_refusing(struct passed *socket)
{
    char text[ADDRESS_TEXT_MAX];
    bool is_unix = socket->un.sun_family == AF_UNIX;

    socket->is_refusing = true;
    log_line(LOG_WARNING, "no listener is configured for the passed %s socket %s; refusing clients",
             socket->type == SOCK_DGRAM ? "datagram" : "stream",
             is_unix ? socket->un.sun_path : address_format(&socket->address, text));
    /* Connected to itself, it hears nobody else, and the kernel tells them the port is closed. */
    if (socket->type == SOCK_DGRAM && !is_unix)
        (void)connect(socket->fd, &socket->address.sa, address_len(&socket->address));
    if (!watch_init(&socket->watch, socket->fd, EPOLLIN, on_unwanted_client, socket))
        log_line(LOG_WARNING, "cannot watch that socket, so its clients will wait");
}

void activation_refuse_unused(void)
{
    for (size_t i = 0; i < socket_count; i++)
        if (!sockets[i].is_refusing && !copy_is_open(&sockets[i], 0) &&
            !copy_is_open(&sockets[i], 1))
            start_refusing(&sockets[i]);
}

static bool is_usable(int fd)
{
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) > 0)
        return sd_is_socket_inet(fd, AF_UNSPEC, 0, -1, 0) > 0 ||
               sd_is_socket(fd, AF_UNIX, 0, -1) > 0;
    return sd_is_socket_inet(fd, AF_UNSPEC, SOCK_DGRAM, -1, 0) > 0;
}

static bool adopt(struct passed *socket, int fd)
{
    socklen_t len = sizeof socket->un;

    socket->fd = fd;
    socket->type = sd_is_socket(fd, AF_UNSPEC, SOCK_DGRAM, -1) > 0 ? SOCK_DGRAM : SOCK_STREAM;
    socket->copies[0] = socket->copies[1] = -1;
    if (!timer_init(&socket->pause, on_pause_over, socket))
        return false;
    socket_count++;
    stop_refusing(socket); /* in case an earlier docd was killed while it did */
    return getsockname(fd, &socket->address.sa, &len) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0;
}

bool activation_init(struct error *error)
{
    int count = sd_listen_fds(true);

    if (count < 0)
        return fail(error, "cannot take the passed sockets: %s", strerror(-count));
    if (count > 0 && !(sockets = calloc((size_t)count, sizeof *sockets)))
        return fail(error, "out of memory");
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        if (!is_usable(fd)) {
            log_line(LOG_WARNING, "passed descriptor %d is no listening socket; closing it", fd);
            close(fd);
        } else if (!adopt(&sockets[socket_count], fd)) {
            return fail(error, "cannot take the passed sockets: %s", strerror(errno));
        }
    }
    return true;
}

void activation_fini(void)
{
    for (size_t i = 0; i < socket_count; i++) {
        stop_refusing(&sockets[i]);
        timer_fini(&sockets[i].pause);
        close(sockets[i].fd);
    }
    free(sockets);
    sockets = NULL;
    socket_count = 0;
}

static int lend(struct passed *socket)
{
    size_t slot = copy_is_open(socket, 0) ? 1 : 0;

    stop_refusing(socket);
    return socket->copies[slot] = fcntl(socket->fd, F_DUPFD_CLOEXEC, 0);
}

bool activation_take(const struct address *address, int type, int *fd)
{
    for (size_t i = 0; i < socket_count; i++) {
        if (sockets[i].un.sun_family != AF_UNIX && sockets[i].type == type &&
            address_equal(&sockets[i].address, address)) {
            *fd = lend(&sockets[i]);
            return true;
        }
    }
    return false;
}

/* By the file and not by its name: /var/run/docd is /run/docd. */
bool activation_take_unix(const char *path, int *fd)
{
    struct stat wanted, bound;

    for (size_t i = 0; i < socket_count && stat(path, &wanted) == 0; i++) {
        if (sockets[i].un.sun_family == AF_UNIX && stat(sockets[i].un.sun_path, &bound) == 0 &&
            is_same_file(&wanted, &bound)) {
            *fd = lend(&sockets[i]);
            return true;
        }
    }
    return false;
}
