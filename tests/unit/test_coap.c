#include "tests/unit/support/support.h"

#include <string.h>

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(malformed_messages_are_told_from_foreign_ones),
        cmocka_unit_test(options_of_every_width_come_back),
        cmocka_unit_test(uris_become_options),
        cmocka_unit_test(base64url_has_no_padding),
        cmocka_unit_test(siphash_matches_its_paper),
        cmocka_unit_test(standard_timer_doubles_four_times),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
