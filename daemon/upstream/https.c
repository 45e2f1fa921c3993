/* https:// (RFC 8484): a POST for each question, on HTTP/2. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "daemon/net/http2.h"
#include "daemon/upstream/tls_stream.h"
#include "daemon/upstream/transports.h"
#include "src/dns/message.h"
#include "src/dns/ttl.h"

#define MEDIA_TYPE "application/dns-message"

enum {
    DRAIN_MS = 1000, /* for open answers, once a question finds that it may have no stream */
    HTTPS_PORT = 443,
    TYPE_TEXT_MAX = 48,
};

/* One HTTP/2 stream. It lives until nghttp2 closes that, perhaps longer than its request. */
struct exchange {
    LIST_ENTRY(exchange) entry;
    struct dns_transmission *transmission; /* or NULL */
    int32_t stream_id;
    unsigned status;
    uint32_t age_s;
    char type[TYPE_TEXT_MAX];
    struct buffer body;
    bool is_too_long;
    size_t query_pos, query_len;
    uint8_t query[];
};

struct https_connection {
    struct tls_stream tls;
    nghttp2_session *session;
    LIST_HEAD(, exchange) exchanges;
    bool has_goaway;
    struct timer drain;
};

static struct https_connection *https_of(struct connection *c)
{
    return CONTAINER_OF(c, struct https_connection, tls.base);
}

static void exchange_free(struct exchange *x)
{
    if (x->transmission)
        x->transmission->sent_on = NULL;
    LIST_REMOVE(x, entry);
    free(x->body.bytes);
    free(x);
}

/* Reading. */

static bool is_text(const uint8_t *bytes, size_t len, const char *text)
{
    return len == strlen(text) && memcmp(bytes, text, len) == 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t len, uint8_t flags, void *user)
{
    struct exchange *x = http2.session_get_stream_user_data(session, frame->hd.stream_id);
    const char *text = (const char *)value; /* nghttp2 ends it with a NUL */

    (void)flags;
    (void)user;
    if (x && is_text(name, name_len, ":status"))
        x->status = (unsigned)strtoul(text, NULL, 10);
    else if (x && is_text(name, name_len, "age") && *text >= '0' && *text <= '9')
        x->age_s = (uint32_t)MIN(strtoull(text, NULL, 10), DOC_DNS_TTL_MAX);
    else if (x && is_text(name, name_len, "content-type"))
        text_escape(x->type, sizeof x->type, text, MIN(len, strcspn(text, "; \t")));
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream_id, const uint8_t *data,
                   size_t len, void *user)
{
    struct exchange *x = http2.session_get_stream_user_data(session, stream_id);

    (void)flags;
    (void)user;
    if (!x || x->is_too_long || len == 0)
        return 0;
    if (buffer_reserve(&x->body, len, DOC_DNS_MESSAGE_MAX)) {
        memcpy(x->body.bytes + x->body.end, data, len);
        x->body.end += len;
        return 0;
    }
    x->is_too_long = true;
    http2.submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream_id, NGHTTP2_CANCEL);
    return 0;
}

static const char *advice_for(unsigned status)
{
    if (status == 404 || status == 405)
        return ": check the path of the URI";
    return status / 100 == 3 || status == 511 ? ", as a portal does" : "";
}

static void take_response(struct https_connection *c, struct exchange *x)
{
    struct dns_transmission *t = x->transmission;
    uint8_t *msg = x->body.bytes;
    size_t len = x->body.end;
    struct error why;

    tls_stream_note(&c->tls, &t->base, false, len);
    if (x->status / 100 != 2) {
        fail(&why, "the server answered HTTP %u%s", x->status, advice_for(x->status));
        dns_refuse(t, FAILURE_REFUSED, why.text);
    } else if (strcasecmp(x->type, MEDIA_TYPE) != 0) {
        fail(&why, "the server answered with \"%s\", not DNS: is it a portal, or the path wrong?",
             x->type);
        dns_refuse(t, FAILURE_REFUSED, why.text);
    } else if (x->is_too_long || len == 0) {
        dns_refuse(t, FAILURE_BAD_ANSWER, "the server's answer is empty or too long");
    } else {
        /* RFC 8484 section 5.1. */
        if (x->age_s > 0)
            doc_dns_ttl_subtract(msg, len, x->age_s);
        dns_answer(t, msg, len);
    }
}

