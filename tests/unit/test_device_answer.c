/* Writing queries and reading answers, in both formats. */
#include "tests/unit/support/support.h"

#include <doc/doc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/coap/message.h"
#include "src/wire/cbor.h"

enum { CLASSIC = DOC_FORMAT_DNS, CBOR = DOC_FORMAT_DNS_CBOR, MAX_AGE = 100 };

struct reading {
    enum doc_status status;
    char records[2000]; /* such as "105:c0000201 105:c0000202" */
};

static struct reading read_payload(const struct doc_payload *query, uint16_t format,
                                   const struct bytes *bytes)
{
    /* A copy of the exact size, so that the sanitizer sees a read past the end. */
    uint8_t *copy = memcpy(malloc(bytes->len + !bytes->len), bytes->data, bytes->len);
    struct doc_payload response = { copy, bytes->len, format };
    struct doc_answer answer;
    struct doc_record record;
    uint8_t data[600];
    struct reading r = { doc_answer_parse(&answer, query, &response, MAX_AGE), "" };
    char *end = r.records;

    while (doc_answer_next(&answer, data, sizeof data, &record) == DOC_OK) {
        assert_true(2 * record.len + 16 < (size_t)(r.records + sizeof r.records - end));
        end += sprintf(end, "%s%lu:", end == r.records ? "" : " ", (unsigned long)record.ttl);
        for (size_t i = 0; i < record.len; i++)
            end += sprintf(end, "%02x", data[i]);
    }
    free(copy);
    assert_int_equal(r.status == DOC_OK, r.records[0] != '\0');
    return r;
}

static struct reading read_for(uint16_t type, bool cbor_query, uint16_t format,
                               const struct bytes *bytes)
{
    struct doc_payload query;
    uint8_t buf[32];

    assert_int_equal(doc_query_write(&query, "a.b", type, cbor_query, buf, sizeof buf), DOC_OK);
    return read_payload(&query, format, bytes);
}

#define HEAD(flags, answers) "0000" flags "0001 000" #answers "0000 0000 0161016200 0001 0001"
#define CNAME(owner, ttl, len, target) owner "0005 0001 000000" ttl "00" len target
#define A(owner, ttl, last) owner "0001 0001 000000" ttl "0004 c00002" last

