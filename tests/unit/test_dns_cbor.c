/* dns+cbor by example: the draft's vectors, each form that it offers, and what must be refused. */
#include "tests/unit/support/support.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/format/dns_cbor.h"

/* The classic messages ask for "a.b"; the name is at offset 12. */
#define ASK(type) "01610162 00" type "0001"
#define HEAD(answers, authority, additional) "0000 8000 0001" answers authority additional
#define ANSWERS(count, type) HEAD(count, "0000", "0000") ASK(type)
#define OWN(type) "c00c" type "0001 00000005"
#define ONE_A OWN("0001") "0004 c0000201"
#define CBOR_A "82 05 44c0000201"

static const struct doc_dns_question ask_a = { "\1a\1b", DOC_DNS_A, DOC_DNS_CLASS_IN };
static struct error error;

static struct doc_dns_question question_of(struct bytes wire)
{
    struct doc_dns_question question;

    assert_true(doc_dns_get_question(wire.data, wire.len, &question));
    return question;
}

/* These two return no bytes on failure. A NULL question stands for a query. */
static struct bytes encode(struct bytes wire, const struct doc_dns_question *question, bool include)
{
    struct bytes out;
    struct doc_writer w = { out.data, sizeof out.data, 0, false };

    assert_int_equal(doc_dns_validate(wire.data, wire.len), DOC_OK);
    bool ok = question ? dns_cbor_encode_response(wire.data, wire.len, question, include, &w)
                       : dns_cbor_encode_query(wire.data, wire.len, &w);
    assert_true(ok == (w.len > 0) && !w.failed);
    out.len = w.len;
    return out;
}

static struct bytes decode(struct bytes cbor, const struct doc_dns_question *question, bool packed)
{
    struct bytes out;
    struct doc_writer w = { out.data, sizeof out.data, 0, false };
    bool include;

    error.text[0] = 0;
    bool ok =
        question ? dns_cbor_decode_response(cbor.data, cbor.len, packed, question, NULL, &w, &error)
                 : dns_cbor_decode_query(cbor.data, cbor.len, &include, &w, &error);
    assert_true(ok == (w.len > 0));
    out.len = w.len;
    return out;
}

static void expect(const char *name, struct bytes got, struct bytes want)
{
    if (got.len != want.len || memcmp(got.data, want.data, got.len) != 0)
        print_message("%s differs; %s\n", name, error.text);
    assert_bytes(got.data, got.len, want);
}

static void expect_refusal(struct bytes got, const char *reason)
{
    if (got.len > 0 || !strstr(error.text, reason))
        fail_msg("wanted \"%s\", got \"%s\"", reason, error.text);
}

static void check_vector(json_object *vector)
{
    const char *id = json_text(vector, "id");
    struct bytes cbor = json_hex(vector, "cbor");
    struct bytes wire = json_hex(vector, "wire");
    struct doc_dns_question asked = question_of(wire);
    const struct doc_dns_question *question = id[0] == 'r' ? &asked : NULL;
    bool include = strcmp(id, "r-aaaa-question") == 0 || strcmp(id, "r-ptr-compressed") == 0;
    struct bytes ours = encode(wire, question, include);

    expect(id, decode(cbor, question, false), wire);
    expect(id, decode(ours, question, false), wire);
    /* These two spell out a name that can be left out, and records that make a set. */
    if (strcmp(id, "r-aaaa-name") == 0 || strcmp(id, "r-ptr-compressed") == 0)
        assert_true(ours.len < cbor.len);
    else
        expect(id, ours, cbor);
}

static void vectors_match(void **state)
{
    json_object *file = shared_json("vectors/dns-cbor.json");
    json_object *vectors = json_object_object_get(file, "vectors");
    size_t broken = 0;

    (void)state;
    for (size_t i = 0; i < json_object_array_length(vectors); i++) {
        json_object *vector = json_object_array_get_idx(vectors, i);
        bool packed = strcmp(json_text(vector, "packed"), "1") == 0;

        if (json_text(vector, "wire")) {
            check_vector(vector);
            continue;
        }
        /* A name after the TTL is record data by the grammar. Guessing could change an answer. */
        expect_refusal(decode(json_hex(vector, "cbor"), &ask_a, packed), "no data that fits");
        broken++;
    }
    assert_int_equal(broken, 3);
    json_object_put(file);
}

