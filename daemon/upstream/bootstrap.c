#include "daemon/upstream/bootstrap.h"

#define CARES_NO_DEPRECATED /* the replacements are newer than Debian 12's c-ares */
#include <ares.h>
#include <arpa/inet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "daemon/base/loop.h"
#include "daemon/base/nat64.h"
#include "daemon/net/uplink.h"

enum {
    ADDRESSES_PER_FAMILY_MAX = 4,
    SEARCHES_MAX = 8,
    SEARCH_MS = 30000,
    OTHER_FAMILY_WAIT_MS = 1000, /* once one family has addresses */
    REFRESH_GAP_MIN_MS = 1000,   /* it doubles while the known addresses do not answer */
    REFRESH_GAP_MAX_MS = 600000,
    TTL_MIN_S = 30,
    TTL_MAX_S = 86400,
};

/* One try at one server. c-ares would lose a late answer in a retry, so each has a channel. */
struct search {
    LIST_ENTRY(search) entry;
    struct bootstrap *bootstrap;
    const struct address *server;
    ares_channel ares;
    struct search_socket {
        struct search *search;
        int fd;
        struct watch watch;
    } sockets[2]; /* UDP and TCP */
    struct timer end;
    unsigned open_families;
    int status;
    struct address found[2][ADDRESSES_PER_FAMILY_MAX]; /* IPv6 first */
    size_t found_count[2];
    uint32_t ttl_s;
};

struct bootstrap {
    const struct upstream_config *config;
    const struct uri *hop;
    void (*changed)(void *user, const char *failure);
    void *user;

    struct addresses addresses; /* the config's, or `learned` */
    struct address learned[2 * ADDRESSES_PER_FAMILY_MAX];
    size_t current;
    uint64_t expires_ms, next_refresh_ms, refresh_gap_ms;

    LIST_HEAD(, search) searches;
    size_t search_count, next_server, failures;
};

static void on_found(void *user, int status, int timeouts, struct ares_addrinfo *result)
{
    struct search *search = user;

    (void)timeouts;
    for (const struct ares_addrinfo_node *n = result ? result->nodes : NULL; n; n = n->ai_next) {
        size_t family = n->ai_family == AF_INET, *count = &search->found_count[family];
        struct address address = { 0 };

        if (*count == ADDRESSES_PER_FAMILY_MAX || n->ai_addrlen > sizeof address)
            continue;
        memcpy(&address, n->ai_addr, n->ai_addrlen);
        if (!address_is_unicast(&address))
            continue;
        address.in.sin_port = htons(search->bootstrap->hop->port); /* in its place in both kinds */
        search->found[family][(*count)++] = address;
        search->ttl_s = MIN(search->ttl_s, (uint32_t)MAX(n->ai_ttl, TTL_MIN_S));
    }
    if (result)
        ares_freeaddrinfo(result);
    /* It is told only if no address was taken. */
    search->status = status == ARES_SUCCESS ? ARES_ENODATA : status;
    if (--search->open_families == 0)
        timer_after(&search->end, 0);
    else if (search->found_count[0] + search->found_count[1] > 0)
        timer_after(&search->end, OTHER_FAMILY_WAIT_MS);
}

static void on_socket_ready(void *user, uint32_t events)
{
    const struct search_socket *s = user;

    ares_process_fd(s->search->ares, events != EPOLLOUT ? s->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? s->fd : ARES_SOCKET_BAD);
}

static void on_socket_state(void *user, ares_socket_t fd, int readable, int writable)
{
    struct search *search = user;
    struct search_socket *s = &search->sockets[0], *other = &search->sockets[1];

    if ((other->watch.source && other->fd == fd) || (s->watch.source && s->fd != fd))
        s = other;
    watch_fini(&s->watch);
    s->search = search;
    s->fd = fd;
    if (readable || writable)
        watch_init(&s->watch, fd, (readable ? EPOLLIN : 0U) | (writable ? EPOLLOUT : 0U),
                   on_socket_ready, s);
}