/* All for the name a.b. */
static const struct {
    const char *what;
    uint16_t format, type;
    const char *hex;
    enum doc_status status;
    const char *records;
} cases[] = {
    { "two addresses", CLASSIC, 1,
      HEAD("8180", 2) A("c00c", "05", "01") A("0141014200", "00", "02"), DOC_OK,
      "105:c0000201 100:c0000202" },
    { "a chain out of order, and a stranger", CLASSIC, 1,
      HEAD("8180", 4) A("016400", "09", "01") A("016500", "09", "02")
          CNAME("016300", "07", "03", "016400") CNAME("c00c", "02", "03", "016300"),
      DOC_OK, "102:c0000201" },
    { "a chain to nothing", CLASSIC, 1, HEAD("8180", 1) CNAME("c00c", "00", "03", "016300"),
      DOC_NO_DATA, "" },
    { "a loop", CLASSIC, 1, HEAD("8180", 1) CNAME("c00c", "00", "02", "c00c"), DOC_MALFORMED, "" },
    { "a bad second record", CLASSIC, 1,
      HEAD("8180", 2) A("c00c", "05", "01") "c00c 0001 0001 00000000 0001 00", DOC_MALFORMED, "" },
    { "a missing record", CLASSIC, 1, HEAD("8180", 2) A("c00c", "05", "01"), DOC_MALFORMED, "" },
    { "truncated", CLASSIC, 1, HEAD("8380", 1) A("c00c", "05", "01"), DOC_SERVER_FAILED, "" },
    { "no such name", CLASSIC, 1, HEAD("8183", 0), DOC_NO_NAME, "" },
    { "refused, with no question", CLASSIC, 1, "0000 8185 0000 0000 0000 0000", DOC_SERVER_FAILED,
      "" },
    { "denied, with no question", CLASSIC, 1, "0000 8183 0000 0000 0000 0000", DOC_MISMATCH, "" },
    { "another type", CLASSIC, 28, HEAD("8180", 1) A("c00c", "05", "01"), DOC_MISMATCH, "" },
    { "a query", CLASSIC, 1, HEAD("0100", 0), DOC_MISMATCH, "" },
    { "another format", 0, 1, HEAD("8180", 1) A("c00c", "05", "01"), DOC_MALFORMED, "" },
    { "a set", CBOR, 1, "81 81 83 05 f5 82 44c0000201 44c0000202", DOC_OK,
      "105:c0000201 105:c0000202" },
    { "no question", CBOR, 1, "82 80 81 82 05 44c0000201", DOC_OK, "105:c0000201" },
    { "an empty set", CBOR, 1, "81 81 83 05 f5 80", DOC_MALFORMED, "" },
    { "a chain", CBOR, 1, "81 82 84 02 05 6163 6164 83 e0 09 44c0000201", DOC_OK, "102:c0000201" },
    { "the table's tag", CBOR, 1, "d96e63 81 81 82 00 44c0000201", DOC_OK, "100:c0000201" },
    { "a record as bytes", CBOR, 1, "81 81 53" A("0161016200", "05", "01"), DOC_OK,
      "105:c0000201" },
    { "another class", CBOR, 1, "81 81 84 00 01 03 44c0000201", DOC_NO_DATA, "" },
    { "another question", CBOR, 1, "82 83 6161 6163 01 81 82 00 44c0000201", DOC_MISMATCH, "" },
    { "a name as an address", CBOR, 1, "81 81 82 00 626363", DOC_MALFORMED, "" },
    { "a byte left over", CBOR, 1, "81 81 82 00 44c0000201 00", DOC_MALFORMED, "" },
    { "a huge array", CBOR, 1, "81 9affffffff 00", DOC_MALFORMED, "" },
    { "a reference ahead", CBOR, 12, "81 82 82 00 e0 82 00 6163", DOC_MALFORMED, "" },
    { "a loop of references", CBOR, 12, "81 81 83 00 6163 e0", DOC_MALFORMED, "" },
    { "references 16 and 17", CBOR, 12,
      "81 83 93 00 6161 6161 6161 6161 6161 6161 6161 6161 6161 6161 6161 6161 6161 6161 6161 6161 "
      "6163 6164 82 00 c600 82 00 c620",
      DOC_OK,
      "100:01610161016101610161016101610161016101610161016101610161016101610163016400 "
      "100:0163016400 100:016400" },
    { "a set of names", CBOR, 2, "81 81 83 00 f5 82 82 6163 6164 81 60", DOC_OK,
      "100:0163016400 100:00" },
    { "the CNAME itself", CBOR, 5, "81 81 82 00 6163", DOC_OK, "100:016300" },
    { "any type", CBOR, 255, "81 82 83 00 10 4100 83 00 01 44c0000201", DOC_OK,
      "100:00 100:c0000201" },
    { "MX", CBOR, 15, "81 81 82 00 82 0a 6163", DOC_OK, "100:000a016300" },
    { "SRV", CBOR, 33, "81 81 83 00 f5 82 83 01 03 6163 84 01 02 03 e0", DOC_OK,
      "100:000100000003016300 100:000100020003016300" },
    { "SOA", CBOR, 6, "81 81 82 00 88 6163 01 02 03 04 05 6164 e0", DOC_OK,
      "100:01630001640163000000000100000002000000030000000400000005" },
    { "SVCB", CBOR, 64, "81 82 82 00 82 01 82 03 421633 82 00 82 6163 80", DOC_OK,
      "100:000100000300021633 100:0000016300" },
};

static void responses_are_read(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * sizeof cases / sizeof cases[0]; i++) {
        struct bytes bytes = from_hex(cases[i / 2].hex);
        struct reading r = read_for(cases[i / 2].type, i % 2, cases[i / 2].format, &bytes);

        if (r.status != cases[i / 2].status || strcmp(r.records, cases[i / 2].records) != 0)
            fail_msg("%s: status %d, records %s", cases[i / 2].what, r.status, r.records);
    }
}

