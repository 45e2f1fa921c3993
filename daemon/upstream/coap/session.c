#include "daemon/upstream/coap/session.h"

#include <errno.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/net/uplink.h"
#include "daemon/upstream/coap/tls_context.h"
#include "src/dns/message.h"

enum {
    MTU = 1232, /* what an IPv6 link of the least size leaves for UDP payload */
    RECEIVE_MAX = DOC_DNS_MESSAGE_MAX + 1024, /* over TCP an answer may come in one message */
    HANDSHAKE_RETRANSMISSIONS_MAX = 30,
    MAX_RETRANSMIT = 4, /* RFC 7252 section 4.8 */
    EMPTY_MESSAGE_LEN = 4,
    READS_PER_WAKE_UP = 16, /* libcoap reads one datagram at a time */
};

struct session {
    struct connection base;
    coap_context_t *context;
    coap_session_t *coap;
    int fd; /* libcoap's socket */
    struct watch watch;
    struct coap_tls tls;
    bool secure, reliable;
};

/* The session whose socket libcoap is making. */
static struct session *connecting;

/*
 * libcoap makes a socket, connects it and sends its hello in one call, with no way in between to
 * set Interface= or FirewallMark=. So the program has this connect(), in place of libc's.
 */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t len)
{
    if (connecting) {
        connecting->fd = fd;
        if (!uplink_apply(connecting->base.upstream->config, fd))
            return -1;
    }
    return (int)syscall(SYS_connect, fd, address, len);
}

/*
 * In place of libcoap's, since docd never broadcasts. 4.3.4 takes the machine's own addresses, and
 * the peers of point-to-point links, for broadcast ones, and leaves their sockets unconnected.
 */
/* NOLINTNEXTLINE(readability-redundant-declaration): 4.3.1 does not have it */
int coap_is_bcast(const coap_address_t *a);

int coap_is_bcast(const coap_address_t *a)
{
    (void)a;
    return 0;
}

static struct session *session_of(struct connection *c)
{
    return CONTAINER_OF(c, struct session, base);
}

static struct session *owner_of(const coap_session_t *coap)
{
    return coap_get_app_data(coap_session_get_context(coap));
}

static bool has_ended(const struct session *session)
{
    return session->base.state == CONNECTION_ENDED;
}

static void on_log(coap_log_t level, const char *message)
{
    (void)level;
    log_line(LOG_DEBUG, "libcoap: %.*s", (int)strcspn(message, "\n"), message);
}

/* Returns the length of the message in its UDP form, or 0 if it does not fit. */
static size_t serialize(const coap_pdu_t *pdu, uint8_t *out, size_t cap)
{
    coap_bin_const_t token = coap_pdu_get_token(pdu);
    struct doc_coap_header header = { (uint8_t)coap_pdu_get_type(pdu),
                                      (uint8_t)coap_pdu_get_code(pdu),
                                      (uint16_t)coap_pdu_get_mid(pdu),
                                      (uint8_t)token.length,
                                      { 0 } };
    struct doc_coap_writer w;
    coap_opt_iterator_t options;
    const uint8_t *payload;
    size_t payload_len;

    if (token.length > DOC_COAP_TOKEN_MAX)
        return 0;
    if (token.length > 0)
        memcpy(header.token, token.s, token.length);
    doc_coap_begin(&w, out, cap, &header);
    coap_option_iterator_init(pdu, &options, COAP_OPT_ALL);
    for (const coap_opt_t *option; (option = coap_option_next(&options));)
        doc_coap_put_option(&w, options.number, coap_opt_value(option), coap_opt_length(option));
    if (coap_get_data(pdu, &payload_len, &payload))
        doc_coap_put_payload(&w, payload, payload_len);
    return w.out.failed ? 0 : w.out.len;
}

static bool fill_pdu(coap_pdu_t *pdu, const struct doc_coap_message *m)
{
    struct doc_coap_option option = { 0 };

    if (!coap_add_token(pdu, m->header.token_len, m->header.token))
        return false;
    while (doc_coap_next_option(m, &option))
        if (!coap_add_option(pdu, option.number, option.len, option.value))
            return false;
    return coap_add_data(pdu, m->payload_len, m->payload);
}

/* Over TCP the header has no type or ID, but a length (RFC 8323 section 3.2). */
static size_t framed_len(const struct session *session, size_t udp_len, size_t token_len)
{
    size_t body_len = udp_len - EMPTY_MESSAGE_LEN - token_len;

    if (!session->reliable)
        return udp_len;
    return 2 + (size_t)(body_len >= 13) + (size_t)(body_len >= 269) + token_len + body_len;
}

/* What goes through (D)TLS is counted there, where handshakes and records show too. */
static struct wire_size count_message(struct session *session, bool sent, size_t len)
{
    struct traffic *traffic = &session->base.upstream->traffic;
    size_t *records = sent ? &session->tls.session.written : &session->tls.session.read;
    struct wire_size size = { len, *records > len ? *records - len : 0 };

