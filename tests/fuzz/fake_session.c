#include <stdlib.h>

#include "daemon/upstream/coap/session.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

enum upset { BREAK, DISTRUST, HEAR, REFUSE_NEXT, STALL_NEXT, UPSET_COUNT };

struct session {
    const struct session_settings *settings;
    struct address address;
    enum session_state state;
    size_t place;
};

void (*on_session_sent)(size_t place, const struct address *to, struct piece datagram);

static struct session *sessions[SESSION_PLACES];
static bool refuses_next, stalls_next;
static uint16_t next_id;

void sessions_reset(void)
{
    for (size_t i = 0; i < SESSION_PLACES; i++)
        CHECK(!sessions[i]);
    refuses_next = stalls_next = false;
    next_id = 0;
}

static void set_state(struct session *session, enum session_state state)
{
    session->state = state;
    session->settings->events->changed(session->settings->user);
}

struct session *session_new(const struct session_settings *settings, const struct address *address,
                            struct error *error)
{
    size_t place = 0;

    if (refuses_next) {
        refuses_next = fail(error, "no session");
        return NULL;
    }
    while (sessions[place])
        CHECK(++place < SESSION_PLACES);
    struct session *session = sessions[place] = malloc(sizeof *session);

    CHECK(session);
    *session = (struct session){ settings, *address, SESSION_CONNECTING, place };
    if (!stalls_next)
        set_state(session, SESSION_READY);
    stalls_next = false;
    return session;
}

void session_free(struct session *session)
{
    if (session)
        sessions[session->place] = NULL;
    free(session);
}

enum session_state session_state(const struct session *session)
{
    return session->state;
}

const char *session_problem(const struct session *session)
{
    CHECK(session->state >= SESSION_BROKEN);
    return "the session broke";
}

bool session_send(struct session *session, const struct doc_coap_message *message,
                  struct wire_size *size)
{
    struct doc_coap_header header = message->header;
    struct doc_coap_writer w;

    CHECK(session->state == SESSION_READY);
    header.id = next_id++;
    doc_coap_begin(&w, message_writer().buf, DOC_DNS_MESSAGE_MAX, &header);
    doc_writer_bytes(&w.out, message->options, message->options_len);
    doc_coap_put_payload(&w, message->payload, message->payload_len);
    *size = (struct wire_size){ .coap = w.out.len };
    on_session_sent(session->place, &session->address, piece_of(w.out.buf, w.out.len));
    return true;
}

void session_ping(struct session *session)
{
    CHECK(session->state == SESSION_READY);
}

void session_repeat_hello(struct session *session)
{
    CHECK(session->state == SESSION_CONNECTING);
}

void session_deliver(size_t place, struct piece datagram)
{
    struct session *session = sessions[place];
    struct doc_coap_message m;

    if (!session || session->state != SESSION_READY ||
        doc_coap_parse(&m, piece_of(datagram.bytes, datagram.len).bytes, datagram.len) != DOC_OK ||
        DOC_COAP_CLASS(m.header.code) < 2)
        return;
    session->settings->events->message(session->settings->user, session, &m,
                                       (struct wire_size){ .coap = datagram.len });
}

void session_upset(uint8_t how)
{
    enum upset upset = (enum upset)(how % UPSET_COUNT);
    struct session *session = sessions[how / UPSET_COUNT % SESSION_PLACES];

    refuses_next |= upset == REFUSE_NEXT;
    stalls_next |= upset == STALL_NEXT;
    if (!session || session->state >= SESSION_BROKEN)
        return;
    if (upset == HEAR)
        session->settings->events->heard(session->settings->user, session);
    else if (upset == BREAK || upset == DISTRUST)
        set_state(session, upset == BREAK ? SESSION_BROKEN : SESSION_UNTRUSTED);
}
