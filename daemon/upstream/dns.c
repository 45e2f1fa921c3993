/* dns://: plain DNS from random ports, with cookies, and without EDNS or over TCP where it must. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/format/edns.h"
#include "daemon/net/stream_client.h"
#include "daemon/net/uplink.h"
#include "daemon/upstream/datagram_socket.h"
#include "daemon/upstream/dns_request.h"
#include "daemon/upstream/transports.h"

enum {
    UNSHARED_PORTS_MAX = 16,
    PORTS_MAX = 128, /* past this, the newest takes every further query */
    QUERIES_PER_PORT = 64,
    EDNS_COOKIE = 10,
    CLIENT_COOKIE_LEN = 8,
    COOKIE_MIN = CLIENT_COOKIE_LEN + 8,
    COOKIE_MAX = CLIENT_COOKIE_LEN + 32,
    RCODE_BADCOOKIE = 23,
    COOKIE_PAUSE_MS = 5 * 60 * 1000, /* for a server that has none (RFC 9018 section 3) */
    COOKIE_DOUBT_MS = 10000,         /* a true response would have followed a forged one by then */
    EDNS_PAUSE_MS = 30 * 60 * 1000,
    CLASSIC_UDP_SIZE = 512,
    CAUTIOUS_FROM_TRY = 2, /* counted from 0 */
    SETBACKS_MAX = 3,
};

struct plain_upstream {
    struct dns_upstream dns;
    uint64_t refuses_edns_until_ms, ignores_edns_until_ms, no_cookie_until_ms;
    bool has_shown_edns;
};

struct port {
    struct datagram_socket socket;
    LIST_ENTRY(port) entry;
    unsigned users, taken;
};

/* It has no socket of its own, and ends with the source address, as its cookie must. */
struct plain_connection {
    struct connection base;
    LIST_HEAD(, port) ports; /* the newest first */
    unsigned port_count;
    struct port *ping_port;
    uint16_t ping_id;
    struct stream_client tcp;
    unsigned tcp_users;
    bool tcp_has_answered;
    uint8_t cookie[COOKIE_MAX];
    size_t cookie_len;
    uint64_t cookie_missed_ms; /* when a response first lacked it; 0 if the last one had it */
};

static struct plain_connection *plain_of(struct connection *c)
{
    return CONTAINER_OF(c, struct plain_connection, base);
}

static struct plain_upstream *upstream_of(const struct plain_connection *c)
{
    return CONTAINER_OF(dns_upstream_of(&c->base), struct plain_upstream, dns);
}

static void trace(struct transmission *t, bool sent, size_t len, bool on_stream)
{
    static const char *const summaries[2][2] = { { "DNS response", "DNS response over TCP" },
                                                 { "DNS query", "DNS query over TCP" } };

    request_trace(t->request,
                  &(struct trace){ sent, .dns = len, .summary = summaries[sent][on_stream] });
}

/* Reading. */

static void draw_cookie(struct plain_connection *c)
{
    doc_store_u32(c->cookie, random_u32());
    doc_store_u32(c->cookie + 4, random_u32());
    c->cookie_len = CLIENT_COOKIE_LEN;
}

/* TCP shows at once that a server has given cookies up, but not every server has TCP. */
static bool doubts_missing_cookie(struct plain_connection *c)
{
    if (c->cookie_missed_ms == 0)
        c->cookie_missed_ms = now_ms();
    return now_ms() < c->cookie_missed_ms + COOKIE_DOUBT_MS;
}