static void broken_examples_read_with_the_owner_first(void **state)
{
    struct bytes wire = from_hex("000080000001000200010000 03777777076578616d706c65036f726700"
                                 "001c0001 c00c0005000100000e100006 03737663c00c"
                                 "c02d001c000100000e100010 20010db8000000000000000000000001"
                                 "c0100002000100000e100006 036f7267c010");
    struct bytes plain = from_hex("84 8363777777676578616d706c65636f7267"
                                  "82 85e0190e100563737663e0"
                                  "83e3190e105020010db8000000000000000000000001"
                                  "81 85e1190e1002636f7267e1 80");
    struct bytes packed = from_hex("82 82636f7267190e10 84 8363777777676578616d706c65e0"
                                   "82 85e2e10563737663e2 83e5e15020010db8000000000000000000000001"
                                   "81 85e3e102e0e3 80");

    (void)state;
    expect("packed=0", decode(plain, &ask_a, false), wire);
    expect("packed=1", decode(packed, &ask_a, true), wire);
}

static void each_form_is_written_and_read(void **state)
{
    static const struct {
        const char *name, *wire, *cbor;
    } cases[] = {
        { "set", ANSWERS("0003", "0001") ONE_A ONE_A ONE_A,
          "81 81 83 05 f5 83 44c0000201 44c0000201 44c0000201" },
        { "no set where it saves nothing", ANSWERS("0002", "0001") ONE_A ONE_A,
          "81 82" CBOR_A CBOR_A },
        { "other class", ANSWERS("0001", "0010") "c00c 0010 0003 00000005 0001 00",
          "81 81 84 05 10 03 4100" },
        { "unknown type", ANSWERS("0001", "0001") OWN("ff00") "0000", "81 81 83 05 19ff00 40" },
        { "owner in other case",
          ANSWERS("0001", "0001") "0141c00e 0001 0001 00000005 0004 c0000201",
          "81 81 84 6141 6162 05 44c0000201" },
        { "owner that is no text",
          ANSWERS("0001", "0001") "01ff00 0001 0001 00000005 0004 c0000201",
          "81 81 51 01ff00 0001 0001 00000005 0004 c0000201" },
        { "target that is no text", ANSWERS("0001", "0005") OWN("0005") "0004 01ffc00e",
          "81 81 82 05 45 01ff016200" },
        { "root", ANSWERS("0001", "0002") "00 0002 0001 00000005 0001 00", "81 81 83 60 05 e0" },
        { "SOA",
          ANSWERS("0001", "0006") OWN("0006") "001a c00c 0168c00c"
                                              "00000001 00000002 00000003 00000004 00000005",
          "81 81 83 05 06 89 6161 6162 01 02 03 04 05 6168 e0" },
        { "MX", ANSWERS("0001", "000f") OWN("000f") "0004 000a c00c",
          "81 81 83 05 0f 83 0a 6161 6162" },
        { "MX shorter as bytes", ANSWERS("0001", "000f") OWN("000f") "0003 1000 00",
          "81 81 82 05 43 100000" },
        { "SRV without weight", ANSWERS("0001", "0021") OWN("0021") "0009 0001 0000 0002 017400",
          "81 81 83 05 1821 83 01 02 6174" },
        { "SRV", ANSWERS("0001", "0021") OWN("0021") "0009 0001 0003 0002 017400",
          "81 81 83 05 1821 84 01 03 02 6174" },
        { "HTTPS", ANSWERS("0001", "0001") OWN("0041") "000a 0001 00 0001 0003 026832",
          "81 81 83 05 1841 82 01 82 01 43026832" },
        { "SVCB alias", ANSWERS("0001", "0001") OWN("0040") "0005 0000 017400",
          "81 81 83 05 1840 82 6174 80" },
        { "OPT", HEAD("0001", "0000", "0001") ASK("0001") ONE_A "00 0029 0200 00000000 0000",
          "82 81" CBOR_A "81 d88d 81 80" },
        { "OPT in full",
          HEAD("0001", "0000", "0001") ASK("0001") ONE_A "00 0029 04d0 00018000 0005 000c000100",
          "82 81" CBOR_A "81 d88d 85 1904d0 82 0c 4100 198000 00 01" },
        { "extended RCODE",
          HEAD("0001", "0000", "0001") ASK("0001") ONE_A "00 0029 0200 01000000 0000",
          "82 81" CBOR_A "81 4b 00 0029 0200 01000000 0000" },
        { "all sections", HEAD("0001", "0001", "0001") ASK("0001") ONE_A ONE_A ONE_A,
          "83 81" CBOR_A "81" CBOR_A "81" CBOR_A },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes wire = from_hex(cases[i].wire);
        struct doc_dns_question question = question_of(wire);

        expect(cases[i].name, encode(wire, &question, false), from_hex(cases[i].cbor));
        expect(cases[i].name, decode(from_hex(cases[i].cbor), &question, false), wire);
    }
}

