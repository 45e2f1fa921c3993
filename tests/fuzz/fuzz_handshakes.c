/*
 * The gateway's EDHOC sessions, with messages in any order, repeated and changed. A protected
 * response is for a request of its own session, and no nonce of a session protects two texts.
 */
#include "src/coap/uri.h"
#include "src/edhoc/transport.h"
#include "src/exchange/exchange.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/keys.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"
#include "tests/unit/support/nonces.h"

/* Each step is a byte for one of these and a session, a byte for a value, and changes. */
enum step { MESSAGE_1, MESSAGE_3, COMBINED, ASK, REPEAT, ANSWER, WAIT, RESTART, STEP_COUNT };
enum { SESSION_COUNT = 2, STEPS_MAX = 24 };

static struct world {
    struct service *service;
    struct listener *listener;
    struct session {
        struct doc_edhoc handshake;
        struct piece message_3; /* empty until the handshake has got that far */
        struct doc_oscore_context context;
        uint64_t sequence;
    } sessions[SESSION_COUNT];
    struct sent {
        struct piece datagram;
        struct doc_oscore_context context;
        struct doc_attempt attempt; /* no Partial IV if it was not protected */
    } sent[STEPS_MAX];
    uint8_t sent_count;
    struct piece reply; /* the payload of the last unprotected response */
} world;

static struct nonces nonces[SESSION_COUNT];

static void check_protected(const struct doc_coap_message *outer,
                            const struct doc_oscore_option *option)
{
    for (size_t i = 0; i < world.sent_count; i++) {
        const struct sent *sent = &world.sent[i];
        struct doc_coap_message copy = *outer;
        struct doc_coap_message inner;

        copy.payload = piece_of(outer->payload, outer->payload_len).bytes;
        if (sent->attempt.binding.piv.len == 0 ||
            doc_oscore_open(&sent->context, &sent->attempt.binding, &option->piv, &copy, &inner) !=
                DOC_OK)
            continue;
        CHECK(nonces_note(&nonces[sent->context.recipient_id.bytes[0]], outer,
                          &sent->attempt.binding));
        return;
    }
    check_failed("a protected response opens", __FILE__, __LINE__);
}

static void on_sent(size_t peer, struct piece datagram)
{
    struct doc_oscore_option option;
    struct doc_coap_message m;

    (void)peer;
    CHECK(doc_coap_parse(&m, datagram.bytes, datagram.len) == DOC_OK);
    if (doc_oscore_read_option(&m, &option) == DOC_OK)
        check_protected(&m, &option);
    else
        world.reply = piece_of(m.payload, m.payload_len);
}

static void deliver(struct sent sent, struct piece changes)
{
    world.sent[world.sent_count++] = sent;
    world.reply = piece_of(NULL, 0);
    datagram_deliver(0, changed(sent.datagram, changes));
}

static void post(const struct doc_oscore_field *id, struct piece message, struct piece changes)
{
    struct doc_coap_header header = { .code = DOC_COAP_POST, .id = world.sent_count };
    struct doc_coap_writer w;

    doc_coap_begin(&w, message_writer().buf, DATAGRAM_MAX, &header);
    doc_coap_put_path(&w, DOC_EDHOC_PATH);
    doc_writer_u8(&w.out, DOC_COAP_PAYLOAD_MARKER);
    doc_edhoc_put_prefix(&w.out, id);
    doc_writer_bytes(&w.out, message.bytes, message.len);
    deliver((struct sent){ .datagram = piece_of(w.out.buf, w.out.len) }, changes);
}

