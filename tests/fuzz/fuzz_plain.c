/*
 * The dns:// upstream over UDP and TCP, with the input as its server. Only a valid response to the
 * question is passed on, one from another socket or with another ID or question never counts, and
 * every lookup ends once the server behaves.
 */
#include <string.h>

#include "daemon/format/edns.h"
#include "daemon/upstream/transports.h"
#include "src/dns/builder.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"

enum { LOOKUPS = 3, QUERIES_KEPT = 8, EDNS_COOKIE = 10, CLIENT_COOKIE_LEN = 8 };
enum { START, CANCEL, WAIT, UPSET, ANSWER, ANSWER_WITH_TAIL, FORGE, NOISE, STEP_COUNT };
enum { OTHER_ID, OTHER_QUESTION, OTHER_SOCKET, FORGERY_COUNT };

struct sent {
    size_t socket;
    bool on_stream;
    struct piece query;
};

static struct plain {
    struct upstream *upstream;
    struct open_lookup {
        struct upstream_request *request;
        struct piece query;
    } lookups[LOOKUPS];
    struct sent sent[QUERIES_KEPT];
    size_t sent_count;
    bool id_was_used[UINT16_MAX + 1];
    bool is_forging;
} plain;

static void note_query(size_t socket, bool on_stream, struct piece query)
{
    CHECK(doc_dns_validate(query.bytes, query.len) == DOC_OK);
    plain.id_was_used[doc_load_u16(query.bytes)] = true;
    plain.sent[plain.sent_count++ % QUERIES_KEPT] = (struct sent){ socket, on_stream, query };
}

static void on_sent(size_t socket, bool on_stream, struct piece bytes)
{
    struct doc_reader r = { .buf = bytes.bytes, .len = bytes.len };

    while (r.pos < r.len) {
        size_t len = on_stream ? doc_reader_u16(&r) : r.len;
        const uint8_t *query = doc_reader_take(&r, len);

        CHECK(query);
        note_query(socket, on_stream, piece_of(query, len));
    }
}

static void on_reply(void *user, const struct upstream_reply *reply)
{
    struct open_lookup *lookup = user;

    CHECK(lookup->request && !plain.is_forging && !reply->more);
    lookup->request = NULL;
    if (reply->message) {
        CHECK(doc_dns_validate(reply->message, reply->len) == DOC_OK);
        CHECK(doc_dns_answers(reply->message, reply->len, lookup->query.bytes, lookup->query.len));
    } else {
        CHECK(reply->code != FAILURE_NONE && is_printable(reply->failure));
    }
}

static void cancel(struct open_lookup *lookup)
{
    if (lookup->request)
        plain.upstream->ops->cancel(lookup->request);
    lookup->request = NULL;
}

static void start(struct open_lookup *lookup, uint8_t sample)
{
    struct error error;

    cancel(lookup);
    lookup->query = sample_query(sample % SAMPLE_COUNT);
    struct upstream_query query = { lookup->query.bytes, lookup->query.len, .on_reply = on_reply,
                                    .user = lookup };

    lookup->request = plain.upstream->ops->start(plain.upstream, &query, &error);
    CHECK(lookup->request);
}

static void deliver(const struct sent *to, struct piece message)
{
    struct doc_writer w = message_writer();

    if (to->on_stream)
        doc_writer_u16(&w, (uint16_t)message.len);
    doc_writer_bytes(&w, message.bytes, message.len);
    client_socket_deliver_to(to->socket, piece_of(w.buf, w.len));
}

/* No records, but OPT and a server cookie if the query allows. `rcode` may be an extended one. */
static struct piece response_to(struct piece query, uint16_t flags, uint8_t rcode, bool with_edns)
{
    struct doc_writer w = message_writer();
    struct doc_dns_question question;
    struct doc_dns_builder b;
    struct doc_dns_record opt;
    struct doc_reader cookie;
    uint8_t both[2 * CLIENT_COOKIE_LEN] = { 0 };

    CHECK(doc_dns_get_question(query.bytes, query.len, &question));
    doc_dns_build_begin(&b, w.buf, w.cap, doc_load_u16(query.bytes),
                        (uint16_t)(DOC_DNS_QR | flags | (rcode & DOC_DNS_RCODE_MASK)));
    doc_dns_build_question(&b, &question);
    if (with_edns && doc_dns_find_opt(query.bytes, query.len, &opt))
        doc_dns_build_opt(&b, opt.rclass, (uint32_t)(rcode >> 4) << 24);
    if (!edns_find_option(query.bytes, query.len, EDNS_COOKIE, &cookie))
        return piece_of(w.buf, b.writer.len);
    memcpy(both, cookie.buf, CLIENT_COOKIE_LEN);
    return piece_of(w.buf,
                    edns_add_option(w.buf, b.writer.len, w.cap, EDNS_COOKIE, both, sizeof both));
}

/* The right ID and question, and then whatever the input says. */
static void answer_with_tail(const struct sent *to, struct doc_reader *input)
{
    struct piece head = response_to(to->query, 0, 0, false), tail = take_piece(input);
    struct doc_writer w = message_writer();

    doc_writer_bytes(&w, head.bytes, head.len);
    doc_writer_bytes(&w, tail.bytes, tail.len);
    for (size_t count_pos = 7; count_pos < DOC_DNS_HEADER_LEN; count_pos += 2)
        w.buf[count_pos] = doc_reader_u8(input);
    deliver(to, piece_of(w.buf, w.len));
}