/* False if the response must be discarded (RFC 7873 section 5.3). */
static bool take_cookie(struct plain_connection *c, const struct dns_transmission *t,
                        const uint8_t *msg, size_t len)
{
    struct doc_reader cookie;

    if (!t->has_cookie)
        return true;
    if (!edns_find_option(msg, len, EDNS_COOKIE, &cookie) || cookie.len == CLIENT_COOKIE_LEN) {
        /* A server that knows no options may repeat ours. */
        if (c->cookie_len > CLIENT_COOKIE_LEN && !t->on_stream && doubts_missing_cookie(c))
            return false;
        upstream_of(c)->no_cookie_until_ms = now_ms() + COOKIE_PAUSE_MS;
        draw_cookie(c);
        return true;
    }
    if (cookie.len < COOKIE_MIN || cookie.len > COOKIE_MAX ||
        memcmp(cookie.buf, c->cookie, CLIENT_COOKIE_LEN) != 0)
        return false;
    memcpy(c->cookie, cookie.buf, cookie.len);
    c->cookie_len = cookie.len;
    c->cookie_missed_ms = 0;
    return true;
}

/* RFC 6891 section 7 says FORMERR, but some servers say NOTIMP or SERVFAIL. */
static bool may_refuse_edns(const struct plain_upstream *upstream, unsigned rcode, bool has_opt)
{
    return rcode == DOC_DNS_FORMERR || rcode == DOC_DNS_BADVERS ||
           (!has_opt && !upstream->has_shown_edns &&
            (rcode == DOC_DNS_NOTIMP || rcode == DOC_DNS_SERVFAIL));
}

/* The server has answered without EDNS what it had refused, or ignored, with it. */
static void pause_edns(struct plain_upstream *upstream, bool was_refused)
{
    uint64_t *until_ms =
        was_refused ? &upstream->refuses_edns_until_ms : &upstream->ignores_edns_until_ms;

    if (now_ms() >= MAX(*until_ms, upstream->refuses_edns_until_ms))
        *until_ms = now_ms() + EDNS_PAUSE_MS;
}

static void take_response(struct plain_connection *c, struct dns_transmission *t,
                          const uint8_t *msg, size_t len)
{
    struct plain_upstream *upstream = upstream_of(c);
    struct dns_request *r = dns_request_of(&t->base);
    struct doc_dns_record opt;
    bool has_opt = doc_dns_find_opt(msg, len, &opt);
    unsigned flags = doc_load_u16(msg + 2);
    unsigned rcode = (flags & DOC_DNS_RCODE_MASK) | (has_opt ? opt.ttl >> 24 << 4 : 0);

    trace(&t->base, false, len, t->on_stream);
    /* A cut message may have lost its cookie, and a forged one gains only that we use TCP. */
    if ((flags & DOC_DNS_TC) && !t->on_stream) {
        r->was_truncated = true;
        dns_ask_again(t);
    } else if (!take_cookie(c, t, msg, len)) {
        /* The server may have given cookies up, which TCP can show. */
        r->was_truncated = true;
    } else if (rcode == RCODE_BADCOOKIE && t->has_cookie && !t->on_stream) {
        r->was_truncated |= t->base.step == r->base.step && r->setbacks++ > 0;
        dns_ask_again(t);
    } else if (t->has_edns && may_refuse_edns(upstream, rcode, has_opt)) {
        /* With an OPT record it still has EDNS, and may be passing on one zone's error. */
        upstream->has_shown_edns &= has_opt;
        r->avoids_edns = true;
        dns_ask_again(t);
    } else {
        bool is_fine = rcode == DOC_DNS_NOERROR || rcode == DOC_DNS_NXDOMAIN;

        if (!t->has_edns && is_fine && !upstream->has_shown_edns)
            pause_edns(upstream, r->avoids_edns);
        upstream->has_shown_edns |= has_opt;
        dns_answer(t, msg, len);
    }
}

static bool on_datagram(struct datagram_socket *socket, const uint8_t *msg, size_t len)
{
    struct port *port = CONTAINER_OF(socket, struct port, socket);
    struct plain_connection *c = plain_of(socket->connection);
    struct dns_transmission *t = dns_match(&c->base, msg, len);

    if (t && t->sent_on == port)
        take_response(c, t, msg, len);
    else if (port == c->ping_port && dns_is_pong(msg, len) && doc_load_u16(msg) == c->ping_id)
        connection_heard(&c->base);
    return port->users > 1;
}