/* read_payload checks that records come exactly when the status is DOC_OK. */
static void damaged_responses_are_survived(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const struct bytes whole = from_hex(cases[i].hex);
        struct bytes bytes = whole;

        while (cases[i].status == DOC_OK && bytes.len-- > 0)
            assert_int_equal(read_for(cases[i].type, true, cases[i].format, &bytes).status,
                             DOC_MALFORMED);
        for (unsigned round = 0; round < 1000; round++) {
            bytes = whole;
            for (size_t pos = 0; pos < bytes.len; pos++)
                if (next_random(&seed) % bytes.len < 2)
                    bytes.data[pos] = (uint8_t)next_random(&seed);
            read_for(cases[i].type, true, cases[i].format, &bytes);
        }
    }
}

static void a_chain_has_at_most_16_links(void **state)
{
    (void)state;
    for (uint8_t links = 16; links <= 17; links++) {
        struct bytes bytes = from_hex("81 80 83 00 05 6101");
        struct doc_writer w = { bytes.data, sizeof bytes.data, bytes.len, false };

        bytes.data[1] = (uint8_t)(0x80 + links + 1);
        for (uint8_t i = 1; i < links; i++)
            doc_writer_bytes(&w, (uint8_t[]){ 0x84, 0x61, i, 0, 5, 0x61, (uint8_t)(i + 1) }, 7);
        doc_writer_bytes(&w, (uint8_t[]){ 0x83, 0x61, links, 0, 0x44, 1, 2, 3, 4 }, 9);
        bytes.len = w.len;
        assert_int_equal(read_for(1, true, CBOR, &bytes).status,
                         links == 16 ? DOC_OK : DOC_MALFORMED);
    }
}

static void a_record_too_large_comes_again(void **state)
{
    struct bytes query = from_hex("81 82 6161 0c");
    struct bytes response = from_hex("81 81 83 00 6163 6164");
    struct doc_answer answer;
    uint8_t data[5] = { 0 };

    (void)state;
    assert_int_equal(doc_answer_parse(&answer, &(struct doc_payload){ query.data, query.len, CBOR },
                                      &(struct doc_payload){ response.data, response.len, CBOR },
                                      0),
                     DOC_OK);
    assert_int_equal(doc_answer_next(&answer, data, 4, NULL), DOC_NO_SPACE);
    assert_bytes(data, 5, from_hex("0000000000"));
    assert_int_equal(doc_answer_next(&answer, data, 5, NULL), DOC_OK);
    assert_bytes(data, 5, from_hex("0163016400"));
}

static void queries_are_written(void **state)
{
    static const struct {
        const char *name;
        uint16_t type;
        size_t cap;
        enum doc_status status;
        const char *hex;
    } queries[] = {
        { "A.b.", 28, 21, DOC_OK, "82 190100 82 6161 6162" },
        { "a.b", 257, 21, DOC_OK, "82 190100 83 6161 6162 190101" },
        { ".", 2, 17, DOC_OK, "82 190100 82 60 02" },
        { "\\200", 1, 19, DOC_OK, "0000 0100 0001 0000 0000 0000 01c800 0001 0001" },
        { "a.b", 1, 20, DOC_NO_SPACE, "" },
        { "a..b", 1, 64, DOC_INVALID, "" },
        { "", 1, 64, DOC_INVALID, "" },
    };

    (void)state;
    for (size_t i = 0; i < sizeof queries / sizeof queries[0]; i++) {
        struct doc_payload query;
        uint8_t buf[64];

        assert_int_equal(
            doc_query_write(&query, queries[i].name, queries[i].type, true, buf, queries[i].cap),
            queries[i].status);
        assert_bytes(query.data, query.len, from_hex(queries[i].hex));
        assert_int_equal(query.content_format, queries[i].hex[0] == '8' ? CBOR : CLASSIC);
    }
}