/* Before 1.24 c-ares knows no zones, so a link-local server is reached through its interface. */
static int prepare_socket(ares_socket_t fd, int type, void *user)
{
    const struct search *search = user;
    uint32_t zone =
        search->server->sa.sa_family == AF_INET6 ? search->server->in6.sin6_scope_id : 0;

    (void)type;
    if (!uplink_apply(search->bootstrap->config, fd))
        return -1;
    if (zone)
        (void)setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &zone, sizeof zone);
    return 0;
}

static int set_server(struct search *search)
{
    struct address server = *search->server;
    char text[ADDRESS_TEXT_MAX], full[ADDRESS_TEXT_MAX + IF_NAMESIZE], zone[IF_NAMESIZE] = "";

    if (server.sa.sa_family == AF_INET6) {
        if (ARES_VERSION >= 0x011800 && server.in6.sin6_scope_id)
            if_indextoname(server.in6.sin6_scope_id, zone);
        server.in6.sin6_scope_id = 0;
    }
    text_format(full, sizeof full, "%s%s%s", address_format(&server, text), zone[0] ? "%" : "",
                zone);
    return ares_set_servers_ports_csv(search->ares, full);
}

/* Everything is set, so that nothing comes from resolv.conf, which may point at this daemon. */
static int open_channel(struct search *search)
{
    struct ares_options options = {
        .flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
        .timeout = SEARCH_MS,
        .tries = 1,
        .ndots = 1,
        .lookups = "b",
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = search,
        .resolvconf_path = "/dev/null",
    };
    int status = ares_init_options(&search->ares, &options,
                                   ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                       ARES_OPT_NDOTS | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS |
                                       ARES_OPT_SOCK_STATE_CB | ARES_OPT_RESOLVCONF);

    if (status != ARES_SUCCESS)
        return status;
    ares_set_socket_configure_callback(search->ares, prepare_socket, search);
    return set_server(search);
}

static void search_free(struct search *search)
{
    if (search->ares)
        ares_destroy(search->ares);
    timer_fini(&search->end);
    LIST_REMOVE(search, entry);
    search->bootstrap->search_count--;
    free(search);
}

static void end_searches(struct bootstrap *b)
{
    for (struct search *search = LIST_FIRST(&b->searches), *next; search; search = next) {
        next = LIST_NEXT(search, entry);
        search_free(search);
    }
}

static bool select_address(struct bootstrap *b, const struct address *address)
{
    for (size_t i = 0; i < b->addresses.count; i++) {
        if (address_equal(&b->addresses.items[i], address)) {
            b->current = i;
            return true;
        }
    }
    return false;
}

/* Behind NAT64, a server with IPv4 addresses alone has IPv6 ones all the same. */
static void translate(struct search *search)
{
    const struct network *prefix = &search->bootstrap->config->owner->resolver.dns64_prefix;
    size_t *count = &search->found_count[0];

    if (*count > 0)
        return;
    for (size_t i = 0; i < search->found_count[1]; i++)
        *count += nat64_map(prefix, &search->found[1][i], &search->found[0][*count]);
}

/* The families take turns. The address in use stays in use if it is still among them. */
static void adopt(struct bootstrap *b, const struct search *search)
{
    struct address in_use = b->learned[b->current];

    b->addresses.count = b->current = b->failures = 0;
    for (size_t i = 0; i < COUNT_OF(b->learned); i++)
        if (i / 2 < search->found_count[i % 2])
            b->learned[b->addresses.count++] = search->found[i % 2][i / 2];
    b->expires_ms = now_ms() + (uint64_t)search->ttl_s * 1000;
    end_searches(b);
    if (in_use.sa.sa_family == AF_UNSPEC || !select_address(b, &in_use))
        b->changed(b->user, NULL);
}

