#include "tests/unit/support/support.h"

#include <string.h>

#include "src/coap/pacing.h"
#include "src/coap/retransmit.h"
#include "src/coap/uri.h"
#include "src/hash/siphash.h"
#include "src/wire/base64url.h"

static const struct doc_coap_header get = { DOC_COAP_CON, DOC_COAP_GET, 1, 0, { 0 } };

static void malformed_messages_are_told_from_foreign_ones(void **state)
{
    static const struct {
        const char *name, *wire;
        enum doc_status want;
    } cases[] = {
        { "ping", "40000001", DOC_OK },
        { "three bytes", "400100", DOC_INVALID },
        { "version 2", "80010001", DOC_INVALID },
        { "empty with a token", "41000001aa", DOC_MALFORMED },
        { "token of nine", "49010001 010203040506070809", DOC_MALFORMED },
        { "token cut short", "42010001aa", DOC_MALFORMED },
        { "marker alone", "40010001ff", DOC_MALFORMED },
        { "delta 15", "40010001f0", DOC_MALFORMED },
        { "length 15", "400100010f", DOC_MALFORMED },
        { "value cut short", "40010001b361", DOC_MALFORMED },
        { "number past 65535", "40010001e0ffff", DOC_MALFORMED },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct bytes wire = from_hex(cases[i].wire);
        struct doc_coap_message m;

        if (doc_coap_parse(&m, wire.data, wire.len) != cases[i].want)
            fail_msg("%s", cases[i].name);
    }
}

static void options_of_every_width_come_back(void **state)
{
    static const uint16_t steps[] = { 0, 1, 12, 13, 268, 269, 300 };
    static const uint8_t value[300] = { 1, 2, 3 };
    struct doc_coap_writer w;
    struct doc_coap_message m;
    struct doc_coap_option option = { 0 };
    uint8_t out[1000];
    uint16_t number = 0;

    (void)state;
    doc_coap_begin(&w, out, sizeof out, &get);
    for (size_t i = 0; i < 7; i++)
        doc_coap_put_option(&w, (uint16_t)(w.last_option + steps[i]), value, steps[6 - i]);
    doc_coap_put_payload(&w, "x", 1);
    assert_int_equal(doc_coap_parse(&m, out, w.out.len), DOC_OK);
    for (size_t i = 0; i < 7; i++) {
        number = (uint16_t)(number + steps[i]);
        assert_true(doc_coap_next_option(&m, &option));
        assert_int_equal(option.number, number);
        assert_int_equal(option.len, steps[6 - i]);
    }
    assert_false(doc_coap_next_option(&m, &option));
    assert_bytes(m.payload, m.payload_len, from_hex("78"));
    assert_false(w.out.failed);
    doc_coap_put_uint(&w, 1, 0);
    assert_true(w.out.failed);
}

static void uris_become_options(void **state)
{
    static const struct {
        const char *text, *options;
    } cases[] = {
        { "", "" },
        { "/", "" },
        { "/n/s", "b16e 0173" },
        { "/a%2fb/", "b3612f62 00" },
        { "/?a=%26&b", "d302613d26 0162" },
        { "/%zz?", "b3257a7a" },
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct doc_coap_writer w;
        uint8_t out[32];

        doc_coap_begin(&w, out, sizeof out, &get);
        doc_coap_put_path(&w, cases[i].text);
        doc_coap_put_query(&w, cases[i].text);
        assert_bytes(out + 4, w.out.len - 4, from_hex(cases[i].options));
    }
}