/* Rewriting in place is tightest for the longest names, with labels that grow. */
static void the_longest_names_are_written(void **state)
{
    (void)state;
    for (size_t long_labels = 0; long_labels <= 10; long_labels++) {
        static const char letters[] = "abcdefghijklmnopqrstuvwx";
        size_t labels = long_labels + (254 - 25 * long_labels) / 2;
        struct bytes want = from_hex("82 190100");
        struct doc_writer w = { want.data, sizeof want.data, want.len, false };
        struct doc_payload query;
        uint8_t buf[300];
        char name[256];
        char *end = name;

        doc_cbor_put_head(&w, DOC_CBOR_ARRAY, (uint32_t)labels);
        for (size_t i = 0; i < labels; i++) {
            int len = i < long_labels ? 24 : 1;

            end += sprintf(end, "%.*s.", len, letters);
            doc_cbor_put_string(&w, DOC_CBOR_TEXT, letters, (size_t)len);
        }
        want.len = w.len;
        assert_int_equal(doc_query_write(&query, name, 28, true, buf, sizeof buf), DOC_OK);
        assert_bytes(query.data, query.len, want);
    }
}

static struct bytes vector_bytes(json_object *vectors, const char *id, const char *key)
{
    return json_hex(json_find_id(vectors, id), key);
}

/* A response with no query of its own repeats its question. */
static struct bytes query_for(json_object *vectors, json_object *vector)
{
    if (json_text(vector, "query"))
        return vector_bytes(vectors, json_text(vector, "query"), "cbor");
    return from_hex(json_text(vector, "wire") ? "81 83 676578616d706c65 636f7267 0c"
                                              : "81 83 63777777 676578616d706c65 636f7267");
}

static void the_vectors_of_the_draft_hold(void **state)
{
    json_object *file = shared_json("vectors/dns-cbor.json");
    json_object *vectors = json_object_object_get(file, "vectors");
    struct doc_payload written;
    uint8_t buf[64];

    (void)state;
    for (int cbor = 0; cbor < 2; cbor++) {
        doc_query_write(&written, "00000.id.exp.example.org", 28, cbor, buf, sizeof buf);
        assert_bytes(written.data, written.len,
                     vector_bytes(vectors, "q-24-rd", cbor ? "cbor" : "wire"));
    }
    for (size_t i = 0; i < json_object_array_length(vectors); i++) {
        json_object *vector = json_object_array_get_idx(vectors, i);

        if (strcmp(json_text(vector, "kind"), "response") != 0)
            continue;
        struct bytes asked = query_for(vectors, vector);
        struct bytes cbor = json_hex(vector, "cbor");
        struct bytes wire = json_hex(vector, "wire");
        struct doc_payload query = { asked.data, asked.len, CBOR };
        bool packed = json_object_get_boolean(json_object_object_get(vector, "packed"));
        struct reading got =
            read_payload(&query, packed ? DOC_FORMAT_DNS_CBOR_PACKED : CBOR, &cbor);

        /* Those without a classic form break the draft's own grammar. */
        assert_int_equal(got.status, wire.len > 0 ? DOC_OK : DOC_MALFORMED);
        struct reading want = read_payload(&query, CLASSIC, &wire);
        assert_string_equal(got.records, want.records);
    }
    json_object_put(file);
}

static void names_become_text(void **state)
{
    struct bytes name = from_hex("02612e 0107 00 ffff");
    char text[10];

    (void)state;
    assert_int_equal(doc_name_to_text(text, 9, name.data, name.len), DOC_OK);
    assert_string_equal(text, "a\\..\\007");
    assert_int_equal(doc_name_to_text(text, 8, name.data, name.len), DOC_NO_SPACE);
    assert_string_equal(text, "");
    assert_int_equal(doc_name_to_text(text, 9, name.data, 5), DOC_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(responses_are_read),
        cmocka_unit_test(damaged_responses_are_survived),
        cmocka_unit_test(a_chain_has_at_most_16_links),
        cmocka_unit_test(a_record_too_large_comes_again),
        cmocka_unit_test(queries_are_written),
        cmocka_unit_test(names_become_text),
        cmocka_unit_test(the_longest_names_are_written),
        cmocka_unit_test(the_vectors_of_the_draft_hold),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
