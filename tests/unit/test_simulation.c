/*
 * The device client and the core's server on a fake clock, over a link that drops, repeats,
 * reorders and delays, while either end restarts. Every lookup ends, with the right answer or an
 * error; no nonce protects two texts; and no TTL outlives the upstream's.
 */
#include "tests/unit/support/device.h"

#include <string.h>

#include "src/dns/builder.h"
#include "src/server/guard.h"
#include "tests/unit/support/nonces.h"

enum { SEEDS = 3000, LOOKUPS_PER_SEED = 12, LOOKUPS_AT_ONCE = 3, TIMEOUT_MS = 60000 };
enum { NAME_COUNT = 4, MISSING_NAME = 3, VERSIONS_MAX = 256, ADDRESSES_MAX = 8 };
enum { IN_FLIGHT_MAX = 64, REMEMBERED = 4, DATAGRAM_MAX = 256 };

#define expect(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %u: %s", world.number, #condition);                                     \
    } while (0)

struct datagram {
    uint8_t bytes[DATAGRAM_MAX];
    size_t len;
};

/* In percent: of datagrams, and for restarts of the client's and the server's events. */
struct weather {
    uint32_t loss, repeats, stragglers, restarts;
    uint32_t delay_ms;
};

struct lookup {
    struct doc_lookup state;
    uint8_t buffer[512];
    bool is_open;
    uint8_t name;
    uint64_t started_ms;
};

static struct world {
    unsigned number;
    uint64_t seed, began_ms;
    struct weather weather;
    struct flight {
        struct datagram datagram;
        bool to_server;
        uint64_t arrives_ms;
    } flights[IN_FLIGHT_MAX];
    size_t flight_count;

    struct device device; /* it has the clock */
    uint8_t cache[400];
    struct lookup lookups[LOOKUPS_AT_ONCE];
    unsigned started;
    uint64_t next_start_ms;
    uint64_t fetch_ms[NAME_COUNT]; /* how long the answer in the cache took to get */

    struct server {
        struct doc_guard guard;
        struct datagram requests[REMEMBERED], responses[REMEMBERED];
        size_t request_count;
    } server;
    uint64_t server_sequence; /* survives a restart */

    uint64_t expires_ms[NAME_COUNT][VERSIONS_MAX]; /* the latest that the upstream has allowed */
} world;

static struct nonces client_nonces, server_nonces;

static struct tally {
    unsigned answers, from_cache, errors, revalidations, challenges, later_blocks, restarts;
} tally;

static uint32_t below(uint32_t limit)
{
    return next_random(&world.seed) % limit;
}

static bool happens(uint32_t percent)
{
    return below(100) < percent;
}

/* The link */

static void transmit(const struct datagram *datagram, bool to_server)
{
    const struct weather *w = &world.weather;

    do {
        uint32_t delay_ms = 1 + below(happens(w->stragglers) ? 2 * TIMEOUT_MS : w->delay_ms);

        if (!happens(w->loss) && world.flight_count < IN_FLIGHT_MAX)
            world.flights[world.flight_count++] =
                (struct flight){ *datagram, to_server, world.device.now_ms + delay_ms };
    } while (happens(w->repeats));
}

static void watch_nonce(struct nonces *nonces, struct datagram datagram,
                        const struct doc_oscore_binding *request)
{
    struct doc_coap_message m;

    expect(doc_coap_parse(&m, datagram.bytes, datagram.len) == DOC_OK);
    if (m.header.code != DOC_COAP_EMPTY)
        expect(nonces_note(nonces, &m, request));
}

/*
 * The upstream is a cache, whose TTLs count down. Every third time that they run out, the name gets
 * a new version. Address i is 10.name.version.i, and lives i seconds longer than the first.
 */

static unsigned address_count(unsigned name, unsigned version)
{
    return 1 + (name + version / 2 * 3) % ADDRESSES_MAX;
}

