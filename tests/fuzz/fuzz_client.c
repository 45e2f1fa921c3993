/* The device client, against a server that holds the key and may say anything at any time. */
#include <string.h>

#include "src/server/response.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"
#include "tests/unit/support/nonces.h"

/* The first byte has the settings. Each step is a byte for one of these, and a byte for a value. */
enum step { START, CANCEL, RAW, UNPROTECTED, PROTECTED, WAIT, REBOOT, HOST, STEP_COUNT };
enum { WITH_KEY = 1, WITH_CBOR = 2, WITH_CACHE = 4, WITH_BLOCKS = 8, WITH_PROXY = 16 };
enum { LOOKUP_COUNT = 3, STEPS_MAX = 64, TIMEOUT_MS = 20000 };

static struct world {
    struct doc_config config;
    struct doc_client client;
    struct doc_lookup lookups[LOOKUP_COUNT];
    bool is_open[LOOKUP_COUNT];
    uint8_t slots[2][DOC_SLOT_LEN];
    uint64_t now_ms;
    uint8_t random;
    bool has_heard_server;
    struct request {
        struct doc_coap_header header;
        struct doc_oscore_binding binding;
    } requests[4]; /* the newest first */
} world;

static struct nonces nonces;

static bool fill_random(void *user, uint8_t *out, size_t len)
{
    (void)user;
    memset(out, world.random++, len);
    return true;
}

static bool load(void *user, unsigned slot, uint8_t *out)
{
    (void)user;
    memcpy(out, world.slots[slot], DOC_SLOT_LEN);
    return true;
}

static bool save(void *user, unsigned slot, const uint8_t *bytes)
{
    (void)user;
    memcpy(world.slots[slot], bytes, DOC_SLOT_LEN);
    return true;
}

static void boot(void)
{
    memset(world.is_open, 0, sizeof world.is_open);
    CHECK(doc_client_init(&world.client, &world.config) == DOC_OK);
}

static void configure(uint8_t settings)
{
    static const struct doc_key key = { .master_secret = { "0123456789abcdef", 16 },
                                        .sender_id = { "\1", 1 } };
    static const uint8_t zeros[400];

    world.config = (struct doc_config){
        .port = { fill_random, load, save, NULL },
        .key = settings & WITH_KEY ? &key : NULL,
        .without_oscore = !(settings & WITH_KEY),
        .cbor = settings & WITH_CBOR,
        .block_size = settings & WITH_BLOCKS ? 32 : 0,
        .origin_host = settings & WITH_PROXY ? "gateway" : NULL,
        .timeout_ms = TIMEOUT_MS,
        .cache = settings & WITH_CACHE ? piece_of(zeros, sizeof zeros).bytes : NULL,
        .cache_size = sizeof zeros,
    };
}

static void note_sent(struct piece datagram)
{
    struct doc_oscore_option option = { 0 };
    struct doc_coap_message outer, inner;

    CHECK(doc_coap_parse(&outer, datagram.bytes, datagram.len) == DOC_OK);
    if (outer.header.code == DOC_COAP_EMPTY)
        return;
    CHECK((doc_oscore_read_option(&outer, &option) == DOC_OK) == (world.config.key != NULL));
    memmove(world.requests + 1, world.requests, sizeof world.requests - sizeof world.requests[0]);
    world.requests[0] = (struct request){ outer.header, { option.kid, option.piv } };
    if (!world.config.key)
        return;
    CHECK(nonces_note(&nonces, &outer, NULL));
    CHECK(doc_oscore_open(gateway_context(), &world.requests[0].binding, NULL, &outer, &inner) ==
          DOC_OK);
}

static void check_result(size_t index)
{
    struct doc_answer answer;
    struct doc_record record;
    struct doc_writer w = message_writer();
    enum doc_status status = doc_lookup_result(&world.lookups[index], &answer);
    size_t count = 0;

    world.is_open[index] = status == DOC_AGAIN;
    for (; doc_answer_next(&answer, w.buf, w.cap, &record) == DOC_OK; count++) {
        CHECK(record.ttl <= DOC_DNS_TTL_MAX);
        CHECK(record.type != DOC_TYPE_A || record.len == 4);
        CHECK(record.type != DOC_TYPE_AAAA || record.len == 16);
    }
    CHECK((status == DOC_OK) == (count > 0));
    if (status == DOC_OK || status == DOC_NO_NAME || status == DOC_NO_DATA)
        CHECK(world.has_heard_server || !world.config.key);
}

