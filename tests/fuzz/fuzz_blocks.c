/*
 * Block reassembly at both ends: exchanges of one client with the gateway, in any interleaving,
 * while the answers change. A body that is handed over is one whole answer to its own question.
 */
#include "src/exchange/exchange.h"
#include "tests/fuzz/fake.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"

/* Each step is a byte for one of these and a transfer, and then what that needs. */
enum step { START, ASK, ASK_AND_READ, READ, ANSWER, WAIT, STEP_COUNT };
enum { TRANSFER_COUNT = 3, STEPS_MAX = 200 };

static struct world {
    struct transfer_state {
        struct doc_endpoint endpoint;
        struct doc_exchange x;
        bool is_running;
        uint8_t query[128], body[2048];
    } transfers[TRANSFER_COUNT];
    /* A request's token is its place here. */
    struct request {
        struct transfer_state *transfer;
        uint16_t tag;
        struct doc_attempt attempt;
        struct piece response;
    } requests[STEPS_MAX];
    uint8_t request_count;
    uint16_t next_tag;
} world;

static void on_sent(size_t peer, struct piece datagram)
{
    struct doc_coap_message m;

    (void)peer;
    CHECK(doc_coap_parse(&m, datagram.bytes, datagram.len) == DOC_OK);
    if (m.header.token_len > 0)
        world.requests[m.header.token[0]].response = datagram;
}

static void start(struct transfer_state *t, uint8_t choice)
{
    static const uint8_t methods[] = { DOC_COAP_FETCH, DOC_COAP_POST, DOC_COAP_GET,
                                       DOC_COAP_FETCH };
    static const char *const names[] = { "a.org", "b.org", "c.takes.several.blocks.example.org",
                                         "d.takes.several.blocks.example.org" };
    struct doc_payload query;

    doc_query_write(&query, names[choice % 4], DOC_TYPE_A, false, t->query, sizeof t->query);
    t->endpoint = (struct doc_endpoint){ .method = methods[choice / 4 % 4],
                                         .block_size = (uint16_t)(16 << choice / 16 % 8 & 0x7ff) };
    t->x = (struct doc_exchange){ .endpoint = &t->endpoint,
                                  .request = query.data,
                                  .request_len = query.len,
                                  .request_format = query.content_format,
                                  .request_tag = ++world.next_tag,
                                  .body = t->body,
                                  .body_cap = sizeof t->body };
    t->is_running = true;
}

static void ask(struct transfer_state *t)
{
    uint8_t index = world.request_count++;
    struct doc_coap_header header = { .id = index, .token_len = 1, .token = { index } };
    struct request *request = &world.requests[index];
    uint8_t out[DATAGRAM_MAX];
    size_t len;

    *request = (struct request){ .transfer = t, .tag = t->x.request_tag };
    CHECK(doc_exchange_write(&t->x, &header, 0, out, sizeof out, &len, &request->attempt) ==
          DOC_OK);
    datagram_deliver(0, piece_of(out, len));
}

/* The upstream marks the records of each answer with their number. */
static void check_body(const struct doc_exchange *x)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    CHECK(doc_exchange_accept_answer(x->body, x->body_len, x->request, x->request_len, 0) ==
          DOC_OK);
    CHECK(doc_dns_parse_begin(&parser, x->body, x->body_len));
    for (uint8_t i = 0; doc_dns_parse_next(&parser, &record); i++) {
        uint8_t want[] = { 3, (uint8_t)parser.count[DOC_DNS_ANSWER],
                           x->request[DOC_DNS_HEADER_LEN + 1], i };

        CHECK(piece_is(piece_of(want, sizeof want), x->body + record.rdata_pos, record.rdata_len));
    }
}

static void read_response(uint8_t age)
{
    if (age >= world.request_count)
        return;
    const struct request *request = &world.requests[world.request_count - 1 - age];
    struct transfer_state *t = request->transfer;
    struct doc_coap_message m;

    if (!t->is_running || request->tag != t->x.request_tag ||
        doc_coap_parse(&m, request->response.bytes, request->response.len) != DOC_OK)
        return;
    enum doc_status status = doc_exchange_read(&t->x, &request->attempt, &m);

    t->is_running = status == DOC_AGAIN || status == DOC_REPLAYED;
    if (status == DOC_OK)
        check_body(&t->x);
}

static void take_step(struct doc_reader *input)
{
    uint8_t choice = doc_reader_u8(input);
    uint8_t value = doc_reader_u8(input);
    struct transfer_state *t = &world.transfers[choice / STEP_COUNT % TRANSFER_COUNT];
    enum step step = (enum step)(choice % STEP_COUNT);

    if (step == START)
        start(t, value);
    if ((step == ASK || step == ASK_AND_READ) && t->is_running)
        ask(t);
    if (step == READ || step == ASK_AND_READ)
        read_response(step == READ ? value % 16 : 0);
    if (step == ANSWER)
        upstream_answer(upstream_make_response(upstream_oldest_query(), value % 128, value % 128,
                                               value < 128 ? 0 : 5));
    if (step == WAIT)
        clock_advance(UINT64_C(1) << value % 18);
}

static void run(struct doc_reader *input)
{
    struct listener *listener = gateway_open(service_start());

    world = (struct world){ 0 };
    on_datagram_sent = on_sent;
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++)
        take_step(input);
    listener->ops->free(listener);
    service_stop();
}

static void make_seeds(void)
{
    for (uint8_t choice = 0; choice < 48; choice++) {
        uint8_t starts[] = { START, choice, START + STEP_COUNT, choice ^ 1 };

        doc_writer_bytes(&seed, starts, sizeof starts);
        for (uint8_t i = 0; i < 24; i++) {
            uint8_t turn[] = { (uint8_t)(ASK + i % 2 * STEP_COUNT), 0, ANSWER, 2 + i % 3, READ, 0 };

            doc_writer_bytes(&seed, turn, sizeof turn);
        }
        seed_save();
    }
}

FUZZ_TARGET(blocks, run, make_seeds)