static size_t ask_upstream(const struct doc_dns_question *question, uint8_t *out)
{
    static const uint32_t periods_ms[NAME_COUNT] = { 3000, 20000, 300000, 1000 };
    uint8_t name = (uint8_t)(question->name[1] - 'a');
    uint64_t age_ms = world.device.now_ms - world.began_ms;
    uint32_t ttl = (uint32_t)(periods_ms[name] - age_ms % periods_ms[name]) / 1000;
    uint8_t version = (uint8_t)(age_ms / periods_ms[name] / 3);
    unsigned count = name == MISSING_NAME ? 0 : address_count(name, version);
    unsigned turn = below(ADDRESSES_MAX);
    struct doc_dns_builder b;

    if (world.expires_ms[name][version] < world.device.now_ms + ttl * 1000)
        world.expires_ms[name][version] = world.device.now_ms + ttl * 1000;
    doc_dns_build_begin(&b, out, DATAGRAM_MAX, 0, DOC_DNS_QR | (count ? 0 : DOC_DNS_NXDOMAIN));
    doc_dns_build_question(&b, question);
    for (unsigned i = 0; i < count; i++) {
        uint8_t address[] = { 10, name, version, (uint8_t)((i + turn) % count) };

        doc_dns_build_record(&b, DOC_DNS_ANSWER,
                             &(struct doc_dns_new_record){ question->name, DOC_DNS_A, 1,
                                                           ttl + address[3], address, 4 });
    }
    return b.writer.len;
}

/* The server */

static void boot_server(void)
{
    memset(&world.server, 0, sizeof world.server);
    for (size_t i = 0; i < sizeof world.server.guard.secret; i++)
        world.server.guard.secret[i] = (uint8_t)below(256);
}

static struct doc_response serve(const struct doc_coap_message *m)
{
    static uint8_t body[DATAGRAM_MAX];
    uint8_t answer[DATAGRAM_MAX];
    struct doc_dns_record scratch[ADDRESSES_MAX];
    struct doc_dns_question question;
    struct doc_request request;
    struct doc_representation content = { .body = body, .format = DOC_FORMAT_DNS };

    expect(doc_request_read(&request, m) == 0 && doc_request_check_options(&request) == 0 &&
           doc_request_check_dns(&request) == 0 && doc_request_has_path(&request, "/"));
    expect(doc_dns_get_question(m->payload, m->payload_len, &question));
    content.len = doc_representation_sort(answer, ask_upstream(&question, answer), scratch,
                                          ADDRESSES_MAX, body, sizeof body);
    content.max_age = doc_representation_take_max_age(body, content.len);
    doc_representation_tag(&content);

    struct doc_selection selection = doc_selection_of(&request);
    struct doc_response response = doc_response_select(&selection, &content);

    tally.revalidations += response.code == DOC_COAP_VALID;
    tally.later_blocks += selection.block2.number > 0;
    return response;
}

/* Clears protection->context if the response is to go without. */
static struct doc_response serve_protected(const struct doc_coap_message *outer,
                                           struct doc_protection *protection)
{
    struct doc_arrival arrival = { .now_ms = world.device.now_ms };
    struct doc_oscore_option option;
    struct doc_coap_message inner;

    expect(doc_guard_read_option(outer, &option));
    *protection = (struct doc_protection){ .context = &world.device.server,
                                           .request = { option.kid, option.piv } };
    enum doc_verdict verdict = doc_guard_admit(&world.server.guard, protection->context,
                                               &protection->request, &arrival, outer, &inner);

    expect(verdict != DOC_VERDICT_FORGED);
    if (verdict == DOC_VERDICT_REPLAYED) {
        protection->context = NULL;
        return doc_response_error(DOC_COAP_UNAUTHORIZED, "Replay detected");
    }
    if (verdict != DOC_VERDICT_DOUBTFUL)
        return serve(&inner);
    tally.challenges++;
    expect(doc_oscore_piv_from_sequence(&protection->own_piv, world.server_sequence++) == DOC_OK);
    return doc_guard_challenge(&world.server.guard, &arrival);
}