static void base64url_has_no_padding(void **state)
{
    static const char *const texts[] = { "", "-w", "-_8", "-_-_", "-_-_AA" };
    static const uint8_t bytes[] = { 0xfb, 0xff, 0xbf, 0 };
    uint8_t out[8];
    struct doc_writer w;

    (void)state;
    for (size_t len = 0; len <= sizeof bytes; len++) {
        w = (struct doc_writer){ .buf = out, .cap = sizeof out };
        doc_base64url_encode(&w, bytes, len);
        assert_int_equal(w.len, strlen(texts[len]));
        assert_int_equal(w.len, doc_base64url_len(len));
        assert_memory_equal(out, texts[len], w.len);
        w.len = 0;
        assert_true(doc_base64url_decode(&w, (const uint8_t *)texts[len], strlen(texts[len])));
        assert_int_equal(w.len, len);
        assert_memory_equal(out, bytes, len);
    }
    assert_false(doc_base64url_decode(&w, (const uint8_t *)"A", 1));
    assert_false(doc_base64url_decode(&w, (const uint8_t *)"A+", 2));
}

/* The example in appendix A of the SipHash paper. */
static void siphash_matches_its_paper(void **state)
{
    struct bytes counting = from_hex("000102030405060708090a0b0c0d0e0f");

    (void)state;
    assert_true(doc_siphash(counting.data, counting.data, 15) == 0xa129ca6149be45e5ULL);
}

static void standard_timer_doubles_four_times(void **state)
{
    struct doc_retransmit r;
    uint32_t total_ms = 0;

    (void)state;
    doc_retransmit_start(&r, DOC_COAP_ACK_TIMEOUT_MS, UINT8_MAX);
    do
        total_ms += r.wait_ms;
    while (doc_retransmit_next(&r));
    assert_in_range(total_ms, 92000, 93000); /* MAX_TRANSMIT_WAIT */
}

static void timeout_follows_the_round_trip(void **state)
{
    static const uint32_t round_trips_ms[] = { 1, 50, 800, 12000 };
    struct doc_pacing p;

    (void)state;
    doc_pacing_init(&p);
    assert_int_equal(doc_pacing_timeout_ms(&p), DOC_PACING_FIRST_RTO_MS);
    for (size_t i = 0; i < 4; i++) {
        uint32_t ms = round_trips_ms[i];

        for (int sample = 0; sample < 100; sample++) {
            doc_pacing_answered(&p, 1000 * (uint64_t)ms);
            assert_true(doc_pacing_timeout_ms(&p) > ms);
        }
        assert_true(doc_pacing_timeout_ms(&p) <= ms + ms / 4 + DOC_PACING_MIN_RTO_MS);
    }
}

static void time_asleep_is_no_round_trip(void **state)
{
    struct doc_pacing p;

    (void)state;
    doc_pacing_init(&p);
    doc_pacing_answered(&p, 1000);
    doc_pacing_answered(&p, UINT64_C(1000) * 1000 * 1000);
    assert_int_equal(doc_pacing_timeout_ms(&p), DOC_PACING_MIN_RTO_MS);
}

static void waits_grow_to_a_cap_and_losses_shrink_the_window(void **state)
{
    struct doc_pacing p;

    (void)state;
    doc_pacing_init(&p);
    for (int sample = 0; sample < 200; sample++)
        doc_pacing_answered(&p, 1000);
    assert_int_equal(doc_pacing_wait_ms(&p, 2, 0), DOC_PACING_MIN_RTO_MS);
    assert_int_equal(doc_pacing_wait_ms(&p, 3, 0), DOC_PACING_MIN_RTO_MS * 3 / 2);
    assert_int_equal(doc_pacing_wait_ms(&p, 1000, 0), DOC_PACING_BACKOFF_CAP_MS);
    assert_int_equal(p.window, DOC_PACING_MAX_WINDOW);
    doc_pacing_timed_out(&p, 1000);
    doc_pacing_timed_out(&p, 1001);
    assert_int_equal(p.window, DOC_PACING_MAX_WINDOW / 2);
    for (uint64_t now_ms = 2000; now_ms < 20000; now_ms += 1000)
        doc_pacing_timed_out(&p, now_ms);
    assert_int_equal(p.window, DOC_PACING_MIN_WINDOW);
}

