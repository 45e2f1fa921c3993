#include "doc_lwip.h"

#include <lwip/api.h>
#include <lwip/dns.h>
#include <lwip/sys.h>
#include <string.h>

#if !LWIP_DNS || !LWIP_SO_RCVTIMEO
#error "libdoc needs LWIP_DNS and LWIP_SO_RCVTIMEO"
#endif
#ifndef LWIP_HOOK_NETCONN_EXTERNAL_RESOLVE
#error "Without LWIP_HOOK_NETCONN_EXTERNAL_RESOLVE, lwIP would ask in plain DNS: see doc_lwip.h"
#endif

enum { BLOCK_MAX = 256 };

static struct {
    bool has_lock;
    sys_mutex_t lock;
    struct doc_client client;
    ip_addr_t gateway;
    u16_t port;
    uint8_t buffer[512], datagram[BLOCK_MAX + 64];
} resolver;

enum doc_status doc_lwip_init(const struct doc_config *config, const ip_addr_t *gateway, u16_t port)
{
    struct doc_config limited = *config;

    if (limited.block_size > BLOCK_MAX)
        limited.block_size = BLOCK_MAX;
    if (!resolver.has_lock && sys_mutex_new(&resolver.lock) != ERR_OK)
        return DOC_NO_SPACE;
    sys_mutex_lock(&resolver.lock);
    resolver.has_lock = true;
    resolver.gateway = *gateway;
    resolver.port = port;
    enum doc_status status = doc_client_init(&resolver.client, &limited);

    sys_mutex_unlock(&resolver.lock);
    return status;
}

static uint64_t read_clock(void *connection)
{
    (void)connection;
    return sys_now();
}

/* A copy, since a driver may still hold the packet when libdoc reuses its buffer. */
static void send_datagram(void *connection, const uint8_t *datagram, size_t len)
{
    struct netbuf packet = { 0 };
    void *bytes = netbuf_alloc(&packet, (u16_t)len);

    if (bytes) {
        memcpy(bytes, datagram, len);
        netconn_send(connection, &packet);
    }
    netbuf_free(&packet);
}

static size_t receive_datagram(void *user, uint32_t wait_ms, uint8_t **datagram)
{
    struct netconn *connection = user;
    struct netbuf *packet;

    netconn_set_recvtimeout(connection, LWIP_MAX(wait_ms, 1)); /* 0 would be for ever */
    if (netconn_recv(connection, &packet) != ERR_OK)
        return 0;
    size_t len = netbuf_len(packet);

    if (netbuf_copy(packet, resolver.datagram, sizeof resolver.datagram) != len)
        len = 0;
    netbuf_delete(packet);
    *datagram = resolver.datagram;
    return len;
}

static bool allows(u8_t type, bool ipv6)
{
#if LWIP_IPV4 && LWIP_IPV6
    return type != (ipv6 ? NETCONN_DNS_IPV4 : NETCONN_DNS_IPV6);
#else
    (void)type;
    return ipv6 == LWIP_IPV6;
#endif
}

static bool prefers_ipv6(u8_t type)
{
#if LWIP_IPV4 && LWIP_IPV6
    return type == NETCONN_DNS_IPV6 || type == NETCONN_DNS_IPV6_IPV4;
#else
    return allows(type, true);
#endif
}

static void convert(ip_addr_t *to, const struct doc_address *from)
{
    ip_addr_set_any(from->len == 16, to);
#if LWIP_IPV6
    if (from->len == 16)
        memcpy(ip_2_ip6(to)->addr, from->bytes, 16);
#endif
#if LWIP_IPV4
    if (from->len == 4)
        memcpy(&ip_2_ip4(to)->addr, from->bytes, 4);
#endif
}

/* lwIP takes one address, so the other family costs bytes only if the preferred one has none. */
static enum doc_status ask(struct netconn *connection, const char *name, u8_t type,
                           ip_addr_t *address)
{
    const struct doc_link link = { read_clock, send_datagram, receive_datagram, connection };
    enum doc_status status = DOC_NO_DATA;
    bool ipv6 = prefers_ipv6(type);

    for (int tries = 0; tries < 2 && allows(type, ipv6); tries++, ipv6 = !ipv6) {
        struct doc_address found;
        size_t count = 1;

        status = doc_resolve_host(&resolver.client, &link, name, ipv6 ? DOC_IPV6 : DOC_IPV4,
                                  resolver.buffer, sizeof resolver.buffer, &found, &count);
        if (status == DOC_OK)
            convert(address, &found);
        if (status != DOC_NO_DATA && status != DOC_SERVER_FAILED)
            break;
    }
    return status;
}

static err_t resolve(const char *name, u8_t type, ip_addr_t *address)
{
#if LWIP_IPV6
    struct netconn *connection =
        netconn_new(IP_IS_V6_VAL(resolver.gateway) ? NETCONN_UDP_IPV6 : NETCONN_UDP);
#else
    struct netconn *connection = netconn_new(NETCONN_UDP);
#endif

    if (!connection)
        return ERR_MEM;
    err_t err = netconn_connect(connection, &resolver.gateway, resolver.port);

    if (err == ERR_OK) {
        enum doc_status status = ask(connection, name, type, address);

        if (status != DOC_OK)
            err = status == DOC_TIMEOUT ? ERR_TIMEOUT : ERR_VAL;
    }
    netconn_delete(connection);
    return err;
}

/* Whether lwIP answers the name without a DNS server. */
static bool is_local(const char *name, ip_addr_t *address, u8_t type)
{
#if DNS_LOCAL_HOSTLIST
    if (dns_local_lookup(name, address, type) == ERR_OK)
        return true;
#endif
    const char *local = LWIP_DNS_SUPPORT_MDNS_QUERIES ? strstr(name, ".local") : NULL;

    return (local && strcmp(local, ".local") == 0) ||
           (LWIP_HAVE_LOOPIF && strcmp(name, "localhost") == 0) ||
           (ipaddr_aton(name, address) && allows(type, IP_IS_V6(address)));
}

int lwip_hook_netconn_external_resolve(const char *name, ip_addr_t *address, u8_t type, err_t *err)
{
    if (is_local(name, address, type))
        return 0;
    *err = ERR_VAL;
    if (resolver.has_lock && !ipaddr_aton(name, address)) {
        sys_mutex_lock(&resolver.lock);
        *err = resolve(name, type, address);
        sys_mutex_unlock(&resolver.lock);
    }
    return 1; /* also after a failure, so that the name never goes to plain DNS */
}