static void respond(const struct doc_coap_message *m, struct datagram *out)
{
    struct doc_protection protection = { 0 };
    struct doc_coap_header header = m->header;
    struct doc_response response =
        world.device.config.key ? serve_protected(m, &protection) : serve(m);

    header.type = DOC_COAP_ACK;
    if (happens(20)) {
        transmit(
            &(struct datagram){ { 0x60, 0, (uint8_t)(header.id >> 8), (uint8_t)header.id }, 4 },
            false);
        header.type = DOC_COAP_CON;
        header.id = (uint16_t)below(65536);
    }
    out->len = doc_response_write(&response, &header, protection.context ? &protection : NULL,
                                  out->bytes, sizeof out->bytes);
    if (protection.context)
        watch_nonce(&server_nonces, *out, &protection.request);
}

/* It remembers only its last few responses, so older repeats get as far as the guard. */
static void server_receive(const struct datagram *received)
{
    struct server *server = &world.server;
    struct datagram opened = *received;
    struct doc_coap_message m;
    size_t i = 0;

    expect(doc_coap_parse(&m, opened.bytes, opened.len) == DOC_OK);
    if (m.header.code == DOC_COAP_EMPTY)
        return;
    while (i < REMEMBERED &&
           (server->requests[i].len != received->len ||
            memcmp(server->requests[i].bytes, received->bytes, received->len) != 0))
        i++;
    if (i == REMEMBERED) {
        i = server->request_count++ % REMEMBERED;
        server->requests[i] = *received;
        respond(&m, &server->responses[i]);
    }
    transmit(&server->responses[i], false);
}

/* The device */

/* No protocol can allow for an answer's time on the way, so that much is granted, and no more. */
static void check_answer(const struct lookup *l, struct doc_answer *answer)
{
    uint64_t sent_ms = world.device.now_ms - world.fetch_ms[l->name];
    struct doc_record record;
    uint8_t address[4];
    uint8_t version = 0;
    unsigned count = 0;

    for (; doc_answer_next(answer, address, sizeof address, &record) == DOC_OK; count++) {
        version = count == 0 ? address[2] : version;
        expect(address[0] == 10 && address[1] == l->name && address[2] == version &&
               address[3] == count);
        expect(sent_ms + record.ttl * UINT64_C(1000) <=
               world.expires_ms[l->name][version] + count * 1000);
    }
    expect(count == address_count(l->name, version));
}

static void check_lookup(struct lookup *l)
{
    struct doc_answer answer;
    enum doc_status status = doc_lookup_result(&l->state, &answer);
    uint64_t took_ms = world.device.now_ms - l->started_ms;

    l->is_open = status == DOC_AGAIN;
    if (l->is_open) {
        expect(took_ms < TIMEOUT_MS);
    } else if (status == DOC_OK || status == DOC_NO_NAME || status == DOC_NO_DATA) {
        expect(status == (l->name == MISSING_NAME ? DOC_NO_NAME : DOC_OK));
        tally.answers++;
        tally.from_cache += took_ms == 0;
        if (took_ms > 0)
            world.fetch_ms[l->name] = took_ms;
        if (status == DOC_OK)
            check_answer(l, &answer);
    } else {
        tally.errors++;
    }
}

static void poll_device(void)
{
    struct device *d = &world.device;
    const uint8_t *bytes;

    for (struct datagram out; (out.len = doc_client_poll(&d->client, d->now_ms, &bytes)) > 0;) {
        memcpy(out.bytes, bytes, out.len);
        if (d->config.key)
            watch_nonce(&client_nonces, out, NULL);
        transmit(&out, true);
    }
    expect(doc_client_deadline_ms(&d->client) > d->now_ms);
    for (size_t i = 0; i < LOOKUPS_AT_ONCE; i++)
        if (world.lookups[i].is_open)
            check_lookup(&world.lookups[i]);
}

static void start_lookup(void)
{
    struct lookup *l = &world.lookups[below(LOOKUPS_AT_ONCE)];
    char name[] = "a.org";

    world.next_start_ms = world.device.now_ms + below(happens(50) ? 100 : 15000);
    if (l->is_open)
        return;
    world.started++;
    l->is_open = true;
    l->name = (uint8_t)below(NAME_COUNT);
    l->started_ms = world.device.now_ms;
    name[0] = (char)('a' + l->name);
    expect(doc_lookup_start(&world.device.client, &l->state, l->started_ms, name, DOC_TYPE_A,
                            l->buffer, sizeof l->buffer) == DOC_OK);
}

