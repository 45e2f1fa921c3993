/* The NSS plugin's socket: a request and a host record a connection (src/host/record.h). */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/listen/listener.h"
#include "daemon/listen/nss_table.h"
#include "daemon/net/sockets.h"
#include "daemon/net/stream.h"
#include "daemon/resolve/host.h"
#include "daemon/resolve/inspect.h"

enum {
    LENGTH_LEN = 2,
    WAIT_MARGIN_MS = 2000, /* so that the plugin hears of a timeout instead of guessing at one */
    LIFETIME_MAX_S = 3600,
};

struct nss_listener {
    struct listener listener;
    struct resolver *resolver;
    struct stream_server *server;
    struct nss_table *table; /* or NULL */
    struct resolver_subscriber subscriber;
    uint64_t generation; /* counts invalidations */
};

struct connection {
    struct nss_listener *nss;
    struct stream *stream;
    uid_t uid;
    struct doc_host_request request;
    struct host_lookup *lookup;
    bool asked;
    uint64_t asked_ms, generation;
};

static enum doc_host_status status_of(const struct host_result *result)
{
    switch (result->outcome) {
    case HOST_FOUND:
        return DOC_HOST_FOUND;
    case HOST_NO_NAME:
    case HOST_BAD_NAME:
        return DOC_HOST_NO_NAME;
    case HOST_NO_DATA:
        return DOC_HOST_NO_DATA;
    default:
        return result->from.failure == FAILURE_NO_UPSTREAM ? DOC_HOST_UNAVAILABLE
                                                           : DOC_HOST_TRY_AGAIN;
    }
}

/* In an answer too large for a record, neither family crowds the other out. */
static void add_addresses(struct doc_writer *record, const struct host_result *result)
{
    size_t ipv4_count = 0;
    size_t ipv6_count = 0;

    for (size_t i = 0; i < result->address_count; i++) {
        bool ipv4 = result->addresses[i].family == AF_INET;

        if ((ipv4 ? ipv4_count++ : ipv6_count++) < DOC_HOST_ADDRESSES_MAX)
            doc_host_record_add_address(record, result->addresses[i].bytes, ipv4 ? 4 : 16);
    }
}

static void write_record(struct doc_writer *record, const struct host_result *result)
{
    doc_host_record_begin(record, status_of(result), result->ttl);
    if (result->outcome != HOST_FOUND)
        return;
    for (size_t i = 0; i < result->name_count; i++)
        doc_host_record_add_name(record, doc_text_of(result->names[i]));
    add_addresses(record, result);
}

/* The time runs from the question, less the second that a cached TTL may be rounded up by. */
static void publish(const struct connection *connection, const struct doc_writer *record,
                    uint32_t reuse_s)
{
    struct nss_listener *nss = connection->nss;
    struct doc_host_entry entry;

    if (!nss->table || !resolver_get_config(nss->resolver)->resolver.shared_cache ||
        connection->generation != nss->generation || reuse_s <= 1 ||
        record->len > sizeof entry.record)
        return;
    entry.len = (uint32_t)record->len;
    entry.lifetime_s = reuse_s > LIFETIME_MAX_S ? LIFETIME_MAX_S : reuse_s - 1;
    entry.since_ms = connection->asked_ms;
    memcpy(entry.record, record->buf, record->len);
    nss_table_put(nss->table, &connection->request, &entry);
}

static void on_result(void *user, const struct host_result *result)
{
    static uint8_t reply[LENGTH_LEN + DOC_HOST_RECORD_MAX];
    struct connection *connection = user;
    struct doc_writer record = { .buf = reply + LENGTH_LEN, .cap = DOC_HOST_RECORD_MAX };

    write_record(&record, result);
    publish(connection, &record, result->reuse_s);
    doc_store_u16(reply, (uint16_t)record.len);
    stream_write(connection->stream, reply, LENGTH_LEN + record.len);
    stream_hold(connection->stream, false);
    stream_finish(connection->stream);
}

