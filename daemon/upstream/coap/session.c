#include "daemon/upstream/coap/session.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/upstream/coap/session_tls.h"
#include "src/coap/pacing.h"
#include "src/dns/message.h"

enum {
    MTU = 1232, /* what an IPv6 link of the least size leaves for UDP payload */
    RECEIVE_MAX = DOC_DNS_MESSAGE_MAX + 1024, /* over TCP an answer may come in one message */
    HANDSHAKE_RETRANSMISSIONS_MAX = 30,
    EMPTY_MESSAGE_LEN = 4,
    READS_PER_WAKE_UP = 16, /* libcoap reads one datagram at a time */
};

struct session {
    const struct session_settings *settings;
    coap_context_t *context;
    coap_session_t *coap;
    struct watch watch;
    struct session_tls tls;
    bool secure, reliable;
    enum session_state state;
    struct error problem;
};

/* The session that libcoap is working on. Its log handler is given no other clue. */
static struct session *active;

static void set_state(struct session *session, enum session_state state)
{
    session->state = state;
    session->settings->events->changed(session->settings->user);
}

static void set_broken(struct session *session, const char *why)
{
    if (session->state >= SESSION_BROKEN)
        return;
    fail(&session->problem, "%s", session->tls.alert.text[0] ? session->tls.alert.text : why);
    watch_fini(&session->watch);
    set_state(session, session->tls.untrusted ? SESSION_UNTRUSTED : SESSION_BROKEN);
}

/* libcoap 4.3.1 reports an ICMP error on a UDP session nowhere but in its log. */
static void on_log(coap_log_t level, const char *message)
{
    static const char icmp[] = "ICMP: ";
    const char *cause = strstr(message, icmp);
    char why[128];

    (void)level;
    log_line(LOG_DEBUG, "libcoap: %.*s", (int)strcspn(message, "\n"), message);
    if (!active || !cause)
        return;
    cause += strlen(icmp);
    text_format(why, sizeof why, "cannot reach the server: %.*s", (int)strcspn(cause, "\n"), cause);
    set_broken(active, why);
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
    struct traffic *traffic = session->settings->traffic;
    size_t *records = sent ? &session->tls.written : &session->tls.read;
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
    static uint8_t copy[RECEIVE_MAX]; /* OSCORE decrypts in place */
    struct session *session = coap_get_app_data(coap_session_get_context(coap));
    const struct session_settings *settings = session->settings;
    size_t len = serialize(received, copy, sizeof copy);
    struct doc_coap_message m;

    (void)sent;
    (void)id;
    if (session->state >= SESSION_BROKEN || doc_coap_parse(&m, copy, len) != DOC_OK)
        return COAP_RESPONSE_OK;
    struct wire_size size =
        count_message(session, false, framed_len(session, len, m.header.token_len));
    bool wanted = settings->events->message(settings->user, session, &m, size);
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
    struct session *session = coap_get_app_data(coap_session_get_context(coap));

    (void)received;
    (void)id;
    session->settings->events->heard(session->settings->user, session);
}

static void on_nack(coap_session_t *coap, const coap_pdu_t *sent, const coap_nack_reason_t reason,
                    const coap_mid_t id)
{
    struct session *session = coap_get_app_data(coap_session_get_context(coap));

    /* Over UDP a ping is answered with a reset (RFC 7252 section 4.3). */
    if (reason == COAP_NACK_RST && sent && coap_pdu_get_code(sent) == COAP_EMPTY_CODE)
        on_pong(coap, sent, id);
    else if (reason == COAP_NACK_ICMP_ISSUE)
        set_broken(session, "cannot reach the server");
}

static int on_event(coap_session_t *coap, const coap_event_t event)
{
    struct session *session = coap_get_app_data(coap_session_get_context(coap));

    if (event == COAP_EVENT_TCP_FAILED)
        set_broken(session, "cannot connect to the server");
    else if (event == COAP_EVENT_DTLS_CLOSED || event == COAP_EVENT_DTLS_ERROR ||
             event == COAP_EVENT_TCP_CLOSED || event == COAP_EVENT_SESSION_FAILED)
        set_broken(session, session->state == SESSION_READY ? "the server closed the session"
                                                            : "the handshake failed");
    return 0;
}

static void follow_state(struct session *session)
{
    coap_session_state_t state = coap_session_get_state(session->coap);

    if (state == COAP_SESSION_STATE_NONE)
        set_broken(session, "the session was lost");
    if (state != COAP_SESSION_STATE_ESTABLISHED || session->state != SESSION_CONNECTING)
        return;
    if (session->secure && !session->tls.established) {
        set_broken(session, "libcoap bypassed the (D)TLS settings");
        return;
    }
    coap_session_set_max_retransmit(session->coap, 4);
    set_state(session, SESSION_READY);
}

