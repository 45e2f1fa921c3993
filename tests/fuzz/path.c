#include "tests/fuzz/path.h"

#include <string.h>

#include "daemon/base/loop.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"

enum doc_status __real_doc_crypto_seal(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                       size_t aad_len, uint8_t *text, size_t len);
enum doc_status __wrap_doc_crypto_seal(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                       size_t aad_len, uint8_t *text, size_t len);

/* Each step is a byte for one of these and an index, a byte for a value, and for some a piece. */
enum step {
    START,
    CANCEL,
    FLOW,
    LOSE,
    ANSWER,
    WAIT,
    RESTART,
    UPSET,
    REPEAT,
    FORGE,
    CHANGE,
    STEP_COUNT
};
enum { STEPS_MAX = 40, KEPT = 256, SEALS_MAX = 2048, RECORDS_MAX = 80, TTL_MIN = 30 };
enum { HEALING_MS = 600000, LONG_WAIT_MS = 100000 };

struct datagram {
    struct piece piece;
    size_t peer;
    bool to_gateway;
};

static struct path {
    const struct path_client *client; /* NULL outside path_run */
    struct service *service;
    struct listener *gateway;
    struct datagram kept[KEPT]; /* a ring */
    size_t sent, passed;
    struct piece changes; /* for the plaintext after the next `unchanged` */
    size_t unchanged;
    bool may_be_fooled, is_forging;
    size_t seal_count;
    size_t bytes_in[PEER_COUNT], bytes_out[PEER_COUNT]; /* of the gateway */
} path;

static void note_seal(const uint8_t *key, const uint8_t *nonce, uint64_t text_hash)
{
    static struct {
        uint64_t use_hash, text_hash;
    } seals[SEALS_MAX];
    uint64_t use_hash = hash_bytes(key, DOC_AEAD_KEY_LEN) ^ hash_bytes(nonce, DOC_AEAD_NONCE_LEN);

    for (size_t i = 0; i < path.seal_count; i++)
        CHECK(seals[i].use_hash != use_hash || seals[i].text_hash == text_hash);
    if (path.seal_count < SEALS_MAX) {
        seals[path.seal_count].use_hash = use_hash;
        seals[path.seal_count++].text_hash = text_hash;
    }
}

enum doc_status __wrap_doc_crypto_seal(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                       size_t aad_len, uint8_t *text, size_t len)
{
    if (path.client)
        note_seal(key, nonce, hash_bytes(text, len));
    path_change_plaintext((struct piece){ text, len });
    return __real_doc_crypto_seal(key, nonce, aad, aad_len, text, len);
}

void path_change_plaintext(struct piece text)
{
    if (path.changes.len < 2 || path.unchanged-- > 0)
        return;
    doc_copy(text.bytes, changed(text, path.changes).bytes, text.len);
    path.changes.len = 0;
    path.may_be_fooled = true;
}

static void keep(struct datagram datagram)
{
    path.kept[path.sent++ % KEPT] = datagram;
    if (path.sent - path.passed > KEPT)
        path.passed++;
}

void path_send(size_t peer, struct piece datagram)
{
    keep((struct datagram){ datagram, peer, true });
}

static void on_gateway_sent(size_t peer, struct piece datagram)
{
    path.bytes_out[peer] += datagram.len;
    CHECK(peer < CLIENT_PEER_COUNT || path.bytes_out[peer] <= 3 * path.bytes_in[peer]);
    keep((struct datagram){ datagram, peer, false });
}

static void deliver(struct datagram d)
{
    if (d.to_gateway) {
        path.bytes_in[d.peer] += d.piece.len;
        datagram_deliver(d.peer, d.piece);
    } else if (d.peer < CLIENT_PEER_COUNT) {
        path.client->receive(d.peer, piece_of(d.piece.bytes, d.piece.len));
    }
}

static void flow(size_t count)
{
    for (clock_advance(2); count > 0 && path.passed < path.sent; count--) {
        deliver(path.kept[path.passed++ % KEPT]);
        clock_advance(2);
    }
}

