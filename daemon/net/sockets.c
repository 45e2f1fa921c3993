#include "daemon/net/sockets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/system/activation.h"
#include "daemon/system/files.h"

static int close_keeping_errno(int fd)
{
    int saved = errno;

    close(fd);
    errno = saved;
    return -1;
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static int bind_ip(const struct address *address, int type)
{
    int fd = socket(address->sa.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    (void)set_option(fd, IPPROTO_IP, IP_FREEBIND, 1); /* it holds for IPv6 too */
    bool ok = address->sa.sa_family != AF_INET6 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    /* Not for UDP, where it would let two servers share a port without noticing. */
    if (type == SOCK_STREAM)
        ok = ok && set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    ok = ok && bind(fd, &address->sa, address_len(address)) == 0 &&
         (type != SOCK_STREAM || listen(fd, SOMAXCONN) == 0);
    return ok ? fd : close_keeping_errno(fd);
}

int socket_listen(const struct address *address, int type, struct error *error)
{
    char text[ADDRESS_TEXT_MAX];
    int fd;

    if (!activation_take(address, type, &fd))
        fd = bind_ip(address, type);
    if (fd < 0) {
        const char *reason = strerror(errno);

        fail(error, "cannot listen on %s (%s): %s", address_format(address, text),
             type == SOCK_DGRAM ? "UDP" : "TCP", reason);
    }
    return fd;
}

static int unix_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Removes a socket that a server left behind, and nothing else. */
static void remove_if_stale(const struct sockaddr_un *address)
{
    struct stat status;

    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int fd = unix_socket();
    if (fd < 0)
        return;
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 &&
        errno == ECONNREFUSED)
        (void)unlink(address->sun_path);
    close(fd);
}

static bool make_parent(const char *path)
{
    char *folder = path_folder(path);
    bool ok = folder && folder_make(folder);

    free(folder);
    return ok;
}

static int bind_unix(const char *path)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(address.sun_path, path, strlen(path) + 1);
    remove_if_stale(&address);
    int fd = make_parent(path) ? unix_socket() : -1;
    if (fd < 0)
        return -1;

    /* The file takes the socket's mode. A chmod by path afterwards could be led astray. */
    mode_t mask = umask(0);
    bool ok =
        fchmod(fd, 0666) == 0 && bind(fd, (const struct sockaddr *)&address, sizeof address) == 0;
    umask(mask);
    return ok && listen(fd, SOMAXCONN) == 0 ? fd : close_keeping_errno(fd);
}

int socket_listen_unix(const char *path, struct error *error)
{
    int fd;

    /* Nobody can reach a passed socket whose file has been deleted. */
    if (access(path, F_OK) != 0 || !activation_take_unix(path, &fd))
        fd = bind_unix(path);
    if (fd < 0)
        fail(error, "cannot listen on %s: %s", path,
             errno == EADDRINUSE ? "another server, or another file, is already there"
                                 : strerror(errno));
    return fd;
}