static void the_wait_on_a_silent_session_grows_up_to_a_bound(void **state)
{
    struct doc_pacing p;

    (void)state;
    assert_int_equal(doc_pacing_silence_ms(1000, 0, UINT64_MAX), 1000);
    assert_int_equal(doc_pacing_silence_ms(1000, 2, UINT64_MAX), 4000);
    assert_int_equal(doc_pacing_silence_ms(1000, 100, UINT64_MAX), 8000);
    assert_int_equal(doc_pacing_silence_ms(1000, 100, 200), 1600);
    assert_int_equal(doc_pacing_silence_ms(1000, 1, 500), 2000);

    /* One very late answer must not make a dead session last for most of an hour. */
    doc_pacing_init(&p);
    doc_pacing_answered(&p, UINT64_C(27000000));
    uint32_t failover_ms = doc_pacing_failover_ms(&p, 0);

    assert_int_equal(doc_pacing_silence_ms(2 * failover_ms, 3, UINT64_MAX), 180000);
}

/* A 50 ms link on which `lost` of every ten tries time out. */
static struct doc_pacing lossy_link(unsigned lost)
{
    struct doc_pacing p;

    doc_pacing_init(&p);
    for (unsigned i = 0; i < 300; i++) {
        if (i % 10 < lost)
            doc_pacing_timed_out(&p, 100 * (uint64_t)i);
        else
            doc_pacing_answered(&p, 50000);
    }
    return p;
}

static unsigned longest_excused_run(const struct doc_pacing *p)
{
    unsigned lost = 0;

    while (lost < 100 && doc_pacing_is_noise(p, lost + 1))
        lost++;
    return lost;
}

static void usual_loss_is_noise_but_heavy_loss_is_not(void **state)
{
    static const struct {
        unsigned lost, run;
    } cases[] = { { 0, 0 }, { 1, 2 }, { 5, 8 }, { 7, 9 }, { 8, 0 }, { 9, 0 }, { 10, 0 } };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct doc_pacing p = lossy_link(cases[i].lost);

        assert_int_equal(longest_excused_run(&p), cases[i].run);
    }
}

static void an_outage_or_a_late_answer_is_not_noise(void **state)
{
    struct doc_pacing silent = lossy_link(5), late = lossy_link(5);

    (void)state;
    for (int i = 0; i < 30; i++)
        doc_pacing_timed_out(&silent, 40000);
    assert_int_equal(longest_excused_run(&silent), 0);
    doc_pacing_answered(&late, 500000);
    assert_in_range(longest_excused_run(&late), 0, 4);
}

static void a_standing_queue_is_not_noise_until_it_is_the_norm(void **state)
{
    struct doc_pacing p = lossy_link(5);

    (void)state;
    for (unsigned i = 1; i <= 200; i++) {
        doc_pacing_timed_out(&p, 40000);
        doc_pacing_answered(&p, 80000);
        if (i == 8 || i == 100)
            assert_int_equal(longest_excused_run(&p), 0);
    }
    assert_int_equal(longest_excused_run(&p), DOC_PACING_NOISE_RUN_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_messages_are_told_from_foreign_ones),
        cmocka_unit_test(options_of_every_width_come_back),
        cmocka_unit_test(uris_become_options),
        cmocka_unit_test(base64url_has_no_padding),
        cmocka_unit_test(siphash_matches_its_paper),
        cmocka_unit_test(standard_timer_doubles_four_times),
        cmocka_unit_test(timeout_follows_the_round_trip),
        cmocka_unit_test(time_asleep_is_no_round_trip),
        cmocka_unit_test(waits_grow_to_a_cap_and_losses_shrink_the_window),
        cmocka_unit_test(the_wait_on_a_silent_session_grows_up_to_a_bound),
        cmocka_unit_test(usual_loss_is_noise_but_heavy_loss_is_not),
        cmocka_unit_test(an_outage_or_a_late_answer_is_not_noise),
        cmocka_unit_test(a_standing_queue_is_not_noise_until_it_is_the_norm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