/* The newest but `age` of those that went this way; an empty one if there is none. */
static struct datagram recent(bool to_gateway, size_t age)
{
    for (size_t i = 1; i <= path.sent && i <= KEPT; i++)
        if (path.kept[(path.sent - i) % KEPT].to_gateway == to_gateway && age-- == 0)
            return path.kept[(path.sent - i) % KEPT];
    return (struct datagram){ piece_of(NULL, 0), 0, to_gateway };
}

/* Without bytes of its own, it is a genuine response, perhaps to another request. */
static void forge(bool to_gateway, uint8_t value, struct piece bytes)
{
    struct datagram request = recent(true, value % 4);

    path.may_be_fooled |= !path.client->has_key;
    path.is_forging = !to_gateway && bytes.len > 0;
    if (bytes.len == 0)
        bytes = recent(to_gateway, value / 4).piece;
    if (to_gateway)
        request.peer = value % PEER_COUNT;
    else if (path.client->is_coap)
        bytes = addressed_to(request.piece, bytes);
    deliver((struct datagram){ bytes, request.peer, to_gateway });
    path.is_forging = false;
}

static void repeat(bool to_gateway, uint8_t age, struct piece changes)
{
    struct datagram d = recent(to_gateway, age);

    path.may_be_fooled |= !path.client->has_key && changes.len > 1;
    d.piece = changed(d.piece, changes);
    deliver(d);
}

/* Each record has the mark, from which their number and their TTL follow. */
static void answer(uint8_t mark)
{
    uint8_t count = mark % RECORDS_MAX;

    upstream_answer(
        upstream_make_response(upstream_oldest_query(), count, mark, TTL_MIN + mark % 8U));
}

void outcome_add_record(struct outcome *outcome, const uint8_t *data, size_t len, uint32_t ttl)
{
    if (path.may_be_fooled)
        return;
    CHECK(len == 4 && data[2] == (uint8_t)outcome->letter && ttl <= TTL_MIN + data[1] % 8U);
    CHECK(outcome->count++ == 0 || data[1] == outcome->mark);
    outcome->mark = data[1];
}

void outcome_finish(const struct outcome *outcome)
{
    CHECK(!path.is_forging || !path.client->has_key || path.may_be_fooled);
    CHECK(outcome->count == outcome->mark % RECORDS_MAX);
}

static void cancel_all(void)
{
    for (size_t i = 0; i < LOOKUP_COUNT; i++)
        path.client->cancel(i);
}

/* Nobody waits for days, and the retries would take too long here. */
static void wait_for(uint64_t ms)
{
    if (ms > LONG_WAIT_MS)
        cancel_all();
    clock_advance(ms);
}

static void take_step(struct doc_reader *input)
{
    static const char *const names[] = { "a.example.org", "b.example.org", "c.example.org" };
    uint8_t choice = doc_reader_u8(input), value = doc_reader_u8(input);
    size_t index = choice / STEP_COUNT % LOOKUP_COUNT;

    switch ((enum step)(choice % STEP_COUNT)) {
    case START:
        path.client->start(index, names[value % 4 % COUNT_OF(names)], value / 4);
        break;
    case CANCEL:
        path.client->cancel(index);
        break;
    case FLOW:
        flow(value);
        break;
    case LOSE:
        path.passed += path.passed < path.sent;
        break;
    case ANSWER:
        answer(value);
        break;
    case WAIT:
        wait_for(UINT64_C(1) << value % (index ? 28 : 17));
        break;
    case RESTART:
        path.gateway = gateway_restart(path.service, path.gateway, value % 2);
        break;
    case UPSET:
        path.client->upset(value);
        break;
    case REPEAT:
        repeat(index > 0, value, take_piece(input));
        break;
    case FORGE:
        forge(index > 0, value, take_piece(input));
        break;
    default:
        path.changes = take_piece(input);
        path.unchanged = value % 8;
    }
}