static void ask(struct connection *connection)
{
    const struct doc_host_request *request = &connection->request;
    bool by_name = request->kind == DOC_HOST_BY_NAME;
    size_t address_len = by_name ? request->address_len : request->len;
    struct host_query query = {
        .name = by_name ? (const char *)request->data : NULL,
        .address = by_name ? NULL : request->data,
        .family = address_len == 4 ? AF_INET : AF_INET6,
        .overrides = doc_host_request_overrides(request),
        .client = (uint64_t)connection->uid + 1,
        .on_result = on_result,
        .user = connection,
    };

    if (address_len == 0)
        query.family = AF_UNSPEC;
    connection->asked_ms = now_ms();
    connection->generation = connection->nss->generation;
    stream_hold(connection->stream, true);
    host_ask(connection->nss->resolver, &query, &connection->lookup);
}

static size_t on_receive(void *user, uint8_t *bytes, size_t len)
{
    struct connection *connection = user;

    if (connection->asked || !doc_host_request_is_whole(bytes, len))
        return 0;
    connection->asked = true;
    connection->nss->listener.requests++;
    if (doc_host_request_read(&connection->request, bytes, len)) {
        ask(connection);
    } else {
        connection->nss->listener.refused++;
        stream_finish(connection->stream);
    }
    return len;
}

static void *on_open(void *user, struct stream *stream, const struct stream_peer *peer)
{
    struct connection *connection = malloc(sizeof *connection);

    if (connection)
        *connection = (struct connection){ .nss = user, .stream = stream, .uid = peer->uid };
    return connection;
}

static void on_close(void *user)
{
    struct connection *connection = user;

    host_cancel(&connection->lookup);
    free(connection);
}

static const struct stream_protocol protocol = {
    .input_max = sizeof(struct doc_host_request),
    .output_max = LENGTH_LEN + DOC_HOST_RECORD_MAX,
    .connections_max = 512,
    .connections_per_peer_max = 256,
    .idle_ms = 5000,
    .open = on_open,
    .receive = on_receive,
    .close = on_close,
};

static void on_invalidate(void *user)
{
    struct nss_listener *nss = user;
    uint64_t wait_ms = resolver_get_config(nss->resolver)->resolver.timeout_ms + WAIT_MARGIN_MS;

    nss->generation++;
    if (nss->table)
        nss_table_reset(nss->table, wait_ms < UINT32_MAX ? (uint32_t)wait_ms : UINT32_MAX);
}

static void free_listener(struct listener *listener)
{
    struct nss_listener *nss = CONTAINER_OF(listener, struct nss_listener, listener);

    nss_table_free(nss->table);
    nss->table = NULL;
    stream_server_free(nss->server);
    resolver_unsubscribe(&nss->subscriber);
    free(nss);
}

static const struct listener_ops ops = { .free = free_listener };

struct listener *nss_listener_new(struct service *service, struct error *error)
{
    const char *folder = resolver_get_config(service->resolver)->resolver.runtime_directory;
    struct nss_listener *nss = calloc(1, sizeof *nss);
    struct error table_error;
    char path[PATH_MAX];

    if (!nss) {
        fail(error, "out of memory");
        return NULL;
    }
    text_format(path, sizeof path, "%s/" DOC_HOST_SOCKET_NAME, folder);
    int fd = socket_listen_unix(path, error);

    if (fd >= 0)
        nss->server = stream_server_new(fd, &protocol, nss, error);
    if (!nss->server) {
        free(nss);
        return NULL;
    }
    nss->listener.ops = &ops;
    nss->resolver = service->resolver;

    /* Only now: to hold the socket shows that no other daemon writes this table. */
    nss->table = nss_table_new(folder, &table_error);
    if (!nss->table)
        log_line(LOG_WARNING, "going on without the shared cache: %s", table_error.text);
    on_invalidate(nss);
    nss->subscriber = (struct resolver_subscriber){ .on_invalidate = on_invalidate, .user = nss };
    resolver_subscribe(nss->resolver, &nss->subscriber);
    return &nss->listener;
}