static const char *explain(const struct search *search)
{
    if (!search->server)
        return "no link has announced a DNS server";
    if (search->status == ARES_ENOTFOUND || search->status == ARES_ENODATA)
        return "the answer has no address";
    return search->open_families > 0 && search->status == ARES_SUCCESS
               ? "no reply"
               : ares_strerror(search->status);
}

static void search_next_server(struct bootstrap *b);

static void on_search_end(void *user)
{
    struct search *search = user;
    struct bootstrap *b = search->bootstrap;
    char server[ADDRESS_TEXT_MAX] = "Bootstrap=";
    struct error why;

    if (search->found_count[0] + search->found_count[1] > 0) {
        translate(search);
        adopt(b, search);
        return;
    }
    bool was_refused = search->open_families == 0;

    fail(&why, "cannot look up %s at %s: %s", b->hop->host,
         search->server ? address_format(search->server, server) : server, explain(search));
    search_free(search);
    if (was_refused && ++b->failures < b->config->bootstrap.count) {
        search_next_server(b);
        return;
    }
    b->failures = 0;
    if (b->addresses.count == 0)
        b->changed(b->user, why.text);
}

static void search_next_server(struct bootstrap *b)
{
    const struct addresses *servers = &b->config->bootstrap;
    struct search *search = b->search_count < SEARCHES_MAX ? calloc(1, sizeof *search) : NULL;

    if (!search || !timer_init(&search->end, on_search_end, search)) {
        free(search);
        return;
    }
    search->bootstrap = b;
    search->ttl_s = TTL_MAX_S;
    LIST_INSERT_HEAD(&b->searches, search, entry);
    b->search_count++;
    timer_after(&search->end, 0);
    if (servers->count == 0)
        return;
    search->server = &servers->items[b->next_server++ % servers->count];
    search->status = open_channel(search);
    if (search->status != ARES_SUCCESS)
        return;
    timer_after(&search->end, SEARCH_MS);
    search->open_families = 2;
    for (size_t i = 0; i < 2; i++) {
        const struct ares_addrinfo_hints hints = { ARES_AI_NOSORT, i ? AF_INET : AF_INET6, 0, 0 };

        ares_getaddrinfo(search->ares, b->hop->host, NULL, &hints, on_found, search);
    }
}

const struct address *bootstrap_address(struct bootstrap *b)
{
    uint64_t now = now_ms();

    if (b->addresses.count == 0) {
        search_next_server(b);
        return NULL;
    }
    if (b->addresses.items == b->learned && now >= b->expires_ms && now >= b->next_refresh_ms) {
        b->refresh_gap_ms = MIN(MAX(2 * b->refresh_gap_ms, REFRESH_GAP_MIN_MS), REFRESH_GAP_MAX_MS);
        b->next_refresh_ms = now + b->refresh_gap_ms;
        search_next_server(b);
    }
    return &b->addresses.items[b->current];
}

size_t bootstrap_count(const struct bootstrap *b)
{
    return b->addresses.count;
}

void bootstrap_advance(struct bootstrap *b)
{
    if (++b->current < b->addresses.count)
        return;
    b->current = 0;
    b->expires_ms = 0;
}

void bootstrap_prefer(struct bootstrap *b, const struct address *address)
{
    select_address(b, address);
    b->refresh_gap_ms = b->next_refresh_ms = 0;
}

struct bootstrap *bootstrap_new(const struct upstream_config *config,
                                void (*changed)(void *user, const char *failure), void *user)
{
    struct bootstrap *b = malloc(sizeof *b);

    if (!b)
        return NULL;
    *b = (struct bootstrap){ config, upstream_config_next_hop(config), changed, user,
                             .addresses = config->addresses };
    if (config->addresses.count == 0)
        b->addresses.items = b->learned;
    return b;
}

void bootstrap_free(struct bootstrap *b)
{
    if (b)
        end_searches(b);
    free(b);
}