    *records = 0;
    if (!session->secure)
        *(sent ? &traffic->bytes_sent : &traffic->bytes_received) += len;
    if (!session->secure || session->reliable)
        *(sent ? &traffic->datagrams_sent : &traffic->datagrams_received) += 1;
    return size;
}

static coap_response_t on_response(coap_session_t *coap, const coap_pdu_t *sent,
                                   const coap_pdu_t *received, const coap_mid_t id)
{
    uint8_t copy[RECEIVE_MAX]; /* OSCORE decrypts in place */
    struct session *session = owner_of(coap);
    size_t len = serialize(received, copy, sizeof copy);
    struct doc_coap_message m;

    (void)sent;
    (void)id;
    if (has_ended(session) || doc_coap_parse(&m, copy, len) != DOC_OK)
        return COAP_RESPONSE_OK;
    struct wire_size size =
        count_message(session, false, framed_len(session, len, m.header.token_len));
    bool wanted = session_owner(&session->base)->on_message(&session->base, &m, size);
    struct doc_coap_option observe;

    if (session->reliable || m.header.type == DOC_COAP_ACK)
        return COAP_RESPONSE_OK;
    /* A late answer needs no reset, but a notification does (RFC 7641 section 3.6). */
    bool reset = !wanted && doc_coap_find(&m, DOC_COAP_OBSERVE, &observe);

    if (reset || m.header.type == DOC_COAP_CON)
        count_message(session, true, EMPTY_MESSAGE_LEN);
    return reset ? COAP_RESPONSE_FAIL : COAP_RESPONSE_OK;
}

static void on_pong(coap_session_t *coap, const coap_pdu_t *received, const coap_mid_t id)
{
    struct session *session = owner_of(coap);

    (void)received;
    (void)id;
    count_message(session, false, framed_len(session, EMPTY_MESSAGE_LEN, 0));
    connection_heard(&session->base);
}

static void on_nack(coap_session_t *coap, const coap_pdu_t *sent, const coap_nack_reason_t reason,
                    const coap_mid_t id)
{
    /* Over UDP a ping is answered with a reset (RFC 7252 section 4.3). */
    if (reason == COAP_NACK_RST && sent && coap_pdu_get_code(sent) == COAP_EMPTY_CODE)
        on_pong(coap, sent, id);
}

static int on_event(coap_session_t *coap, const coap_event_t event)
{
    struct connection *c = &owner_of(coap)->base;

    if (event == COAP_EVENT_TCP_FAILED)
        connection_fail(c, FAILURE_UNREACHABLE, "cannot connect to the server");
    else if (event == COAP_EVENT_DTLS_CLOSED || event == COAP_EVENT_DTLS_ERROR ||
             event == COAP_EVENT_TCP_CLOSED || event == COAP_EVENT_SESSION_FAILED)
        connection_fail(c, FAILURE_HANDSHAKE,
                        c->state == CONNECTION_OPENING ? "the handshake failed"
                                                       : "the server closed the session");
    return 0;
}

static void follow_state(struct session *session)
{
    struct connection *c = &session->base;
    coap_session_state_t state = coap_session_get_state(session->coap);

    if (state == COAP_SESSION_STATE_NONE)
        connection_fail(c, FAILURE_UNREACHABLE, "the session was lost");
    if (state != COAP_SESSION_STATE_ESTABLISHED || c->state != CONNECTION_OPENING)
        return;
    coap_session_set_max_retransmit(session->coap, connection_may_repeat(c) ? MAX_RETRANSMIT : 1);
    if (session->secure && !session->tls.session.is_established)
        connection_fail(c, FAILURE_HANDSHAKE, "libcoap bypassed the (D)TLS settings");
    else if (session->secure || session->reliable)
        connection_established(c);
    else
        connection_ready(c);
}

/* libcoap 4.3.1 would end a DTLS session for an ICMP error, so it must not see one. */
static void take_socket_error(struct session *session, struct epoll_event *event)
{
    int cause = 0;

    (void)getsockopt(session->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof cause });
    event->events &= ~(uint32_t)EPOLLERR;
    if (cause != 0 && session->reliable)
        connection_fail(&session->base, FAILURE_UNREACHABLE, "cannot reach the server: %s",
                        strerror(cause));
    else if (cause != 0)
        connection_socket_error(&session->base, cause);
}

/* Not coap_io_process, which would set libcoap's timer twice for every datagram. */
static bool serve_events(struct session *session)
{
    struct epoll_event events[2]; /* of the socket and of the timer */
    int count = epoll_wait(coap_context_get_coap_fd(session->context), events, COUNT_OF(events), 0);

    for (int i = 0; i < count; i++)
        if (events[i].events & EPOLLERR)
            take_socket_error(session, &events[i]);
    if (count <= 0 || has_ended(session))
        return false;
    /* OpenSSL takes an error that others left in its queue for one of this session's. */
    if (session->secure)
        ERR_clear_error();
    coap_io_do_epoll(session->context, events, (size_t)count);
    follow_state(session);
    return true;
}

static void on_ready(void *user, uint32_t events)
{
    (void)events;
    for (int i = 0; i < READS_PER_WAKE_UP && serve_events(user); i++)
        continue;
}

