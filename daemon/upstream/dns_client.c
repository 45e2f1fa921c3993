/*
 * c-ares can cancel only a whole channel, and sends all of a channel's queries from one port. So
 * each call gets a channel of its own, and only under load do several share one, for a while.
 */
#include "daemon/upstream/dns_client.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/upstream/dns_sockets.h"
#include "src/dns/builder.h"

enum {
    UNSHARED_CHANNELS_MAX = 16,
    CHANNELS_MAX = 128, /* past this, the newest channel takes every further call */
    CALLS_PER_CHANNEL = 64,
    FIRST_TIMEOUT_MS = 1000, /* c-ares doubles it */
    LAST_TIMEOUT_MS = 16000,
    TRIES = 4,
    EDNS_UDP_SIZE = 1232,
    DNS_PORT = 53,
    FIRST_STRICT_VERSION = 0x011600, /* see dns_disguise.h */
};

struct dns_call {
    LIST_ENTRY(dns_call) link;
    struct dns_channel *channel;
    struct dns_query query; /* with no on_result once cancelled */
    uint8_t message[DNS_QUERY_MAX];
    bool done, retransmitted;
    int status;
    uint8_t *response;
    size_t response_len;
};

struct dns_channel {
    LIST_ENTRY(dns_channel) link;
    struct dns_client *client;
    ares_channel ares;
    struct dns_sockets sockets;
    struct timer timer;
    LIST_HEAD(, dns_call) waiting, done;
    unsigned calls_taken, calls_wanted;
    bool delivering;
};

/* On a shared channel there is no telling whose datagram it is. */
static void on_trace(void *user, const struct trace *datagram)
{
    const struct dns_channel *channel = user;
    const struct dns_call *call = LIST_FIRST(&channel->waiting);

    if (channel->calls_taken == 1 && call && call->query.on_trace)
        call->query.on_trace(call->query.user, datagram);
}

static void call_free(struct dns_call *call)
{
    free(call->response);
    free(call);
}

static void keep_response(struct dns_call *call, const uint8_t *response, size_t len)
{
    call->response = malloc(len);
    call->response_len = len;
    if (!call->response) {
        call->status = ARES_ENOMEM;
        return;
    }
    memcpy(call->response, response, len);
    disguise_take_off(&call->channel->sockets.disguise, call->response, len);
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

    /* Newer versions write the response anew, and fail to for an unknown record without data. */
    size_t datagram_len;
    const uint8_t *datagram = dns_sockets_datagram(&datagram_len);

    if (datagram && (response || status == ARES_EFORMERR))
        keep_response(call, datagram, datagram_len);
    else if (response && len > 0)
        keep_response(call, response, (size_t)len);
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
    if (!call->response && call->channel->sockets.last_errno)
        return strerror(call->channel->sockets.last_errno);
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

static void channel_process(void *user, ares_socket_t read_fd, ares_socket_t write_fd)
{
    struct dns_channel *channel = user;

    ares_process_fd(channel->ares, read_fd, write_fd);
    channel->delivering = true;
    while (!LIST_EMPTY(&channel->done))
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it unlinks what it frees
        deliver(LIST_FIRST(&channel->done));
    channel->delivering = false;
    channel_schedule(channel);
}

static void on_timer(void *user)
{
    channel_process(user, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

/* Everything is set, so that nothing comes from resolv.conf, which may point at this daemon. */
static int init_ares(struct dns_channel *channel)
{
    struct ares_options options = {
        .flags = ARES_FLAG_EDNS | ARES_FLAG_NOCHECKRESP | ARES_FLAG_NOALIASES,
        .timeout = FIRST_TIMEOUT_MS,
        .tries = TRIES,
        .ndots = 1,
        .servers = &channel->sockets.nominal_server.in.sin_addr,
        .nservers = 1,
        .lookups = "b",
        .sock_state_cb = dns_sockets_set_state,
        .sock_state_cb_data = &channel->sockets,
        .ednspsz = EDNS_UDP_SIZE,
        .resolvconf_path = "/dev/null",
    };
    int mask = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_NDOTS |
               ARES_OPT_SERVERS | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SORTLIST |
               ARES_OPT_SOCK_STATE_CB | ARES_OPT_EDNSPSZ | ARES_OPT_RESOLVCONF | ARES_OPT_NOROTATE;

#ifdef ARES_OPT_MAXTIMEOUTMS
    options.maxtimeout = LAST_TIMEOUT_MS;
    mask |= ARES_OPT_MAXTIMEOUTMS;
#endif
#ifdef ARES_OPT_QUERY_CACHE
    mask |= ARES_OPT_QUERY_CACHE; /* with a longest TTL of 0, which turns it off */
#endif
    int status = ares_init_options(&channel->ares, &options, mask);

    if (status == ARES_SUCCESS)
        ares_set_socket_functions(channel->ares, &dns_socket_functions, &channel->sockets);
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
    channel->sockets = (struct dns_sockets){
        .server = *server,
        .nominal_server = address_from_bytes(nominal, sizeof nominal, DNS_PORT),
        .traffic = client->traffic,
        .on_ready = channel_process,
        .on_trace = on_trace,
        .user = channel,
    };
    LIST_INSERT_HEAD(&client->channels, channel, link);
    client->channel_count++;

    int status = timer_init(&channel->timer, on_timer, channel) ? init_ares(channel) : ARES_ENOMEM;

    if (status == ARES_SUCCESS)
        return channel;
    fail(error, "c-ares: %s", ares_strerror(status));
    channel_free(channel);
    return NULL;
}

/* A disguise is for one name, so a channel that has one is never shared. */
static struct dns_channel *find_shared_channel(const struct dns_client *client,
                                               const struct address *server)
{
    struct dns_channel *newest = LIST_FIRST(&client->channels);

    if (client->channel_count < UNSHARED_CHANNELS_MAX)
        return NULL;
    while (newest &&
           (newest->sockets.disguise.len > 0 || !address_equal(&newest->sockets.server, server)))
        newest = LIST_NEXT(newest, link);
    if (newest && newest->calls_taken >= CALLS_PER_CHANNEL && client->channel_count < CHANNELS_MAX)
        return NULL;
    return newest;
}

static struct dns_channel *channel_for(struct dns_client *client, const struct dns_query *query,
                                       struct error *error)
{
    struct disguise disguise = { 0 };
    int version;

    ares_version(&version);
    if (version >= FIRST_STRICT_VERSION)
        disguise_init(&disguise, query->message + DOC_DNS_HEADER_LEN);

    struct dns_channel *channel = disguise.len ? NULL : find_shared_channel(client, query->server);

    if (!channel)
        channel = channel_new(client, query->server, error);
    if (channel)
        channel->sockets.disguise = disguise;
    return channel;
}

static void send_call(struct dns_call *call)
{
    struct dns_channel *channel = call->channel;
    uint8_t shown[DNS_QUERY_MAX];

    LIST_INSERT_HEAD(&channel->waiting, call, link);
    channel->calls_taken++;
    channel->calls_wanted++;
    channel->sockets.first_tries_due++;
    memcpy(shown, call->message, call->query.len);
    disguise_put_on(&channel->sockets.disguise, shown, call->query.len);
    ares_send(channel->ares, shown, (int)call->query.len, on_ares_result, call);
    channel_schedule(channel);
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
        call->channel = channel_for(client, &call->query, error);
    else
        fail(error, call ? "the query is malformed" : "out of memory");
    if (!call || !call->channel) {
        free(call);
        return NULL;
    }
    send_call(call);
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