/* Not coap_io_process, which would set libcoap's timer twice for every datagram. */
static bool serve_events(struct session *session)
{
    struct epoll_event events[2]; /* of the socket and of the timer */
    int count = epoll_wait(coap_context_get_coap_fd(session->context), events, COUNT_OF(events), 0);

    if (count <= 0)
        return false;
    /* OpenSSL takes an error that others left in its queue for one of this session's. */
    if (session->secure)
        ERR_clear_error();
    active = session;
    coap_io_do_epoll(session->context, events, (size_t)count);
    active = NULL;
    follow_state(session);
    return true;
}

static void on_ready(void *user, uint32_t events)
{
    struct session *session = user;

    (void)events;
    for (int i = 0; i < READS_PER_WAKE_UP && session->state < SESSION_BROKEN; i++)
        if (!serve_events(session))
            break;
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
        session->context = session_tls_new_context(&session->tls, !session->reliable, error);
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

static bool connect_to(struct session *session, const struct address *address, struct error *error)
{
    static const coap_proto_t protocols[2][2] = { { COAP_PROTO_UDP, COAP_PROTO_DTLS },
                                                  { COAP_PROTO_TCP, COAP_PROTO_TLS } };
    coap_address_t remote;

    coap_address_init(&remote);
    remote.size = address_len(address);
    memcpy(&remote.addr, address, remote.size);
    ERR_clear_error();
    errno = 0;
    session->coap = coap_new_client_session(session->context, NULL, &remote,
                                            protocols[session->reliable][session->secure]);
    if (!session->coap)
        return fail(error, "cannot reach the server: %s", errno ? strerror(errno) : "no session");
    if (!session->reliable)
        coap_session_set_mtu(session->coap, MTU);
    coap_session_set_nstart(session->coap, DOC_PACING_MAX_WINDOW);
    coap_session_set_max_retransmit(session->coap, HANDSHAKE_RETRANSMISSIONS_MAX);
    arm_timers(session);
    follow_state(session);
    return true;
}

struct session *session_new(const struct session_settings *settings, const struct address *address,
                            struct error *error)
{
    struct session *session = calloc(1, sizeof *session);
    enum scheme scheme = settings->uri->scheme;

    if (!session) {
        fail(error, "out of memory");
        return NULL;
    }
    session->settings = settings;
    session->secure = scheme == SCHEME_COAPS || scheme == SCHEME_COAPS_TCP;
    session->reliable = scheme == SCHEME_COAP_TCP || scheme == SCHEME_COAPS_TCP;
    session->tls = (struct session_tls){ .settings = settings, .session = session };
    if (open_context(session, error) && connect_to(session, address, error))
        return session;
    session_free(session);
    return NULL;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    session->state = SESSION_BROKEN; /* closing is no news */
    watch_fini(&session->watch);
    coap_session_release(session->coap);
    coap_free_context(session->context);
    free(session);
}

enum session_state session_state(const struct session *session)
{
    return session->state;
}

const char *session_problem(const struct session *session)
{
    return session->problem.text;
}

bool session_send(struct session *session, const struct doc_coap_message *m, struct wire_size *size)
{
    uint8_t sent[MTU + EMPTY_MESSAGE_LEN];
    coap_pdu_t *pdu =
        coap_pdu_init((coap_pdu_type_t)m->header.type, (coap_pdu_code_t)m->header.code,
                      coap_new_message_id(session->coap), MTU);
    /* Measured again, because libcoap adds a Hop-Limit to requests for a proxy. */
    size_t len = pdu && fill_pdu(pdu, m) ? serialize(pdu, sent, sizeof sent) : 0;

    if (len == 0) {
        coap_delete_pdu(pdu);
        *size = (struct wire_size){ 0 };
        return true; /* like a lost datagram; the session is sound */
    }
    if (session->secure)
        ERR_clear_error();
    session->tls.written = 0;
    errno = 0;
    if (coap_send(session->coap, pdu) == COAP_INVALID_MID && errno != EAGAIN && errno != ENOBUFS) {
        char why[128];

        text_format(why, sizeof why, "cannot reach the server: %s",
                    errno ? strerror(errno) : "sending failed");
        set_broken(session, why);
        return false;
    }
    *size = count_message(session, true, framed_len(session, len, m->header.token_len));
    if (m->header.type == DOC_COAP_CON)
        arm_timers(session);
    return true;
}

void session_ping(struct session *session)
{
    if (coap_session_send_ping(session->coap) != COAP_INVALID_MID)
        count_message(session, true, framed_len(session, EMPTY_MESSAGE_LEN, 0));
    arm_timers(session);
}

void session_repeat_hello(struct session *session)
{
    coap_tls_library_t library;

    if (session->secure && !session->reliable)
        session_tls_repeat_hello(&session->tls, coap_session_get_tls(session->coap, &library));
}
