/*
 * c-ares can cancel only a whole channel, and sends all of a channel's queries from one port. So
 * each call gets a channel of its own, and only under load do several share one, for a while.
 */
#include "daemon/upstream/dns_client.h"

/* The successors of the calls used here are missing from c-ares 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "daemon/base/loop.h"
#include "src/dns/builder.h"

enum {
    UNSHARED_CHANNELS_MAX = 16,
    CHANNELS_MAX = 128, /* past this, the newest channel takes every further call */
    CALLS_PER_CHANNEL = 64,
    FIRST_TIMEOUT_MS = 1000, /* c-ares doubles it */
    TRIES = 4,
    EDNS_UDP_SIZE = 1232,
    DNS_PORT = 53,
    QUERY_MAX = 512,
    SOCKETS_MAX = 4, /* one for UDP and one for TCP, and their replacements */
};

struct dns_call {
    LIST_ENTRY(dns_call) link;
    struct dns_channel *channel;
    struct dns_query query; /* with no on_result once cancelled */
    uint8_t message[QUERY_MAX];
    bool done, retransmitted;
    int status;
    uint8_t *response;
    size_t response_len;
};

struct channel_socket {
    struct dns_channel *channel; /* NULL for a free slot */
    int fd;
    bool is_tcp;
    struct watch watch;
};

struct dns_channel {
    LIST_ENTRY(dns_channel) link;
    struct dns_client *client;
    ares_channel ares;
    struct address server, nominal_server;
    struct channel_socket sockets[SOCKETS_MAX];
    struct timer timer;
    LIST_HEAD(, dns_call) waiting, done;
    unsigned calls_taken, calls_wanted, first_tries_due;
    int socket_errno;
    bool delivering;
};

static struct channel_socket *find_socket(struct dns_channel *channel, int fd)
{
    for (size_t i = 0; i < SOCKETS_MAX; i++)
        if (channel->sockets[i].channel && channel->sockets[i].fd == fd)
            return &channel->sockets[i];
    return NULL;
}

/* On a shared channel there is no telling whose datagram it is. */
static void trace(const struct dns_channel *channel, bool sent, bool is_tcp, size_t len)
{
    const struct dns_call *call = LIST_FIRST(&channel->waiting);
    struct trace datagram = { .sent = sent, .dns = len };

    datagram.summary = is_tcp ? "DNS over TCP" : sent ? "DNS query" : "DNS response";
    if (channel->calls_taken == 1 && call && call->query.on_trace)
        call->query.on_trace(call->query.user, &datagram);
}

static void count_datagram(struct dns_channel *channel, int fd, bool sent, ssize_t len)
{
    struct traffic *traffic = channel->client->traffic;
    const struct channel_socket *socket = find_socket(channel, fd);

    if (len < 0 && errno != EAGAIN)
        channel->socket_errno = errno;
    if (len <= 0 || !socket)
        return;
    *(sent ? &traffic->datagrams_sent : &traffic->datagrams_received) += 1;
    *(sent ? &traffic->bytes_sent : &traffic->bytes_received) += (size_t)len;
    if (sent && !socket->is_tcp && channel->first_tries_due == 0)
        traffic->retransmissions++;
    else if (sent && !socket->is_tcp)
        channel->first_tries_due--;
    trace(channel, sent, socket->is_tcp, (size_t)len);
}

static void on_socket_ready(void *user, uint32_t events);

/*
 * c-ares is told of a nominal server, and these functions connect to the real one: no two of its
 * versions take a link-local address with its interface in the same way.
 */