static void question_in_other_case_is_sent(void **state)
{
    const struct doc_dns_question asked = { "\1A\1b", DOC_DNS_A, DOC_DNS_CLASS_IN };

    (void)state;
    expect("response", encode(from_hex(ANSWERS("0001", "0001") ONE_A), &asked, false),
           from_hex("82 83 6161 6162 01 81" CBOR_A));
}

static void what_has_no_form_stays_classic(void **state)
{
    static const char *const responses[] = {
        ANSWERS("0000", "0001"),
        HEAD("0000", "0001", "0001") ASK("0001") ONE_A ONE_A,
        HEAD("0001", "0001", "0000") ASK("0001") ONE_A ONE_A,
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(responses); i++)
        assert_int_equal(encode(from_hex(responses[i]), &ask_a, false).len, 0);
    assert_int_equal(encode(from_hex("000000000001000000000000 01ff00 00010001"), NULL, false).len,
                     0);
    assert_int_equal(encode(from_hex("000000000000000000000000"), NULL, false).len, 0);
}

static void queries_may_ask_for_the_question_and_hold_several(void **state)
{
    struct bytes cbor = from_hex("83 f5 190100 85 6161 6162 01 6163 e1");
    struct bytes wire;
    struct doc_writer w = { wire.data, sizeof wire.data, 0, false };
    bool include = false;

    (void)state;
    assert_true(dns_cbor_decode_query(cbor.data, cbor.len, &include, &w, &error));
    assert_true(include);
    assert_bytes(wire.data, w.len,
                 from_hex("000001000002000000000000" ASK("0001") "0163c00e 001c0001"));
}

static void an_extended_rcode_reads_whole_or_in_part(void **state)
{
    struct bytes badvers =
        from_hex(HEAD("0001", "0000", "0001") ASK("0001") ONE_A "00 0029 0200 01000000 0000");

    (void)state;
    expect("whole", decode(from_hex("82 81" CBOR_A "81 d88d 83 80 00 10"), &ask_a, false), badvers);
    expect("part", decode(from_hex("82 81" CBOR_A "81 d88d 83 80 00 01"), &ask_a, false), badvers);
}

#define SEVEN_ZEROS "00 00 00 00 00 00 00"

static void every_spelling_reads_the_same(void **state)
{
    static const struct {
        const char *name, *cbor;
        bool packed;
    } cases[] = {
        { "explicit name tag", "d96e63 81 81" CBOR_A, false },
        { "long heads", "9801 990001 82 1b0000000000000005 5804c0000201", false },
        { "empty last sections", "83 81" CBOR_A "80 80", false },
        { "empty table", "82 80 81 81" CBOR_A, true },
        { "explicit tags", "d871 82 80 d96e63 81 81" CBOR_A, true },
        { "shared record", "82 82 82e144c0000201 05 81 81 e0", true },
        { "shared by tag 6", "82 92" SEVEN_ZEROS SEVEN_ZEROS "0000 05 44c0000201 8181 82 c600 c620",
          true },
        { "splice", "82 81 d9045b" CBOR_A "81 81 81 e0", true },
        { "prefix", "82 81 43c00002 81 81 82 05 d880 4101", true },
        { "suffix", "82 82 00 420201 81 81 82 05 d889 42c000", true },
        { "prefix and suffix by tag 6",
          "82 8a" SEVEN_ZEROS "00 41c0 4101 81 81 82 05 c6 82 00 c6 82 21 420002", true },
        { "array prefix", "82 81 8105 81 81 d880 81 44c0000201", true },
        { "array suffix", "82 81 8144c0000201 81 81 d888 8105", true },
        { "joined label", "82 81 4161 82 83 d88060 6162 01 81 83 e1 05 44c0000201", true },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i].name, decode(from_hex(cases[i].cbor), &ask_a, cases[i].packed),
               from_hex(ANSWERS("0001", "0001") ONE_A));
}

#define FOUR(x) x x x x

