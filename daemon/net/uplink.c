#include "daemon/net/uplink.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* For 15 s. Further tries are the caller's, which rations them. */
enum { SYN_REPEATS = 3 };

bool uplink_apply(const struct upstream_config *config, int fd)
{
    const char *interface = config->interface;

    if (interface[0] &&
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, (socklen_t)strlen(interface)) != 0)
        return false;
    return config->firewall_mark == 0 || setsockopt(fd, SOL_SOCKET, SO_MARK, &config->firewall_mark,
                                                    sizeof config->firewall_mark) == 0;
}

int uplink_connect(const struct upstream_config *config, const struct address *remote, int type)
{
    int fd = socket(remote->sa.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    if (type == SOCK_STREAM) {
        (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        (void)setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){ SYN_REPEATS }, sizeof(int));
    }
    if (uplink_apply(config, fd) &&
        (connect(fd, &remote->sa, address_len(remote)) == 0 || errno == EINPROGRESS))
        return fd;
    int cause = errno;

    close(fd);
    errno = cause;
    return -1;
}

bool uplink_find_source(const struct upstream_config *config, const struct address *remote,
                        struct address *source)
{
    int fd = uplink_connect(config, remote, SOCK_DGRAM);
    socklen_t len = sizeof *source;

    *source = (struct address){ 0 };
    if (fd < 0)
        return false;
    (void)getsockname(fd, &source->sa, &len);
    source->in.sin_port = 0; /* in its place in both kinds */
    close(fd);
    return true;
}