/* libcoap sets the timer in its descriptor only when asked. */
static void arm_timers(struct session *session)
{
    coap_tick_t now;

    coap_ticks(&now);
    coap_io_prepare_epoll(session->context, now);
}

static bool open_context(struct session *session, struct error *error)
{
    coap_startup();
    coap_set_log_handler(on_log);
    coap_set_log_level((coap_log_t)4 /* warnings; the constant's name differs by version */);
    if (session->secure)
        session->context = coap_tls_new_context(&session->tls, !session->reliable, error);
    else if (!(session->context = coap_new_context(NULL)))
        fail(error, "libcoap cannot start");
    if (!session->context)
        return false;

    coap_set_app_data(session->context, session);
    coap_register_option(session->context, DOC_COAP_OSCORE);
    coap_context_set_csm_max_message_size(session->context, RECEIVE_MAX);
    coap_register_response_handler(session->context, on_response);
    coap_register_nack_handler(session->context, on_nack);
    coap_register_pong_handler(session->context, on_pong);
    coap_register_event_handler(session->context, on_event);
    return watch_init(&session->watch, coap_context_get_coap_fd(session->context), EPOLLIN,
                      on_ready, session) ||
           fail(error, "cannot watch libcoap's descriptor");
}

static void connect_session(struct session *session)
{
    static const coap_proto_t protocols[2][2] = { { COAP_PROTO_UDP, COAP_PROTO_DTLS },
                                                  { COAP_PROTO_TCP, COAP_PROTO_TLS } };
    struct connection *c = &session->base;
    coap_address_t remote;

    coap_address_init(&remote);
    remote.size = address_len(&c->remote);
    memcpy(&remote.addr, &c->remote, remote.size);
    ERR_clear_error();
    errno = 0;
    connecting = session;
    session->coap = coap_new_client_session(session->context, NULL, &remote,
                                            protocols[session->reliable][session->secure]);
    connecting = NULL;
    if (!session->coap || session->fd < 0) {
        connection_fail(c, FAILURE_UNREACHABLE, "cannot reach the server: %s",
                        errno ? strerror(errno) : "libcoap did not connect a socket");
        return;
    }
    if (!session->reliable)
        coap_session_set_mtu(session->coap, MTU);
    coap_session_set_nstart(session->coap, PACING_MAX_WINDOW);
    coap_session_set_max_retransmit(session->coap, HANDSHAKE_RETRANSMISSIONS_MAX);
    arm_timers(session);
    follow_state(session);
}

static void open_session(struct connection *c)
{
    struct session *session = session_of(c);
    unsigned traits = scheme_traits(upstream_config_next_hop(c->upstream->config)->scheme);
    struct error why;

    session->fd = -1;
    session->secure = traits & TRAIT_TLS;
    session->reliable = traits & TRAIT_TCP;
    session->tls.session.connection = c;
    if (open_context(session, &why))
        connect_session(session);
    else
        connection_fail(c, FAILURE_OVERLOAD, "%s", why.text);
}

static void close_session(struct connection *c)
{
    struct session *session = session_of(c);

    watch_fini(&session->watch);
    coap_session_release(session->coap);
    coap_free_context(session->context);
}

static void ping(struct connection *c)
{
    struct session *session = session_of(c);

    if (coap_session_send_ping(session->coap) != COAP_INVALID_MID)
        count_message(session, true, framed_len(session, EMPTY_MESSAGE_LEN, 0));
    arm_timers(session);
}

const struct connection_ops session_ops = { sizeof(struct session), open_session, ping,
                                            close_session };

struct wire_size session_send(struct connection *c, const struct doc_coap_message *m)
{
    struct session *session = session_of(c);
    uint8_t sent[MTU + EMPTY_MESSAGE_LEN];
    coap_pdu_t *pdu =
        coap_pdu_init((coap_pdu_type_t)m->header.type, (coap_pdu_code_t)m->header.code,
                      coap_new_message_id(session->coap), MTU);
    /* Measured again, because libcoap adds a Hop-Limit to requests for a proxy. */
    size_t len = pdu && fill_pdu(pdu, m) ? serialize(pdu, sent, sizeof sent) : 0;

    if (len == 0) {
        coap_delete_pdu(pdu);
        return (struct wire_size){ 0 };
    }
    if (session->secure)
        ERR_clear_error();
    session->tls.session.written = 0;
    if (m->header.type == DOC_COAP_CON && connection_may_repeat(c))
        coap_session_set_max_retransmit(session->coap, MAX_RETRANSMIT);
    errno = 0;
    if (coap_send(session->coap, pdu) == COAP_INVALID_MID) {
        if (errno != 0 && !session->reliable)
            connection_socket_error(c, errno);
        else
            connection_fail(c, FAILURE_UNREACHABLE, "cannot reach the server: sending failed");
        return (struct wire_size){ 0 };
    }
    if (m->header.type == DOC_COAP_CON)
        arm_timers(session);
    return count_message(session, true, framed_len(session, len, m->header.token_len));
}