static void forge(struct sent to, uint8_t how)
{
    struct piece response = response_to(to.query, 0, 0, true);

    if (how % FORGERY_COUNT == OTHER_ID) {
        while (plain.id_was_used[doc_load_u16(response.bytes)])
            doc_store_u16(response.bytes, (uint16_t)(doc_load_u16(response.bytes) + 1));
    } else if (how % FORGERY_COUNT == OTHER_QUESTION) {
        response.bytes[DOC_DNS_HEADER_LEN + 1] = '_';
    } else {
        const struct sent *other = &plain.sent[how / FORGERY_COUNT % QUERIES_KEPT];

        if (other->socket == to.socket)
            return;
        to = *other;
    }
    /* On a stream, earlier noise may take these bytes for its own rest. */
    plain.is_forging = !to.on_stream;
    deliver(&to, response);
    plain.is_forging = false;
}

static void act_as_server(unsigned step, const struct sent *to, struct doc_reader *input)
{
    if (step == ANSWER) {
        uint8_t how = doc_reader_u8(input);

        deliver(to, response_to(to->query, how & 1 ? DOC_DNS_TC : 0, how / 4, !(how & 2)));
    } else if (step == ANSWER_WITH_TAIL) {
        answer_with_tail(to, input);
    } else if (step == FORGE) {
        forge(*to, doc_reader_u8(input));
    } else {
        struct piece noise = take_piece(input);

        if (noise.len >= 2 && !to->on_stream)
            memcpy(noise.bytes, to->query.bytes, 2);
        client_socket_deliver_to(to->socket, noise); /* an empty one ends a stream */
    }
}

static void pass_time(uint64_t ms)
{
    clock_advance(ms);
    client_streams_connect();
}

static void take_step(struct doc_reader *input)
{
    uint8_t byte = doc_reader_u8(input), value = byte / STEP_COUNT;
    unsigned step = byte % STEP_COUNT;
    struct sent to = plain.sent[(plain.sent_count - 1 - value) % QUERIES_KEPT];

    if (step == START)
        start(&plain.lookups[value % LOOKUPS], doc_reader_u8(input));
    else if (step == CANCEL)
        cancel(&plain.lookups[value % LOOKUPS]);
    else if (step == WAIT)
        clock_advance(UINT64_C(20) * value * value);
    else if (step == UPSET)
        client_socket_upset(value);
    else if (to.socket)
        act_as_server(step, &to, input);
    pass_time(0);
}

static bool is_waiting(void)
{
    for (size_t i = 0; i < LOOKUPS; i++)
        if (plain.lookups[i].request)
            return true;
    return false;
}

static void behave(void)
{
    size_t answered = plain.sent_count;

    for (unsigned second = 0; second < 600 && is_waiting(); second++) {
        pass_time(1000);
        for (; answered < plain.sent_count; answered++) {
            struct sent to = plain.sent[answered % QUERIES_KEPT];

            deliver(&to, response_to(to.query, 0, 0, true));
            if (to.on_stream) /* noise may have spoilt its framing */
                client_socket_deliver_to(to.socket, piece_of("", 0));
        }
    }
    CHECK(!is_waiting());
}

static void run(struct doc_reader *input)
{
    const struct upstream_config *config =
        &config_of(doc_reader_u8(input) % 2
                       ? "[Upstream]\nURI=dns://ns.test\nAddress=192.0.2.9 192.0.2.10\n"
                       : "[Upstream]\nURI=dns://192.0.2.9\n")
             ->upstreams[0];
    struct error error;

    system_reset();
    client_socket_reset();
    on_socket_sent = on_sent;
    memset(&plain, 0, sizeof plain);
    plain.upstream = dns_upstream_new(config, &error);
    CHECK(plain.upstream);
    while (has_input(input))
        take_step(input);
    behave();
    plain.upstream->ops->free(plain.upstream);
    CHECK(!has_timers());
}

static void make_seeds(void)
{
    static const uint8_t setbacks[] = { 1, 3, 4 * DOC_DNS_FORMERR + 2, 4 * 23 /* BADCOOKIE */ };

    for (size_t index = 0; index < SAMPLE_COUNT; index++) {
        uint8_t sample = (uint8_t)index;
        struct piece response = sample_response(sample);
        struct doc_dns_parser parser;

        doc_dns_parse_begin(&parser, response.bytes, response.len);
        size_t tail_len = response.len - parser.reader.pos;
        const uint8_t steps[] = { sample,
                                  START,
                                  sample,
                                  FORGE,
                                  sample,
                                  ANSWER,
                                  setbacks[sample % COUNT_OF(setbacks)],
                                  ANSWER_WITH_TAIL };

        doc_writer_bytes(&seed, steps, sizeof steps);
        seed_piece(response.bytes + parser.reader.pos, tail_len < UINT8_MAX ? tail_len : UINT8_MAX);
        for (size_t section = DOC_DNS_ANSWER; section <= DOC_DNS_ADDITIONAL; section++)
            doc_writer_u8(&seed, (uint8_t)parser.count[section]);
        seed_save();
    }
}

FUZZ_TARGET(plain, run, make_seeds)
