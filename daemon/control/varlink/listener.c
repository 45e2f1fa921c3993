/* The varlink socket: NUL-terminated JSON calls, answered in order. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/control/varlink/call.h"
#include "daemon/net/sockets.h"

enum { CALL_MAX = 8192, CALL_DEPTH_MAX = 8 };

struct varlink_listener {
    struct listener listener;
    struct service *service;
    struct stream_server *server;
};

static void *open_connection(void *user, struct stream *stream, const struct stream_peer *peer)
{
    struct varlink_listener *self = user;
    struct varlink_call *call = malloc(sizeof *call);

    if (call)
        *call = (struct varlink_call){ .service = self->service,
                                       .listener = &self->listener,
                                       .stream = stream,
                                       .client = (uint64_t)peer->uid + 1,
                                       .privileged = peer->uid == 0 || peer->uid == geteuid() };
    return call;
}

static bool is_absent_or(json_object *message, const char *key, json_type type)
{
    json_object *value = json_get(message, key);
    return !value || json_object_is_type(value, type);
}

static bool is_call(json_object *message)
{
    return json_get_text(message, "method") &&
           is_absent_or(message, "parameters", json_type_object) &&
           is_absent_or(message, "oneway", json_type_boolean) &&
           is_absent_or(message, "more", json_type_boolean);
}

static void start_call(struct varlink_call *call, const char *text)
{
    json_object *message = json_parse_object(text, CALL_DEPTH_MAX);
    bool valid = is_call(message);

    call->listener->requests++;
    call->message = message;
    call->parameters = json_get(message, "parameters");
    call->oneway = valid && json_get_bool(message, "oneway");
    call->more = json_get_bool(message, "more");
    stream_hold(call->stream, true);
    if (valid) {
        call_dispatch(call, json_get_text(message, "method"));
        return;
    }
    call->listener->refused++;
    call_fail_text(call, "io.docd.MalformedCall", NULL, NULL);
    stream_finish(call->stream);
}

static size_t receive(void *connection, uint8_t *bytes, size_t len)
{
    struct varlink_call *call = connection;
    size_t text_len = strnlen((const char *)bytes, len);

    if (call->message || text_len == len)
        return 0;
    call->listener->traffic.bytes_received += text_len + 1;
    call->listener->traffic.datagrams_received++;
    start_call(call, (const char *)bytes);
    return text_len + 1;
}

static void close_connection(void *connection)
{
    struct varlink_call *call = connection;

    if (call->cancel)
        call->cancel(call);
    json_object_put(call->message);
    free(call);
}

static const struct stream_protocol protocol = {
    .input_max = CALL_MAX,
    .output_max = VARLINK_OUTPUT_MAX,
    .connections_max = 256,
    .connections_per_peer_max = 64,
    .idle_ms = 60000,
    .open = open_connection,
    .receive = receive,
    .close = close_connection,
};

static void free_listener(struct listener *listener)
{
    struct varlink_listener *self = CONTAINER_OF(listener, struct varlink_listener, listener);

    stream_server_free(self->server);
    free(self);
}

static int open_socket(const struct service *service, const struct listen_config *config,
                       struct error *error)
{
    char path[PATH_MAX];

    if (config)
        return socket_listen_unix(config->uri.path, error);
    text_format(path, sizeof path, "%s/io.docd",
                resolver_get_config(service->resolver)->resolver.runtime_directory);
    return socket_listen_unix(path, error);
}

struct listener *varlink_listener_new(struct service *service, const struct listen_config *config,
                                      struct error *error)
{
    static const struct listener_ops ops = { .free = free_listener };
    struct varlink_listener *self = calloc(1, sizeof *self);

    if (!self) {
        fail(error, "out of memory");
        return NULL;
    }
    self->listener.ops = &ops;
    self->service = service;
    int fd = open_socket(service, config, error);
    if (fd >= 0)
        self->server = stream_server_new(fd, &protocol, self, error);
    if (!self->server) {
        free(self);
        return NULL;
    }
    return &self->listener;
}