static void poll_client(void)
{
    const uint8_t *datagram;
    size_t count = 0;

    for (size_t len; (len = doc_client_poll(&world.client, world.now_ms, &datagram)) > 0;) {
        CHECK(++count <= LOOKUP_COUNT + 1);
        note_sent(piece_of(datagram, len));
    }
    CHECK(doc_client_deadline_ms(&world.client) > world.now_ms);
    for (size_t i = 0; i < LOOKUP_COUNT; i++)
        if (world.is_open[i])
            check_result(i);
}

static void start(size_t index, uint8_t value)
{
    static const uint8_t zeros[512];
    struct piece buffer = piece_of(zeros, sizeof zeros - value / 16 * 32U);

    doc_lookup_start(&world.client, &world.lookups[index], world.now_ms, "www.example.org",
                     sample_question(value % 16).type, buffer.bytes, buffer.len);
    world.is_open[index] = true;
}

/* `plain` has a header without a token. The response gets its type, and the request's token. */
static struct piece response_to(const struct request *request, struct piece plain, bool protected)
{
    struct doc_coap_header header = request->header;
    struct doc_coap_writer w;

    if (plain.len < 4)
        return plain;
    plain.bytes[0] &= 0xf0;
    header.type = plain.bytes[0] >> 4 & 3;
    header.code = protected ? DOC_COAP_CHANGED : plain.bytes[1];
    header.token_len = header.code == DOC_COAP_EMPTY ? 0 : header.token_len;
    doc_coap_begin(&w, message_writer().buf, DATAGRAM_MAX, &header);
    if (!protected) {
        doc_writer_bytes(&w.out, plain.bytes + 4, plain.len - 4);
        return piece_of(w.out.buf, w.out.len);
    }
    world.has_heard_server = true;
    doc_oscore_put_response_option(&w, NULL);
    return protect(&w, plain, gateway_context(), &request->binding);
}

static void receive(enum step step, uint8_t value, struct piece datagram)
{
    if (step != RAW)
        datagram = response_to(&world.requests[value % COUNT_OF(world.requests)], datagram,
                               step == PROTECTED && world.config.key);
    doc_client_receive(&world.client, world.now_ms, datagram.bytes, datagram.len);
}

/* doc_resolve_host waits, so its link takes each response from the input. */
static uint64_t read_clock(void *user)
{
    (void)user;
    return world.now_ms;
}

static void send_datagram(void *user, const uint8_t *datagram, size_t len)
{
    (void)user;
    note_sent(piece_of(datagram, len));
}

static size_t receive_datagram(void *input, uint32_t wait_ms, uint8_t **datagram)
{
    if (!has_input(input)) {
        world.now_ms += wait_ms;
        return 0;
    }
    struct piece response = response_to(&world.requests[0], take_piece(input), world.config.key);

    *datagram = response.bytes;
    return response.len;
}

static void resolve_host(struct doc_reader *input, uint8_t value)
{
    static const uint8_t zeros[384];
    struct doc_link link = { read_clock, send_datagram, receive_datagram, input };
    struct piece buffer = piece_of(zeros, sizeof zeros - value / 4 * 5U);
    struct doc_address addresses[3];
    size_t count = COUNT_OF(addresses);
    unsigned families = value % 4U;
    enum doc_status status = doc_resolve_host(&world.client, &link, "www.example.org", families,
                                              buffer.bytes, buffer.len, addresses, &count);

    CHECK((status == DOC_OK) == (count > 0) && count <= COUNT_OF(addresses));
    for (size_t i = 0; i < count; i++) {
        CHECK(addresses[i].len == 4 ? families & DOC_IPV4 : families & DOC_IPV6);
        CHECK(addresses[i].len == 4 || addresses[i].len == 16);
        CHECK(i == 0 || addresses[i].len <= addresses[i - 1].len);
    }
}