static int on_stream_closed(nghttp2_session *session, int32_t stream_id, uint32_t code, void *user)
{
    struct https_connection *c = user;
    struct exchange *x = http2.session_get_stream_user_data(session, stream_id);
    struct dns_transmission *t = x ? x->transmission : NULL;
    struct error why;

    if (!t || t->base.request->state == REQUEST_ENDED) {
        /* Nobody waits for it. */
    } else if (code == NGHTTP2_NO_ERROR || x->is_too_long) {
        take_response(c, x);
    } else if (code == NGHTTP2_REFUSED_STREAM &&
               (c->has_goaway || dns_request_of(&t->base)->setbacks++ == 0)) {
        request_resend(t->base.request); /* RFC 9113 section 8.7 */
    } else {
        fail(&why, "the server gave the question up: %s", http2.http2_strerror(code));
        dns_refuse(t, FAILURE_SERVER, why.text);
    }
    if (x)
        exchange_free(x);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
    struct https_connection *c = user;

    (void)session;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        c->has_goaway = true;
    else if (frame->hd.type == NGHTTP2_PING)
        connection_heard(&c->tls.base);
    return 0;
}

/* Writing. */

static void flush(struct https_connection *c)
{
    const uint8_t *bytes;
    ssize_t len;

    while ((len = http2.session_mem_send(c->session, &bytes)) > 0)
        if (!stream_client_write(&c->tls.stream, bytes, (size_t)len))
            break;
    if (len != 0)
        connection_fail(&c->tls.base, FAILURE_UPSTREAM, "the server does not read");
}

static size_t on_input(struct stream_client *stream, const uint8_t *bytes, size_t len)
{
    struct https_connection *c = CONTAINER_OF(stream, struct https_connection, tls.stream);
    struct connection *base = &c->tls.base;

    if (base->state == CONNECTION_ENDED)
        return len;
    if (http2.session_mem_recv(c->session, bytes, len) < 0)
        connection_fail(base, FAILURE_HANDSHAKE, "the server does not keep to HTTP/2");
    else
        flush(c);
    if (!http2.session_want_read(c->session))
        connection_fail(base, FAILURE_HANDSHAKE, "the server ended the HTTP/2 connection");
    scheduler_wake(&dns_upstream_of(base)->scheduler);
    return len;
}

static ssize_t read_query(nghttp2_session *session, int32_t stream_id, uint8_t *out, size_t cap,
                          uint32_t *flags, nghttp2_data_source *source, void *user)
{
    struct exchange *x = source->ptr;
    size_t len = MIN(cap, x->query_len - x->query_pos);

    (void)session;
    (void)stream_id;
    (void)user;
    memcpy(out, x->query + x->query_pos, len);
    x->query_pos += len;
    if (x->query_pos == x->query_len)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)len;
}