/* The session's number is its connection ID. It goes on to write message_3, if it can. */
static void begin(uint8_t number, struct piece changes)
{
    struct session *s = &world.sessions[number];
    struct doc_writer w = message_writer();
    uint8_t random[DOC_CURVE_LEN] = { 1, world.sent_count };

    CHECK(doc_edhoc_write_1(&s->handshake, random, &(struct doc_oscore_field){ 1, { number } },
                            (struct doc_span){ 0 }, &w) == DOC_EDHOC_OK);
    post(NULL, piece_of(w.buf, w.len), changes);
    w = message_writer();
    bool ok =
        doc_edhoc_read_2(&s->handshake, identity_of(GATEWAY)->credential,
                         (struct doc_span){ world.reply.bytes, world.reply.len }) == DOC_EDHOC_OK &&
        doc_edhoc_write_3(&s->handshake, identity_of(DEVICE), &w) == DOC_EDHOC_OK &&
        doc_edhoc_export(&s->handshake, &s->context) == DOC_EDHOC_OK;

    CHECK(ok || changes.len > 1);
    s->message_3 = piece_of(w.buf, ok ? w.len : 0);
}

/* Sequence numbers run on across a session's handshakes, so that one list of nonces will do. */
static void ask(struct session *s, bool combined, uint8_t sample, struct piece changes)
{
    struct piece query = sample_query(sample);
    struct doc_endpoint endpoint = { .method = DOC_COAP_FETCH, .oscore = &s->context };
    struct doc_exchange x = { .endpoint = &endpoint,
                              .request = query.bytes,
                              .request_len = query.len,
                              .request_format = DOC_FORMAT_DNS };
    struct sent sent = { .context = s->context };
    struct doc_writer w = message_writer();
    struct doc_coap_message m;

    CHECK(doc_exchange_write(&x, &(struct doc_coap_header){ .id = world.sent_count }, s->sequence++,
                             w.buf, w.cap, &w.len, &sent.attempt) == DOC_OK);
    CHECK(doc_coap_parse(&m, piece_of(w.buf, w.len).bytes, w.len) == DOC_OK);
    if (combined)
        CHECK(doc_edhoc_combine(&m, (struct doc_span){ s->message_3.bytes, s->message_3.len },
                                w.buf, w.cap, &w.len) == DOC_OK);
    sent.datagram = piece_of(w.buf, w.len);
    deliver(sent, changes);
}

static void take_step(struct doc_reader *input)
{
    uint8_t choice = doc_reader_u8(input);
    uint8_t value = doc_reader_u8(input);
    struct piece changes = take_piece(input);
    uint8_t number = choice / STEP_COUNT % SESSION_COUNT;
    struct session *s = &world.sessions[number];
    enum step step = (enum step)(choice % STEP_COUNT);

    if (step == MESSAGE_1)
        begin(number, changes);
    else if (step == MESSAGE_3 && s->message_3.len > 0)
        post(&s->context.sender_id, s->message_3, changes);
    else if ((step == COMBINED || step == ASK) && s->message_3.len > 0)
        ask(s, step == COMBINED, value, changes);
    else if (step == REPEAT && world.sent_count > 0)
        deliver(world.sent[value % world.sent_count], changes);
    else if (step == ANSWER)
        upstream_answer(upstream_make_response(upstream_oldest_query(), 1, value, value));
    else if (step == WAIT)
        clock_advance(UINT64_C(1) << value % 32);
    else if (step == RESTART)
        world.listener = gateway_restart(world.service, world.listener, value % 2);
}

static void run(struct doc_reader *input)
{
    world = (struct world){ .service = service_start() };
    world.listener = gateway_open(world.service);
    on_datagram_sent = on_sent;
    for (size_t i = 0; i < SESSION_COUNT; i++)
        nonces[i].count = 0;
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++)
        take_step(input);
    world.listener->ops->free(world.listener);
    service_stop();
}

static void make_seeds(void)
{
    for (unsigned third = MESSAGE_3; third <= COMBINED; third++) {
        for (unsigned other = 0; other < STEP_COUNT; other++) {
            const unsigned steps[] = { MESSAGE_1, third, other, ASK, ANSWER, REPEAT };

            for (size_t i = 0; i < COUNT_OF(steps); i++) {
                doc_writer_u8(&seed, (uint8_t)steps[i]);
                doc_writer_u8(&seed, 1);
                seed_piece("\2\1", steps[i] == REPEAT ? 2 : 0);
            }
            seed_save();
        }
    }
}

FUZZ_TARGET(handshakes, run, make_seeds)