static void take_step(struct doc_reader *input)
{
    uint8_t choice = doc_reader_u8(input);
    uint8_t value = doc_reader_u8(input);
    size_t index = choice / STEP_COUNT % LOOKUP_COUNT;
    enum step step = (enum step)(choice % STEP_COUNT);

    if (step == START)
        start(index, value);
    else if (step == CANCEL)
        doc_lookup_cancel(&world.client, &world.lookups[index]);
    else if (step == WAIT)
        world.now_ms += UINT64_C(1) << value % 34;
    else if (step == REBOOT)
        boot();
    else if (step == HOST)
        resolve_host(input, value);
    else
        receive(step, value, take_piece(input));
    poll_client();
}

static void run(struct doc_reader *input)
{
    world = (struct world){ .now_ms = UINT32_MAX - 1000 };
    nonces.count = 0;
    configure(doc_reader_u8(input));
    boot();
    for (size_t i = 0; i < STEPS_MAX && has_input(input); i++)
        take_step(input);
    world.now_ms += TIMEOUT_MS;
    poll_client();
    CHECK(doc_client_deadline_ms(&world.client) == UINT64_MAX);
    for (size_t i = 0; i < LOOKUP_COUNT; i++)
        CHECK(!world.is_open[i]);
}

static void seed_step(enum step step, size_t value)
{
    doc_writer_u8(&seed, (uint8_t)step);
    doc_writer_u8(&seed, (uint8_t)value);
}

static void seed_response(struct doc_response response)
{
    seed_step(PROTECTED, 0);
    seed_coap_response(response);
}

/* A challenge, the answer, and a revalidation once it has expired. */
static void seed_lookup(uint8_t settings, size_t sample)
{
    struct piece body = sample_response(sample);
    struct doc_representation content = { body.bytes, body.len, DOC_FORMAT_DNS, 5, "tag" };
    struct doc_selection s = { .block2.szx = settings & WITH_BLOCKS ? 1 : DOC_COAP_SZX_MAX };

    seed_step(START, sample);
    seed_response(doc_response_challenge((const uint8_t *)"an echo"));
    if ((settings & WITH_BLOCKS) && !(settings & WITH_CBOR))
        seed_response((struct doc_response){
            .code = DOC_COAP_CONTINUE, .has_block1 = true, .block1 = { 0, true, 1 } });
    for (; doc_block_offset(&s.block2) < body.len; s.block2.number++)
        seed_response(doc_response_select(&s, &content));
    seed_step(START, sample);
    seed_step(WAIT, 13);
    seed_step(START, sample);
    seed_response(doc_response_select(
        &(struct doc_selection){ .etag_count = 1, .etags = { "tag" } }, &content));
}

static void seed_host(uint8_t value, const void *body, size_t len, uint16_t format)
{
    struct doc_representation content = { body, len, format, 5, "tag" };
    struct doc_selection s = { .block2.szx = DOC_COAP_SZX_MAX };

    doc_writer_u8(&seed, format == DOC_FORMAT_DNS ? WITH_KEY : WITH_CBOR);
    seed_step(HOST, value);
    seed_coap_response(doc_response_select(&s, &content));
    seed_save();
}

static void make_seeds(void)
{
    /* [flags, [[0, A], [0, 28, true, [AAAA, ...]]]], too long for the smaller buffers */
    uint8_t pair[18 + 8 * 17] = "\x82\x19\x81\x80\x82\x82\0\x44"
                                "abcd\x84\0\x18\x1c\xf5\x88";

    memset(pair + 18, 0x50, sizeof pair - 18);
    for (unsigned value = 3; value < 256; value += 36) {
        struct piece classic = sample_response(value % SAMPLE_COUNT);

        seed_host((uint8_t)value, pair, sizeof pair, DOC_FORMAT_DNS_CBOR);
        seed_host((uint8_t)value, classic.bytes, classic.len, DOC_FORMAT_DNS);
    }
    for (uint8_t settings = 0; settings < 32; settings++) {
        doc_writer_u8(&seed, settings);
        seed_lookup(settings, settings % SAMPLE_COUNT);
        seed_save();
    }
}

FUZZ_TARGET(client, run, make_seeds)