static nghttp2_nv field(const char *name, const char *value)
{
    return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

static int32_t submit(struct https_connection *c, struct exchange *x)
{
    const struct uri *uri = &c->tls.base.upstream->config->uri;
    const nghttp2_data_provider body = { { .ptr = x }, read_query };
    char authority[sizeof uri->host + sizeof "[]:65535"], length[sizeof "65535"];

    text_format(authority, sizeof authority, strchr(uri->host, ':') ? "[%s]" : "%s", uri->host);
    if (uri->port != HTTPS_PORT)
        text_format(authority + strlen(authority), sizeof ":65535", ":%u", uri->port);
    text_format(length, sizeof length, "%zu", x->query_len);
    const nghttp2_nv fields[] = {
        field(":method", "POST"),          field(":scheme", "https"),
        field(":authority", authority),    field(":path", uri->path),
        field("content-type", MEDIA_TYPE), field("accept", MEDIA_TYPE),
        field("content-length", length),
    };

    return http2.submit_request(c->session, NULL, fields, COUNT_OF(fields), &body, x);
}

static bool allows_streams(const struct https_connection *c)
{
    return !c->has_goaway && http2.session_get_remote_settings(
                                 c->session, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS) > 0;
}

static void on_drained(void *user)
{
    struct https_connection *c = user;

    if (!allows_streams(c))
        connection_fail(&c->tls.base, FAILURE_HANDSHAKE, "the server takes no more questions");
}

static enum send_result send_query(struct transmission *sent)
{
    struct dns_transmission *t = CONTAINER_OF(sent, struct dns_transmission, base);
    struct https_connection *c = https_of(sent->connection);
    uint8_t msg[DNS_WRITTEN_MAX];

    if (!allows_streams(c)) {
        if (!timer_is_set(&c->drain))
            timer_after(&c->drain, DRAIN_MS);
        return SEND_BLOCKED;
    }
    size_t len = dns_write_query(sent, msg);
    struct exchange *x = malloc(sizeof *x + len);

    if (!x)
        return SEND_BLOCKED;
    *x = (struct exchange){ .transmission = t, .query_len = len };
    memcpy(x->query, msg, len);
    doc_store_u16(x->query, 0); /* RFC 8484 section 4.1 */
    LIST_INSERT_HEAD(&c->exchanges, x, entry);
    t->sent_on = x;
    x->stream_id = submit(c, x);
    if (x->stream_id < 0) {
        exchange_free(x);
        connection_fail(&c->tls.base, FAILURE_OVERLOAD, "no HTTP/2 stream is to be had");
        return SEND_BLOCKED;
    }
    tls_stream_note(&c->tls, sent, true, len);
    flush(c);
    return SEND_RELIABLE;
}

static void forget(struct transmission *sent)
{
    struct exchange *x = CONTAINER_OF(sent, struct dns_transmission, base)->sent_on;
    struct https_connection *c = https_of(sent->connection);

    if (!x)
        return;
    x->transmission = NULL;
    if (sent->connection->state == CONNECTION_ENDED)
        return;
    http2.submit_rst_stream(c->session, NGHTTP2_FLAG_NONE, x->stream_id, NGHTTP2_CANCEL);
    flush(c);
}

static void ping(struct connection *c)
{
    http2.submit_ping(https_of(c)->session, NGHTTP2_FLAG_NONE, NULL);
    flush(https_of(c));
}

/* Life. */

static bool start_session(struct https_connection *c)
{
    static const nghttp2_settings_entry no_push = { NGHTTP2_SETTINGS_ENABLE_PUSH, 0 };
    nghttp2_session_callbacks *callbacks;

    if (!timer_init(&c->drain, on_drained, c) || http2.session_callbacks_new(&callbacks) != 0)
        return false;
    http2.session_callbacks_set_on_header_callback(callbacks, on_header);
    http2.session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    http2.session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    http2.session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    if (http2.session_client_new(&c->session, callbacks, c) != 0)
        c->session = NULL;
    http2.session_callbacks_del(callbacks);
    return c->session && http2.submit_settings(c->session, NGHTTP2_FLAG_NONE, &no_push, 1) == 0;
}

static void on_opened(struct stream_client *stream)
{
    struct https_connection *c = CONTAINER_OF(stream, struct https_connection, tls.stream);
    const uint8_t *protocol;
    unsigned len;

    SSL_get0_alpn_selected(stream->ssl, &protocol, &len);
    if (!is_text(protocol, len, "h2"))
        connection_fail(&c->tls.base, FAILURE_HANDSHAKE, "the server does not speak HTTP/2");
    else if (!start_session(c))
        connection_fail(&c->tls.base, FAILURE_OVERLOAD, "out of memory");
    else
        connection_established(&c->tls.base);
}

static void open_connection(struct connection *c)
{
    static const struct stream_client_events events = { on_opened, on_input, tls_stream_on_ended };

    tls_stream_open(c, &events);
}

static void close_connection(struct connection *base)
{
    struct https_connection *c = https_of(base);

    timer_fini(&c->drain);
    http2.session_del(c->session);
    for (struct exchange *x = LIST_FIRST(&c->exchanges), *next; x; x = next) {
        next = LIST_NEXT(x, entry);
        exchange_free(x);
    }
    tls_stream_close(base);
}

static bool init(struct dns_upstream *dns, struct error *error)
{
    return http2_load(error) && tls_upstream_init(dns, "h2", error);
}

struct upstream *https_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct dns_transport transport = {
        .upstream_size = sizeof(struct tls_upstream),
        .init = init,
        .fini = tls_upstream_fini,
        .connection = { sizeof(struct https_connection), open_connection, ping, close_connection },
        .send = send_query,
        .forget = forget,
        .pads = true,
    };

    return dns_upstream_new_over(&transport, config, error);
}