static size_t on_tcp_input(struct stream_client *tcp, const uint8_t *bytes, size_t len)
{
    struct plain_connection *c = CONTAINER_OF(tcp, struct plain_connection, tcp);
    const uint8_t *msg = bytes + STREAM_PREFIX_LEN;

    len = stream_message_len(bytes, len);
    if (len == 0)
        return 0;
    struct dns_transmission *t = dns_match(&c->base, msg, len - STREAM_PREFIX_LEN);

    c->base.upstream->traffic.datagrams_received++;
    c->base.upstream->traffic.bytes_received += len;
    if (t && t->sent_on == tcp) {
        c->tcp_has_answered = true;
        take_response(c, t, msg, len - STREAM_PREFIX_LEN);
    }
    return len;
}

/* Some servers close after one answer, so only a connection that gave none is a setback. */
static void on_tcp_ended(struct stream_client *tcp, int cause)
{
    struct plain_connection *c = CONTAINER_OF(tcp, struct plain_connection, tcp);
    struct request *base;
    struct transmission *sent;
    struct error why;

    fail(&why, "the answer needs TCP: %s", cause ? strerror(cause) : "the server closed it");
    LIST_FOREACH(base, &dns_upstream_of(&c->base)->scheduler.requests, in_scheduler) {
        TAILQ_FOREACH(sent, &base->transmissions, entry) {
            struct dns_transmission *t = CONTAINER_OF(sent, struct dns_transmission, base);
            struct dns_request *r = dns_request_of(sent);

            if (t->sent_on != tcp)
                continue;
            t->sent_on = NULL;
            if (base->state != REQUEST_ENDED && !c->tcp_has_answered &&
                ++r->setbacks >= SETBACKS_MAX)
                dns_fail(r, FAILURE_TOO_LARGE, why.text);
            request_resend(base);
        }
    }
    c->tcp_users = 0;
}

/* Writing. */

static struct port *take_port(struct plain_connection *c)
{
    struct port *port = LIST_FIRST(&c->ports);

    if (c->port_count < UNSHARED_PORTS_MAX ||
        (port->taken >= QUERIES_PER_PORT && c->port_count < PORTS_MAX)) {
        port = calloc(1, sizeof *port);
        if (!port || !datagram_socket_open(&port->socket, &c->base, on_datagram)) {
            free(port);
            return NULL;
        }
        LIST_INSERT_HEAD(&c->ports, port, entry);
        c->port_count++;
    }
    port->users++;
    port->taken++;
    return port;
}

static void release_port(struct plain_connection *c, struct port *port)
{
    if (!port || --port->users > 0)
        return;
    LIST_REMOVE(port, entry);
    c->port_count--;
    datagram_socket_close(&port->socket);
    free(port);
}

static bool may_take_edns(const struct plain_upstream *upstream, bool has_do, bool is_cautious)
{
    if (now_ms() < upstream->refuses_edns_until_ms)
        return false;
    if (upstream->has_shown_edns)
        return true;
    /* Its silence may have been loss or an outage, so DO still gets its first tries. */
    if (now_ms() < upstream->ignores_edns_until_ms)
        return has_do && !is_cautious;
    return has_do || !is_cautious;
}

/*
 * Large datagrams, or any with EDNS, may be dropped on the way, so later tries ask for little. They
 * keep the OPT record only where DO or a cookie needs it.
 */
static size_t write_query(struct plain_connection *c, struct dns_transmission *t,
                          uint8_t msg[DNS_WRITTEN_MAX])
{
    const struct plain_upstream *upstream = upstream_of(c);
    bool is_cautious = t->base.number >= CAUTIOUS_FROM_TRY && !t->on_stream;
    size_t len = dns_write_query(&t->base, msg);
    struct doc_dns_record opt;

    len = edns_ensure_opt(msg, len, DNS_WRITTEN_MAX, DNS_UDP_SIZE);
    doc_dns_find_opt(msg, len, &opt);
    t->has_edns = !dns_request_of(&t->base)->avoids_edns &&
                  may_take_edns(upstream, (opt.ttl & DOC_DNS_EDNS_DO) != 0, is_cautious);
    if (!t->has_edns) {
        /* AD is as new as EDNS, and some servers take it for a reserved bit. */
        doc_store_u16(msg + 2, (uint16_t)(doc_load_u16(msg + 2) & ~DOC_DNS_AD));
        doc_store_u16(msg + DOC_DNS_HEADER_LEN - 2, 0);
        return opt.name_pos;
    }
    if (is_cautious)
        doc_store_u16(msg + opt.name_pos + 3, CLASSIC_UDP_SIZE);
    t->has_cookie = now_ms() >= upstream->no_cookie_until_ms;
    return t->has_cookie ? edns_add_option(msg, len, DNS_WRITTEN_MAX, EDNS_COOKIE, c->cookie,
                                           (uint16_t)c->cookie_len)
                         : len;
}