/* The power may have failed while a slot was being erased. */
static void restart_device(void)
{
    if (happens(30))
        memset(world.device.slots[below(2)], 0xff, DOC_SLOT_LEN);
    memset(world.lookups, 0, sizeof world.lookups);
    device_boot(&world.device);
    start_lookup();
    poll_device();
}

/* The clock */

static void deliver(size_t index)
{
    struct flight flight = world.flights[index];

    world.flights[index] = world.flights[--world.flight_count];
    if (flight.to_server)
        server_receive(&flight.datagram);
    else
        doc_client_receive(&world.device.client, world.device.now_ms, flight.datagram.bytes,
                           flight.datagram.len);
}

/* False when nothing is left to happen. */
static bool take_next_event(void)
{
    uint64_t start_ms = world.started < LOOKUPS_PER_SEED ? world.next_start_ms : UINT64_MAX;
    uint64_t when_ms = doc_client_deadline_ms(&world.device.client);
    size_t arriving = IN_FLIGHT_MAX;

    when_ms = start_ms < when_ms ? start_ms : when_ms;
    for (size_t i = 0; i < world.flight_count; i++)
        if (world.flights[i].arrives_ms < when_ms)
            when_ms = world.flights[arriving = i].arrives_ms;
    if (when_ms == UINT64_MAX)
        return false;
    world.device.now_ms = when_ms;
    if (arriving < IN_FLIGHT_MAX)
        deliver(arriving);
    else if (when_ms == start_ms)
        start_lookup();
    poll_device();
    return true;
}

static void simulate(unsigned number, struct weather (*choose_weather)(void))
{
    static const uint16_t block_sizes[] = { 0, 32, 64 };
    struct device *d = &world.device;

    world = (struct world){ .number = number, .seed = number };
    client_nonces.count = server_nonces.count = 0;
    world.weather = choose_weather();
    device_set_up(d);
    d->config.without_oscore = happens(20);
    d->config.key = d->config.without_oscore ? NULL : d->config.key;
    d->config.block_size = block_sizes[below(3)];
    d->config.cache = happens(70) ? world.cache : NULL;
    d->config.cache_size = sizeof world.cache;
    device_boot(d);
    boot_server();
    world.began_ms = world.next_start_ms = d->now_ms;

    while (take_next_event()) {
        if (world.started == LOOKUPS_PER_SEED || !happens(world.weather.restarts))
            continue;
        tally.restarts++;
        if (happens(70))
            boot_server();
        else
            restart_device();
    }
    for (size_t i = 0; i < LOOKUPS_AT_ONCE; i++)
        expect(!world.lookups[i].is_open);
}

static struct weather calm(void)
{
    return (struct weather){ .delay_ms = 50 };
}

static struct weather stormy(void)
{
    struct weather w;

    w.loss = below(40);
    w.repeats = below(30);
    w.stragglers = below(15);
    w.restarts = below(8);
    w.delay_ms = 1U << below(13);
    return w;
}

static void on_a_good_link_every_lookup_is_answered(void **state)
{
    (void)state;
    tally = (struct tally){ 0 };
    for (unsigned number = 0; number < SEEDS / 10; number++)
        simulate(number, calm);
    assert_int_equal(tally.answers, SEEDS / 10 * LOOKUPS_PER_SEED);
}

static void on_a_bad_link_nothing_goes_wrong(void **state)
{
    (void)state;
    tally = (struct tally){ 0 };
    for (unsigned number = 0; number < SEEDS; number++)
        simulate(number, stormy);
    print_message("%u answers (%u from the cache), %u errors, %u restarts\n", tally.answers,
                  tally.from_cache, tally.errors, tally.restarts);
    assert_true(tally.answers > 2 * tally.errors && tally.errors > 0 && tally.from_cache > 0);
    assert_true(tally.revalidations > 0 && tally.later_blocks > 0 && tally.challenges > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_a_good_link_every_lookup_is_answered),
        cmocka_unit_test(on_a_bad_link_nothing_goes_wrong),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
