/*
 * The http:// listener: /metrics and /healthz. It answers one request and closes, so only the
 * request line matters and no body is ever read (RFC 9112 section 9.6).
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/control/health.h"
#include "daemon/control/metrics.h"
#include "daemon/net/sockets.h"
#include "daemon/net/stream.h"

enum { REQUEST_MAX = 8192, RESPONSE_MAX = 1024 * 1024 };

struct http_listener {
    struct listener base;
    const struct service *service;
    struct stream_server *server;
};

struct connection {
    struct http_listener *listener;
    struct stream *stream;
    struct health_check health;
    bool has_request, omits_body;
};

static void respond(struct connection *connection, const char *status, const char *type,
                    const char *body)
{
    struct traffic *traffic = &connection->listener->base.traffic;
    size_t body_len = connection->omits_body ? 0 : strlen(body);
    char head[256];

    text_format(head, sizeof head,
                "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\nAllow: GET, HEAD\r\n"
                "Cache-Control: no-store\r\nConnection: close\r\n\r\n",
                status, type, strlen(body));
    traffic->datagrams_sent++;
    traffic->bytes_sent += strlen(head) + body_len;
    stream_write(connection->stream, head, strlen(head));
    stream_write(connection->stream, body, body_len);
    stream_hold(connection->stream, false);
    stream_finish(connection->stream);
}

static void respond_line(struct connection *connection, const char *status, const char *text)
{
    char printable[sizeof(struct error)], line[sizeof printable + 1];

    text_escape(printable, sizeof printable, text, strlen(text));
    text_format(line, sizeof line, "%s\n", printable);
    respond(connection, status, "text/plain", line);
}

static void refuse(struct connection *connection, const char *status)
{
    connection->listener->base.refused++;
    respond_line(connection, status, "docd serves GET /metrics and GET /healthz over HTTP/1");
}

static void serve_metrics(struct connection *connection)
{
    char *text = NULL;
    size_t len;
    FILE *out = open_memstream(&text, &len);
    bool ok = false;

    if (out) {
        metrics_write(out, connection->listener->service);
        ok = !ferror(out);
        ok = fclose(out) == 0 && ok;
    }
    if (ok && text)
        respond(connection, "200 OK", "text/plain; version=0.0.4; charset=utf-8", text);
    else
        respond_line(connection, "503 Service Unavailable", "out of memory");
    free(text);
}

static void on_health(void *user, const char *problem)
{
    respond_line(user, problem ? "503 Service Unavailable" : "200 OK", problem ? problem : "ok");
}

static void serve_health(struct connection *connection)
{
    connection->health = (struct health_check){ .service = connection->listener->service,
                                                .done = on_health,
                                                .user = connection };
    stream_hold(connection->stream, true);
    health_check_start(&connection->health);
}

/* A target may be a whole URI (RFC 9112 section 3.2.2). Its query is ignored. */
static const char *path_of(char *target)
{
    target[strcspn(target, "?")] = '\0';
    return strncasecmp(target, "http://", 7) == 0 ? strchrnul(target + 7, '/') : target;
}

static void serve(struct connection *connection, char *line)
{
    const char *method = strsep(&line, " ");
    char *target = strsep(&line, " ");
    const char *path = target ? path_of(target) : "";

    connection->omits_body = strcmp(method, "HEAD") == 0;
    if (!line || (strcmp(line, "HTTP/1.1") != 0 && strcmp(line, "HTTP/1.0") != 0))
        refuse(connection, "400 Bad Request");
    else if (strcmp(method, "GET") != 0 && !connection->omits_body)
        refuse(connection, "405 Method Not Allowed");
    else if (strcmp(path, "/metrics") == 0)
        serve_metrics(connection);
    else if (strcmp(path, "/healthz") == 0)
        serve_health(connection);
    else
        refuse(connection, "404 Not Found");
}

/* RFC 9112 section 2.2: empty lines may come first, and a line may end in LF alone. */
static size_t receive(void *user, uint8_t *bytes, size_t len)
{
    struct connection *connection = user;
    struct listener *listener = &connection->listener->base;
    char request[REQUEST_MAX + 1];

    if (connection->has_request)
        return 0;
    memcpy(request, bytes, len);
    request[len] = '\0';

    char *line = request + strspn(request, "\r\n");
    bool is_text = strlen(request) == len; /* a TLS ClientHello, say, is not */
    bool is_whole = strstr(line, "\n\r\n") || strstr(line, "\n\n");

    if (is_text && !is_whole && len < REQUEST_MAX)
        return 0;
    connection->has_request = true;
    listener->requests++;
    listener->traffic.datagrams_received++;
    listener->traffic.bytes_received += len;
    line[strcspn(line, "\r\n")] = '\0';
    if (is_whole)
        serve(connection, line);
    else
        refuse(connection, is_text ? "431 Request Header Fields Too Large" : "400 Bad Request");
    return len;
}

static void *open_connection(void *user, struct stream *stream, const struct stream_peer *peer)
{
    struct http_listener *listener = user;
    const struct networks *allow = &listener->base.config->allow;
    char address[ADDRESS_TEXT_MAX];

    if (!networks_contain(allow->items, allow->count, &peer->address)) {
        listener->base.refused++;
        log_limited(LOG_INFO, "refused an HTTP connection from %s, which is outside Allow=",
                    address_format(&peer->address, address));
        return NULL;
    }
    struct connection *connection = malloc(sizeof *connection);

    if (connection)
        *connection = (struct connection){ .listener = listener, .stream = stream };
    return connection;
}

static void close_connection(void *user)
{
    struct connection *connection = user;

    health_check_cancel(&connection->health);
    free(connection);
}

static const struct stream_protocol protocol = {
    .input_max = REQUEST_MAX,
    .output_max = RESPONSE_MAX,
    .connections_max = 64,
    .connections_per_peer_max = 16,
    .idle_ms = 10000,
    .open = open_connection,
    .receive = receive,
    .close = close_connection,
};

static void free_listener(struct listener *base)
{
    struct http_listener *listener = CONTAINER_OF(base, struct http_listener, base);

    stream_server_free(listener->server);
    free(listener);
}

struct listener *http_listener_new(struct service *service, const struct listen_config *config,
                                   struct error *error)
{
    static const struct listener_ops ops = { .free = free_listener };
    struct http_listener *listener = calloc(1, sizeof *listener);

    if (!listener) {
        fail(error, "out of memory");
        return NULL;
    }
    listener->base = (struct listener){ .ops = &ops, .config = config };
    listener->service = service;

    int fd = socket_listen(&config->uri.address, SOCK_STREAM, error);

    if (fd >= 0)
        listener->server = stream_server_new(fd, &protocol, listener, error);
    if (listener->server)
        return &listener->base;
    free(listener);
    return NULL;
}
