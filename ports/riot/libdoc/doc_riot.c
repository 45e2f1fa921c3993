#include "doc_riot.h"

#include <errno.h>
#include <mutex.h>
#include <net/af.h>
#include <string.h>
#include <ztimer.h>

enum { BLOCK_MAX = 256, WAIT_MAX_MS = 60000 };

static struct {
    mutex_t lock;
    struct doc_client client;
    sock_udp_ep_t gateway;
    uint8_t buffer[512], datagram[BLOCK_MAX + 64];
} resolver;

enum doc_status doc_riot_init(const struct doc_config *config, const sock_udp_ep_t *gateway)
{
    struct doc_config limited = *config;

    if (limited.block_size > BLOCK_MAX)
        limited.block_size = BLOCK_MAX;
    mutex_lock(&resolver.lock);
    /* The clock must run between lookups too, or cached answers would not expire. */
    if (resolver.gateway.port == 0)
        ztimer_acquire(ZTIMER_MSEC);
    resolver.gateway = *gateway;
    enum doc_status status = doc_client_init(&resolver.client, &limited);

    mutex_unlock(&resolver.lock);
    return status;
}

static uint64_t read_clock(void *sock)
{
    (void)sock;
    return ztimer_now(ZTIMER_MSEC);
}

static void send_datagram(void *sock, const uint8_t *datagram, size_t len)
{
    sock_udp_send(sock, datagram, len, NULL);
}

static size_t receive_datagram(void *sock, uint32_t wait_ms, uint8_t **datagram)
{
    uint32_t wait_us = 1000 * (wait_ms < WAIT_MAX_MS ? wait_ms : WAIT_MAX_MS);
    ssize_t len = sock_udp_recv(sock, resolver.datagram, sizeof resolver.datagram, wait_us, NULL);

    *datagram = resolver.datagram;
    return len > 0 ? (size_t)len : 0;
}

static int errno_of(enum doc_status status)
{
    switch (status) {
    case DOC_NO_NAME:
    case DOC_NO_DATA:
        return ENOENT;
    case DOC_TIMEOUT:
        return ETIMEDOUT;
    case DOC_NO_SPACE:
        return ENOBUFS;
    case DOC_INVALID:
        return EINVAL;
    case DOC_UNPROTECTED:
    case DOC_KEY_REFUSED:
    case DOC_SEQUENCE_REFUSED:
        return EACCES;
    default:
        return EBADMSG;
    }
}

static int resolve(const char *name, void *address, unsigned families)
{
    sock_udp_t sock;
    const struct doc_link link = { read_clock, send_datagram, receive_datagram, &sock };
    struct doc_address found;
    size_t count = 1;

    if (resolver.gateway.port == 0)
        return -ECONNREFUSED;
    int error = sock_udp_create(&sock, NULL, &resolver.gateway, 0);

    if (error < 0)
        return error;
    enum doc_status status =
        doc_resolve_host(&resolver.client, &link, name, families, resolver.buffer,
                         sizeof resolver.buffer, &found, &count);

    sock_udp_close(&sock);
    if (status != DOC_OK)
        return -errno_of(status);
    memcpy(address, found.bytes, found.len);
    return found.len;
}

/* The linker sends every call of sock_dns_query here. As there, IPv6 is preferred. */
int __wrap_sock_dns_query(const char *name, void *address, int family);

int __wrap_sock_dns_query(const char *name, void *address, int family)
{
    if (family != AF_INET && family != AF_INET6 && family != AF_UNSPEC)
        return -EAFNOSUPPORT;
    mutex_lock(&resolver.lock);
    int result = resolve(name, address,
                         (family != AF_INET6 ? DOC_IPV4 : 0) | (family != AF_INET ? DOC_IPV6 : 0));

    mutex_unlock(&resolver.lock);
    return result;
}
