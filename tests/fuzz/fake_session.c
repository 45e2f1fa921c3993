#include "daemon/upstream/coap/session.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

enum upset { BREAK, DISTRUST, HEAR, REFUSE_NEXT, STALL_NEXT, UPSET_COUNT };

struct session {
    struct connection base;
    size_t place;
};

void (*on_session_sent)(size_t place, const struct address *to, struct piece datagram);

static struct connection *sessions[SESSION_PLACES];
static bool refuses_next, stalls_next;
static uint16_t next_id;

void sessions_reset(void)
{
    for (size_t i = 0; i < SESSION_PLACES; i++)
        CHECK(!sessions[i]);
    refuses_next = stalls_next = false;
    next_id = 0;
}

static size_t *place_of(struct connection *c)
{
    return &CONTAINER_OF(c, struct session, base)->place;
}

static void open_session(struct connection *c)
{
    size_t *place = place_of(c);

    while (sessions[*place])
        CHECK(++*place < SESSION_PLACES);
    sessions[*place] = c;
    if (refuses_next)
        connection_fail(c, FAILURE_UNREACHABLE, "no session");
    else if (!stalls_next)
        connection_ready(c);
    refuses_next = stalls_next = false;
}

static bool takes_messages(const struct connection *c)
{
    return c && c->state != CONNECTION_OPENING && c->state != CONNECTION_ENDED;
}

static void ping(struct connection *c)
{
    CHECK(takes_messages(c));
}

static void close_session(struct connection *c)
{
    sessions[*place_of(c)] = NULL;
}

const struct connection_ops session_ops = { sizeof(struct session), open_session, ping,
                                            close_session };

struct wire_size session_send(struct connection *c, const struct doc_coap_message *message)
{
    struct doc_coap_header header = message->header;
    struct doc_coap_writer w;

    CHECK(takes_messages(c));
    header.id = next_id++;
    doc_coap_begin(&w, message_writer().buf, DOC_DNS_MESSAGE_MAX, &header);
    doc_writer_bytes(&w.out, message->options, message->options_len);
    doc_coap_put_payload(&w, message->payload, message->payload_len);
    on_session_sent(*place_of(c), &c->remote, piece_of(w.out.buf, w.out.len));
    return (struct wire_size){ .coap = w.out.len };
}

void session_deliver(size_t place, struct piece datagram)
{
    struct connection *c = sessions[place];
    struct doc_coap_message m;

    if (takes_messages(c) &&
        doc_coap_parse(&m, piece_of(datagram.bytes, datagram.len).bytes, datagram.len) == DOC_OK &&
        DOC_COAP_CLASS(m.header.code) >= 2)
        session_owner(c)->on_message(c, &m, (struct wire_size){ .coap = datagram.len });
}

void session_upset(uint8_t how)
{
    enum upset upset = (enum upset)(how % UPSET_COUNT);
    struct connection *c = sessions[how / UPSET_COUNT % SESSION_PLACES];

    refuses_next |= upset == REFUSE_NEXT;
    stalls_next |= upset == STALL_NEXT;
    if (upset == HEAR && takes_messages(c))
        connection_heard(c);
    else if (c && (upset == BREAK || upset == DISTRUST))
        connection_fail(c, upset == BREAK ? FAILURE_UNREACHABLE : FAILURE_CERTIFICATE, "it broke");
}