static void bad_input_is_refused_with_its_cause(void **state)
{
    static const struct {
        const char *cbor, *reason;
        bool packed;
    } cases
        [] = {
            { "", "cut short", false },
            { "9affffffff", "cut short", false },
            { "81 81 82 05 5bffffffffffffffff", "cut short", false },
            { "9f ff", "not allowed", false },
            { "81 a0", "not allowed", false },
            { "81 81 82 1b0000000100000000 44c0000201", "not allowed", false },
            { "81 81" CBOR_A "00", "bytes follow", false },
            { "05", "not an array", false },
            { "80", "section is missing", false },
            { "82 80 81" CBOR_A, "question or the answer", false },
            { "84 81" CBOR_A "80 80 80", "too many sections", false },
            { "82 1a00010000 81" CBOR_A, "too large for its field", false },
            { "81 81 83 e0 05 44c0000201", "past the end", false },
            { "81 81 84 6161 e0 05 44c0000201", "refers to itself", false },
            { "81 81 84 60 6161 05 44c0000201", "label is empty", false },
            { "81 81 83 05 05 44 0161c000", "malformed for its type", false },
            { "81 81 82 05 6161", "no data that fits", false },
            { "81 81 83 05 f4 81 44c0000201", "record set", false },
            { "81 81 83 05 f5 80", "no data that fits", false },
            { "81 81 4b 00 0001 0001 00000005 0004", "classic format is malformed", false },
            { "81 81 d88d 81 80", "valid DNS message", false },
            { "82 81" CBOR_A "81 d88d 83 80 00 190101", "contradicts", false },
            { "81 81 c1 00", "tag 1 ", false },
            { FOUR(FOUR(FOUR("81"))) "00", "deep", false },
            { "81 81" CBOR_A, "needs a table", true },
            { "82 9affffffff", "needs a table", true },
            { "82 81 e0 e0", "deep", true },
            { "82 81 d88040 e0", "deep", true },
            { "82 80 d88040", "past the end", true },
            { "82 81 00 d88040", "neither", true },
            { "82 80 c6 40", "no reference", true },
            /* Each entry holds the next one 16 times, and the last one nothing at all. */
            { "82 87"
              "d9045b90" FOUR(FOUR("e1")) "d9045b90" FOUR(FOUR("e2")) "d9045b90" FOUR(FOUR("e3")) "d9045b90" FOUR(
                  FOUR("e4")) "d9045b90" FOUR(FOUR("e5")) "d9045b90" FOUR(FOUR("e6")) "d9045b80 e0",
              "65536 items", true },
            /* Each entry is the next one twice. */
            { "82 88 d881e1 d882e2 d883e3 d884e4 d885e5 d886e6 d887e7 590100" FOUR(
                  FOUR(FOUR("00000000"))) "e0",
              "131072 bytes", true },
        };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(decode(from_hex(cases[i].cbor), &ask_a, cases[i].packed), cases[i].reason);
    expect_refusal(decode(from_hex("82 80 81" CBOR_A), NULL, false), "question that is not there");
    expect_refusal(decode(from_hex("81 9880" FOUR(FOUR(FOUR("6161 6161")))), NULL, false),
                   "longer than 255");
}

static void short_buffers_fail_cleanly(void **state)
{
    struct bytes wire = from_hex(ANSWERS("0003", "0001") ONE_A ONE_A ONE_A);
    struct bytes cbor = encode(wire, &ask_a, true);

    (void)state;
    for (size_t cap = 1; cap <= wire.len; cap++) {
        struct doc_writer w = { malloc(cap), cap, 0, false };

        assert_int_equal(
            dns_cbor_decode_response(cbor.data, cbor.len, false, &ask_a, NULL, &w, &error),
            cap == wire.len);
        w.len = 0;
        assert_int_equal(dns_cbor_encode_response(wire.data, wire.len, &ask_a, true, &w),
                         cap >= cbor.len);
        free(w.buf);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_match),
        cmocka_unit_test(broken_examples_read_with_the_owner_first),
        cmocka_unit_test(each_form_is_written_and_read),
        cmocka_unit_test(question_in_other_case_is_sent),
        cmocka_unit_test(what_has_no_form_stays_classic),
        cmocka_unit_test(queries_may_ask_for_the_question_and_hold_several),
        cmocka_unit_test(an_extended_rcode_reads_whole_or_in_part),
        cmocka_unit_test(every_spelling_reads_the_same),
        cmocka_unit_test(bad_input_is_refused_with_its_cause),
        cmocka_unit_test(short_buffers_fail_cleanly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
