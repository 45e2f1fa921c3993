/* The coap:// listener and its resolver, under any order of datagrams, answers and time. */
#include <string.h>

#include "daemon/gateway/call.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"
#include "tests/unit/support/nonces.h"

/* Each step is a byte for one of these and a peer, and then what that needs. */
enum step { PLAIN, PROTECTED, ECHOING, REPEAT, SETTLE, ANSWER, WAIT, RESTART, STEP_COUNT };
enum { STEPS_MAX = 64 };

static struct world {
    struct service *service;
    struct listener *listener;
    uint64_t sequence;
    struct sent {
        struct piece datagram;
        struct doc_oscore_binding binding; /* no Partial IV if it was not protected */
    } sent[STEPS_MAX];
    size_t sent_count;
    struct {
        size_t bytes_in, bytes_out;
        struct piece echo;
        bool has_echoed;
        uint16_t confirmable_id;
    } peers[PEER_COUNT];
} world;

static struct nonces nonces;

static void check_content(const struct doc_coap_message *m)
{
    struct doc_coap_option block;
    uint32_t format = 0;

    doc_coap_find_uint(m, DOC_COAP_CONTENT_FORMAT, &format);
    if (format == DOC_FORMAT_DNS && !doc_coap_find(m, DOC_COAP_BLOCK2, &block))
        CHECK(doc_dns_validate(m->payload, m->payload_len) == DOC_OK);
}

/* It must be the response to one of the requests. */
static struct doc_coap_message open_response(const struct doc_coap_message *outer,
                                             const struct doc_oscore_option *option)
{
    for (size_t i = world.sent_count; i-- > 0;) {
        const struct doc_oscore_binding *binding = &world.sent[i].binding;
        struct doc_coap_message copy = *outer;
        struct doc_coap_message inner;

        copy.payload = piece_of(outer->payload, outer->payload_len).bytes;
        if (binding->piv.len > 0 &&
            doc_oscore_open(device_context(), binding, &option->piv, &copy, &inner) == DOC_OK) {
            CHECK(nonces_note(&nonces, outer, binding));
            return inner;
        }
    }
    check_failed("a protected response opens", __FILE__, __LINE__);
}

static void on_sent(size_t peer, struct piece datagram)
{
    struct doc_coap_message m;
    struct doc_oscore_option option;
    struct doc_coap_option echo;

    CHECK(peer < PEER_COUNT && datagram.len <= MESSAGE_MAX);
    CHECK(doc_coap_parse(&m, datagram.bytes, datagram.len) == DOC_OK);
    world.peers[peer].bytes_out += datagram.len;
    CHECK(peer < ALLOWED_PEER_COUNT || world.peers[peer].has_echoed ||
          world.peers[peer].bytes_out <= AMPLIFICATION_MAX * world.peers[peer].bytes_in);
    if (m.header.type == DOC_COAP_CON)
        world.peers[peer].confirmable_id = m.header.id;
    if (doc_oscore_read_option(&m, &option) == DOC_OK)
        m = open_response(&m, &option);
    else
        CHECK(peer < ALLOWED_PEER_COUNT || DOC_COAP_CLASS(m.header.code) != 2);
    if (doc_coap_find(&m, DOC_COAP_ECHO, &echo))
        world.peers[peer].echo = piece_of(echo.value, echo.len);
    check_content(&m);
}

static void send_from(size_t peer, struct sent sent)
{
    world.sent[world.sent_count++] = sent;
    world.peers[peer].bytes_in += sent.datagram.len;
    datagram_deliver(peer, sent.datagram);
}

static struct piece with_option(struct piece plain, uint16_t number, struct piece value)
{
    struct doc_coap_option option = { 0 };
    struct doc_coap_message m;
    struct doc_coap_writer w;
    bool is_put = false;

    if (doc_coap_parse(&m, plain.bytes, plain.len) != DOC_OK)
        return plain;
    doc_coap_begin(&w, message_writer().buf, DATAGRAM_MAX, &m.header);
    while (doc_coap_next_option(&m, &option)) {
        if (!is_put && option.number >= number)
            doc_coap_put_option(&w, number, value.bytes, value.len);
        is_put = option.number >= number;
        if (option.number != number)
            doc_coap_put_option(&w, option.number, option.value, option.len);
    }
    if (!is_put)
        doc_coap_put_option(&w, number, value.bytes, value.len);
    doc_coap_put_payload(&w, m.payload, m.payload_len);
    return piece_of(w.out.buf, w.out.len);
}

static struct piece with_echo(size_t peer, struct piece plain)
{
    struct piece echo = world.peers[peer].echo;