static ares_socket_t open_socket(int family, int type, int protocol, void *user)
{
    struct dns_channel *channel = user;
    struct channel_socket *slot = channel->sockets;

    (void)family;
    while (slot->channel)
        if (++slot == channel->sockets + SOCKETS_MAX)
            return ARES_SOCKET_BAD;

    int fd = socket(channel->server.sa.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

    if (fd >= 0 && watch_init(&slot->watch, fd, EPOLLIN, on_socket_ready, slot)) {
        slot->channel = channel;
        slot->fd = fd;
        slot->is_tcp = type == SOCK_STREAM;
        return fd;
    }
    channel->socket_errno = errno;
    if (fd >= 0)
        close(fd);
    return ARES_SOCKET_BAD;
}

static int close_socket(ares_socket_t fd, void *user)
{
    struct channel_socket *socket = find_socket(user, fd);

    if (socket) {
        watch_fini(&socket->watch);
        *socket = (struct channel_socket){ 0 };
    }
    return close(fd);
}

static int connect_socket(ares_socket_t fd, const struct sockaddr *nominal, ares_socklen_t len,
                          void *user)
{
    struct dns_channel *channel = user;

    (void)nominal;
    (void)len;
    if (connect(fd, &channel->server.sa, address_len(&channel->server)) == 0)
        return 0;
    if (errno != EINPROGRESS)
        channel->socket_errno = errno;
    return -1;
}

/* The socket is connected, so the kernel has checked the sender. */
static ares_ssize_t receive_bytes(ares_socket_t fd, void *buf, size_t cap, int flags,
                                  struct sockaddr *from, ares_socklen_t *from_len, void *user)
{
    struct dns_channel *channel = user;
    ssize_t len = recv(fd, buf, cap, flags);

    if (from) {
        *from_len = address_len(&channel->nominal_server);
        memcpy(from, &channel->nominal_server, *from_len);
    }
    count_datagram(channel, fd, false, len);
    return len;
}

static ares_ssize_t send_bytes(ares_socket_t fd, const struct iovec *parts, int count, void *user)
{
    struct msghdr header = { .msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count };
    ssize_t len = sendmsg(fd, &header, MSG_NOSIGNAL);

    count_datagram(user, fd, true, len);
    return len;
}

static void on_socket_state(void *user, ares_socket_t fd, int readable, int writable)
{
    struct channel_socket *socket = find_socket(user, fd);

    if (socket)
        watch_set(&socket->watch, (readable ? EPOLLIN : 0U) | (writable ? EPOLLOUT : 0U));
}

static void call_free(struct dns_call *call)
{
    free(call->response);
    free(call);
}

/* c-ares may call this from within any of its functions, so the result waits for the loop. */
static void on_ares_result(void *user, int status, int timeouts, unsigned char *response, int len)
{
    struct dns_call *call = user;

    LIST_REMOVE(call, link);
    if (!call->query.on_result) {
        call_free(call);
        return;
    }
    LIST_INSERT_HEAD(&call->channel->done, call, link);
    call->done = true;
    call->status = status;
    call->retransmitted = timeouts > 0;
    if (!response || len <= 0)
        return;
    call->response = malloc((size_t)len);
    call->response_len = (size_t)len;
    if (call->response)
        memcpy(call->response, response, call->response_len);
    else
        call->status = ARES_ENOMEM;
}

static void channel_free(struct dns_channel *channel)
{
    if (channel->ares)
        ares_destroy(channel->ares);
    timer_fini(&channel->timer);
    LIST_REMOVE(channel, link);
    channel->client->channel_count--;
    free(channel);
}

static void channel_schedule(struct dns_channel *channel)
{
    struct timeval wait;

    if (channel->delivering)
        return;
    if (channel->calls_wanted == 0)
        channel_free(channel);
    else if (LIST_EMPTY(&channel->done) && ares_timeout(channel->ares, NULL, &wait))
        timer_after(&channel->timer,
                    (uint64_t)wait.tv_sec * 1000 + (uint64_t)wait.tv_usec / 1000 + 1);
    else
        timer_after(&channel->timer, 0);
}

static const char *call_failure(const struct dns_call *call)
{
    if (call->status == ARES_ETIMEOUT)
        return "no reply";
    if (!call->response && call->channel->socket_errno)
        return strerror(call->channel->socket_errno);
    if (!call->response)
        return ares_strerror(call->status);
    if (doc_dns_validate(call->response, call->response_len) != DOC_OK ||
        !doc_dns_answers(call->response, call->response_len, call->message, call->query.len))
        return "the reply is malformed";
    return NULL;
}

static void deliver(struct dns_call *call)
{
    struct dns_result result = {
        .failure = call_failure(call),
        .timed_out = call->status == ARES_ETIMEOUT,
        .retransmitted = call->retransmitted,
    };

    if (!result.failure) {
        result.message = call->response;
        result.len = call->response_len;
    }
    LIST_REMOVE(call, link);
    call->channel->calls_wanted--;
    call->query.on_result(call->query.user, &result);
    call_free(call);
}

static void channel_process(struct dns_channel *channel, int read_fd, int write_fd)
{
    ares_process_fd(channel->ares, read_fd, write_fd);
    channel->delivering = true;
    while (!LIST_EMPTY(&channel->done))
        deliver(LIST_FIRST(&channel->done));
    channel->delivering = false;
    channel_schedule(channel);
}

static void on_socket_ready(void *user, uint32_t events)
{
    const struct channel_socket *socket = user;

    channel_process(socket->channel, (events & ~(uint32_t)EPOLLOUT) ? socket->fd : ARES_SOCKET_BAD,
                    (events & EPOLLOUT) ? socket->fd : ARES_SOCKET_BAD);
}

static void on_timer(void *user)
{
    channel_process(user, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

/* Everything is set, so that nothing comes from resolv.conf, which may point at this daemon. */
static int init_ares(struct dns_channel *channel)
{
    static const struct ares_socket_functions socket_functions = {
        open_socket, close_socket, connect_socket, receive_bytes, send_bytes,
    };
    struct ares_options options = {
        .flags = ARES_FLAG_EDNS | ARES_FLAG_NOCHECKRESP | ARES_FLAG_NOALIASES,
        .timeout = FIRST_TIMEOUT_MS,
        .tries = TRIES,
        .ndots = 1,
        .servers = &channel->nominal_server.in.sin_addr,
        .nservers = 1,
        .lookups = "b",
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = channel,
        .ednspsz = EDNS_UDP_SIZE,
        .resolvconf_path = "/dev/null",
    };
    int mask = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS |
               ARES_OPT_SERVERS | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SORTLIST |
               ARES_OPT_SOCK_STATE_CB | ARES_OPT_EDNSPSZ | ARES_OPT_RESOLVCONF | ARES_OPT_NOROTATE;

#ifdef ARES_OPT_QUERY_CACHE
    mask |= ARES_OPT_QUERY_CACHE; /* with a longest TTL of 0, which turns it off */
#endif
    int status = ares_init_options(&channel->ares, &options, mask);

    if (status == ARES_SUCCESS)
        ares_set_socket_functions(channel->ares, &socket_functions, channel);
    return status;
}

static struct dns_channel *channel_new(struct dns_client *client, const struct address *server,
                                       struct error *error)
{
    static const uint8_t nominal[] = { 192, 0, 2, 1 };
    struct dns_channel *channel = calloc(1, sizeof *channel);

    if (!channel) {
        fail(error, "out of memory");
        return NULL;
    }
    channel->client = client;
    channel->server = *server;
    channel->nominal_server = address_from_bytes(nominal, sizeof nominal, DNS_PORT);
    LIST_INSERT_HEAD(&client->channels, channel, link);
    client->channel_count++;

    int status = timer_init(&channel->timer, on_timer, channel) ? init_ares(channel) : ARES_ENOMEM;

    if (status == ARES_SUCCESS)
        return channel;
    fail(error, "c-ares: %s", ares_strerror(status));
    channel_free(channel);
    return NULL;
}

static struct dns_channel *channel_for(struct dns_client *client, const struct address *server,
                                       struct error *error)
{
    struct dns_channel *newest = LIST_FIRST(&client->channels);

    if (client->channel_count >= UNSHARED_CHANNELS_MAX && address_equal(&newest->server, server) &&
        (newest->calls_taken < CALLS_PER_CHANNEL || client->channel_count >= CHANNELS_MAX))
        return newest;
    return channel_new(client, server, error);
}

/* c-ares 1.18 sends the ID that it is given, and takes the OPT record to come last. */
static bool write_message(struct dns_call *call, const struct dns_query *query)
{
    struct doc_dns_question question;
    struct doc_dns_record opt;
    struct doc_dns_builder builder;

    if (!doc_dns_get_question(query->message, query->len, &question))
        return false;

    bool has_opt = doc_dns_find_opt(query->message, query->len, &opt);

    doc_dns_build_begin(&builder, call->message, sizeof call->message, (uint16_t)random_u32(),
                        doc_load_u16(query->message + 2));
    doc_dns_build_question(&builder, &question);
    doc_dns_build_opt(&builder, EDNS_UDP_SIZE, has_opt ? opt.ttl & DOC_DNS_EDNS_DO : 0);
    call->query = *query;
    call->query.message = call->message;
    call->query.len = builder.writer.len;
    return true;
}

struct dns_call *dns_call_start(struct dns_client *client, const struct dns_query *query,
                                struct error *error)
{
    struct dns_call *call = calloc(1, sizeof *call);

    if (call && write_message(call, query))
        call->channel = channel_for(client, query->server, error);
    else
        fail(error, call ? "the query is malformed" : "out of memory");
    if (!call || !call->channel) {
        free(call);
        return NULL;
    }
    struct dns_channel *channel = call->channel;

    LIST_INSERT_HEAD(&channel->waiting, call, link);
    channel->calls_taken++;
    channel->calls_wanted++;
    channel->first_tries_due++;
    ares_send(channel->ares, call->message, (int)call->query.len, on_ares_result, call);
    channel_schedule(channel);
    return call;
}

void dns_call_cancel(struct dns_call *call)
{
    if (!call)
        return;

    struct dns_channel *channel = call->channel;

    call->query.on_result = NULL;
    call->query.on_trace = NULL;
    if (call->done) {
        LIST_REMOVE(call, link);
        call_free(call);
    }
    channel->calls_wanted--;
    channel_schedule(channel);
}