static void heal(void)
{
    uint64_t deadline_ms = now_ms() + HEALING_MS;

    path.changes.len = 0;
    for (uint64_t pause_ms = 1; path.client->is_waiting();) {
        CHECK(now_ms() < deadline_ms);
        if (path.client->has_streams && path.may_be_fooled && pause_ms > 100)
            break;
        flow(KEPT);
        if (upstream_oldest_query().len > 0) {
            answer(1);
        } else if (path.passed == path.sent) {
            clock_advance(pause_ms);
            pause_ms += pause_ms < 100 ? pause_ms : 0;
        }
    }
}

void path_open(const char *listen)
{
    path = (struct path){ .service = service_start_with(listen) };
    on_datagram_sent = on_gateway_sent;
    path.gateway = gateway_open(path.service);
}

void path_run(const struct path_client *client, struct doc_reader *input)
{
    path.client = client;
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++)
        take_step(input);
    heal();
    cancel_all();
    path.client = NULL;
}

void path_close(void)
{
    path.gateway->ops->free(path.gateway);
    service_stop();
}

static void seed_steps(const uint8_t *steps, size_t len)
{
    doc_writer_bytes(&seed, steps, len);
}

#define SEED_STEPS(...)                                                                            \
    seed_steps((const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

static void seed_forgery(size_t kind)
{
    struct piece body = upstream_make_response(sample_query(1), 1, 1, 1);
    struct doc_representation content = { body.bytes, body.len, DOC_FORMAT_DNS, 5, "tag" };
    const struct doc_response responses[] = {
        doc_response_challenge((const uint8_t *)"an echo"),
        doc_response_error(DOC_COAP_UNSUPPORTED_FORMAT, NULL),
        doc_response_error(DOC_COAP_BAD_REQUEST, "\1\142no"),
        doc_response_select(&(struct doc_selection){ .block2.szx = DOC_COAP_SZX_MAX }, &content),
    };

    SEED_STEPS(FORGE, 0);
    seed_coap_response(responses[kind % COUNT_OF(responses)]);
}

void path_make_seeds(const uint8_t *settings, size_t count, bool is_coap)
{
    for (size_t i = 0; i < count; i++) {
        /* Two lookups at once, a new answer after the first expires, and a restart. */
        SEED_STEPS(settings[i], START, 4, START + STEP_COUNT, 1, FLOW, 30, ANSWER, 3, ANSWER,
                   i % 2 ? 70 : 2, FLOW, 200, WAIT, 15, WAIT, 11, START + STEP_COUNT, 0, FLOW, 9,
                   ANSWER, i % 2 ? 3 : 4, FLOW, 20, RESTART, 0, LOSE, 0, START, 2);
        seed_save();
        SEED_STEPS(settings[i], START, 0, FLOW, 0);
        if (is_coap)
            seed_forgery(i);
        SEED_STEPS(FLOW, 2, LOSE, 0, WAIT, 12, START, 128, FLOW, 30, REPEAT, 0, 2, 9, 1,
                   REPEAT + STEP_COUNT, 1, 0, CHANGE, 0, 2, 7, 1, ANSWER, 1, FLOW, 9, FORGE, 0, 0,
                   FORGE + STEP_COUNT, 2, 0, UPSET, (uint8_t)i, START, 1);
        seed_save();
        /* The answer expires, and changes, between two of its blocks. */
        SEED_STEPS(settings[i], START, 0, FLOW, 30, ANSWER, 70, FLOW, 1, WAIT, 15, WAIT, 12,
                   RESTART, 0, FLOW, 200, ANSWER, 70 + RECORDS_MAX);
        seed_save();
        /* In a working session, a changed question and answer. The places suit QUIC's framing. */
        SEED_STEPS(settings[i], START, 0, FLOW, 30, ANSWER, 1, FLOW, 30, WAIT, 7, FLOW, 9, CHANGE,
                   0, 2, (uint8_t)(6 + i % 4 * 2), 1, START, 1, FLOW, 30, CHANGE, 0, 2,
                   (uint8_t)(10 + i), 1, ANSWER, 1, FLOW, 9);
        seed_save();
    }
}