    return echo.len > 0 ? with_option(plain, DOC_COAP_ECHO, echo) : plain;
}

/* Numbers are used in turn, but each pair goes out in reverse, as if one overtook the other. */
static void send_protected(size_t peer, struct piece plain)
{
    struct piece echo = world.peers[peer].echo;
    struct sent sent;

    if (echo.len > 0 && memmem(plain.bytes, plain.len, echo.bytes, echo.len))
        world.peers[peer].has_echoed = true;
    sent.datagram = protect_request(plain, world.sequence++ ^ 1, &sent.binding);
    send_from(peer, sent);
}

static void settle(size_t peer, bool accept)
{
    uint8_t empty[4] = { accept ? 0x60 : 0x70 };

    doc_store_u16(empty + 2, world.peers[peer].confirmable_id);
    send_from(peer, (struct sent){ .datagram = piece_of(empty, sizeof empty) });
}

static void take_step(struct doc_reader *input)
{
    uint8_t choice = doc_reader_u8(input);
    size_t peer = choice / STEP_COUNT % PEER_COUNT;
    enum step step = (enum step)(choice % STEP_COUNT);

    if (step == PLAIN)
        send_from(peer, (struct sent){ .datagram = take_piece(input) });
    else if (step == PROTECTED)
        send_protected(peer, take_piece(input));
    else if (step == ECHOING)
        send_protected(peer, with_echo(peer, take_piece(input)));
    else if (step == REPEAT && world.sent_count > 0)
        send_from(peer, world.sent[doc_reader_u8(input) % world.sent_count]);
    else if (step == SETTLE)
        settle(peer, choice < 128);
    else if (step == ANSWER)
        upstream_answer_from(input);
    else if (step == WAIT)
        clock_advance(UINT64_C(1) << doc_reader_u8(input) % 20);
    else if (step == RESTART)
        world.listener = gateway_restart(world.service, world.listener, peer % 2);
}

static void run_with(struct service *service, struct doc_reader *input)
{
    world = (struct world){ .service = service };
    nonces.count = 0;
    on_datagram_sent = on_sent;
    world.listener = gateway_open(world.service);
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++)
        take_step(input);
    world.listener->ops->free(world.listener);
    service_stop();
}

static void run(struct doc_reader *input)
{
    run_with(service_start(), input);
}

static void run_limited(struct doc_reader *input)
{
    run_with(service_start_with(COAP_LISTENER "RateLimit=2/5s\n"), input);
}

static void seed_request(enum step step, size_t peer, struct piece request)
{
    doc_writer_u8(&seed, (uint8_t)(step + STEP_COUNT * peer));
    seed_piece(request.bytes, request.len);
}

static void make_seeds(void)
{
    static const uint8_t pause[] = { WAIT, 10 };
    static const uint8_t ending[] = { REPEAT, 1, WAIT, 16, ANSWER, 0, 90, 9, WAIT, 12, SETTLE };

    for (size_t i = 0; i < REQUEST_COUNT; i++) {
        size_t peer = i / 3 % PEER_COUNT;

        seed_request(i % 5 ? PROTECTED : PLAIN, peer, sample_request(i));
        doc_writer_bytes(&seed, pause, sizeof pause);
        seed_request(ECHOING, peer, sample_request(i));
        doc_writer_bytes(&seed, pause, i % 2 * sizeof pause);
        doc_writer_u8(&seed, ANSWER);
        upstream_seed_sample(i);
        doc_writer_bytes(&seed, ending, sizeof ending);
        seed_save();
    }
}

/* Each try has a token of its own, and comes from one of two peers in turn. */
static void make_retry_seeds(void)
{
    static const uint8_t pause[] = { WAIT, 7 };
    static const uint8_t ending[] = { WAIT, 12, ANSWER, 0, 90, 9, WAIT, 12 };

    for (size_t i = 0; i < REQUEST_COUNT; i++) {
        for (uint8_t try = 0; try < 8; try++) {
            struct piece request = sample_request(i + try / 4 * (size_t)3);

            request.bytes[0] |= DOC_COAP_NON << 4;
            request.bytes[4] = try;
            if (i % 2 && try % 4 > 0)
                request = with_option(request, DOC_COAP_NO_RESPONSE, piece_of(NULL, 0));
            seed_request(ECHOING, (i + try % 2) % PEER_COUNT, request);
            doc_writer_bytes(&seed, pause, sizeof pause);
        }
        doc_writer_bytes(&seed, ending, sizeof ending);
        seed_save();
    }
}

FUZZ_TARGET(gateway, run, make_seeds)
FUZZ_TARGET(retries, run_limited, make_retry_seeds)