static bool open_tcp(struct plain_connection *c)
{
    static const struct stream_client_events events = { NULL, on_tcp_input, on_tcp_ended };

    if (c->tcp.events && !c->tcp.has_ended)
        return true;
    stream_client_close(&c->tcp);
    c->tcp_has_answered = false;
    int fd = uplink_connect(c->base.upstream->config, &c->base.remote, SOCK_STREAM);

    if (fd >= 0 && !stream_client_open(&c->tcp, fd, NULL, &events))
        stream_client_close(&c->tcp);
    return c->tcp.events != NULL;
}

static enum send_result send_query(struct transmission *sent)
{
    struct dns_transmission *t = CONTAINER_OF(sent, struct dns_transmission, base);
    struct plain_connection *c = plain_of(sent->connection);
    struct port *port;
    uint8_t msg[DNS_WRITTEN_MAX];

    t->on_stream = dns_request_of(sent)->was_truncated;
    size_t len = write_query(c, t, msg);

    if (t->on_stream && open_tcp(c) && stream_client_write_message(&c->tcp, msg, len)) {
        t->sent_on = &c->tcp;
        c->tcp_users++;
        c->base.upstream->traffic.datagrams_sent++;
        c->base.upstream->traffic.bytes_sent += STREAM_PREFIX_LEN + len;
    } else if (!t->on_stream && (t->sent_on = port = take_port(c))) {
        datagram_socket_send(&port->socket, msg, len);
    } else {
        return SEND_DONE; /* and lost */
    }
    trace(sent, true, len, t->on_stream);
    return t->on_stream ? SEND_RELIABLE : SEND_DONE;
}

static void forget(struct transmission *sent)
{
    struct dns_transmission *t = CONTAINER_OF(sent, struct dns_transmission, base);
    struct plain_connection *c = plain_of(sent->connection);

    if (!t->on_stream)
        release_port(c, t->sent_on);
    else if (t->sent_on && --c->tcp_users == 0)
        stream_client_close(&c->tcp);
    t->sent_on = NULL;
    if (c->ping_port && !sent->connection->owner->is_wanted && sent->is_answered) {
        release_port(c, c->ping_port);
        c->ping_port = NULL;
    }
}

static void ping(struct connection *base)
{
    struct plain_connection *c = plain_of(base);
    uint8_t msg[DNS_WRITTEN_MAX];

    release_port(c, c->ping_port);
    c->ping_port = take_port(c);
    c->ping_id = (uint16_t)random_u32();
    if (c->ping_port)
        datagram_socket_send(&c->ping_port->socket, msg, dns_write_ping(base, c->ping_id, msg));
}

static void open_connection(struct connection *base)
{
    draw_cookie(plain_of(base));
    connection_ready(base);
}

static void close_connection(struct connection *base)
{
    release_port(plain_of(base), plain_of(base)->ping_port);
    stream_client_close(&plain_of(base)->tcp);
}

struct upstream *dns_upstream_new(const struct upstream_config *config, struct error *error)
{
    static const struct dns_transport transport = {
        .upstream_size = sizeof(struct plain_upstream),
        .connection = { sizeof(struct plain_connection), open_connection, ping, close_connection },
        .send = send_query,
        .forget = forget,
        .is_plain = true,
    };

    return dns_upstream_new_over(&transport, config, error);
}
