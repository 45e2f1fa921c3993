/* Classic to dns+cbor and back keeps every record, and damaged input never makes a bad message. */
#include "tests/unit/support/support.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/format/dns_cbor.h"
#include "src/dns/builder.h"
#include "src/dns/rdata.h"

struct message {
    uint8_t data[DOC_DNS_MESSAGE_MAX];
    size_t len;
};

static uint32_t below(uint64_t *seed, size_t limit)
{
    return next_random(seed) % (uint32_t)limit;
}

static void put_name_at(struct doc_writer *w, const uint8_t *msg, size_t len, size_t pos)
{
    uint8_t name[DOC_DNS_NAME_MAX];

    doc_writer_bytes(w, name, doc_dns_get_name(msg, len, pos, name));
}

/* All of a message but its ID and its choice of compression pointers. */
static void flatten(struct doc_writer *w, const uint8_t *msg, size_t len)
{
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    assert_true(doc_dns_parse_begin(&parser, msg, len));
    doc_writer_bytes(w, msg + 2, DOC_DNS_HEADER_LEN - 2);
    put_name_at(w, msg, len, DOC_DNS_HEADER_LEN);
    doc_writer_u16(w, parser.qtype);
    doc_writer_u16(w, parser.qclass);
    while (doc_dns_parse_next(&parser, &record)) {
        put_name_at(w, msg, len, record.name_pos);
        doc_writer_u16(w, record.type);
        doc_writer_u16(w, record.rclass);
        doc_writer_u32(w, record.ttl);
        assert_int_equal(doc_dns_rdata_expand(msg, &record, w), DOC_OK);
    }
    assert_false(w->failed || parser.reader.failed);
}

static void assert_same_content(const uint8_t *a, size_t a_len, const uint8_t *b, size_t b_len)
{
    static uint8_t flat[2][1 << 18];
    struct doc_writer first = { flat[0], sizeof flat[0], 0, false };
    struct doc_writer second = { flat[1], sizeof flat[1], 0, false };

    flatten(&first, a, a_len);
    flatten(&second, b, b_len);
    assert_int_equal(first.len, second.len);
    assert_true(memcmp(first.buf, second.buf, first.len) == 0);
}

/* The gaps of the draft's grammar. */
static bool has_form(const uint8_t *msg, size_t len, bool is_response)
{
    struct doc_dns_parser p;

    assert_true(doc_dns_parse_begin(&p, msg, len));
    if (p.count[DOC_DNS_AUTHORITY] && !p.count[DOC_DNS_ADDITIONAL])
        return false;
    return is_response ? p.count[DOC_DNS_ANSWER] > 0
                       : !p.count[DOC_DNS_ANSWER] || p.count[DOC_DNS_AUTHORITY];
}

/* Returns the CBOR form, which is empty if there is none, until the next call. */
static const struct message *round_trip(const uint8_t *msg, size_t len, bool include_question)
{
    static struct message cbor;
    static struct message back;
    struct doc_writer to = { cbor.data, sizeof cbor.data, 0, false };
    struct doc_writer from = { back.data, sizeof back.data, 0, false };
    bool is_response = doc_load_u16(msg + 2) & DOC_DNS_QR;
    struct doc_dns_question question;
    struct error error;

    assert_int_equal(doc_dns_validate(msg, len), DOC_OK);
    assert_true(doc_dns_get_question(msg, len, &question));
    bool ok = is_response ? dns_cbor_encode_response(msg, len, &question, include_question, &to)
                          : dns_cbor_encode_query(msg, len, &to);
    assert_int_equal(ok, has_form(msg, len, is_response));
    cbor.len = to.len;
    if (!ok)
        return &cbor;
    if (is_response
            ? !dns_cbor_decode_response(cbor.data, cbor.len, false, &question, NULL, &from, &error)
            : !dns_cbor_decode_query(cbor.data, cbor.len, &ok, &from, &error))
        fail_msg("%s", error.text);
    assert_same_content(msg, len, back.data, from.len);
    return &cbor;
}

/* Every record as an answer, so that those of a message without a form are tried too. */
static void round_trip_as_answers(struct bytes wire)
{
    static struct message out;
    struct doc_dns_builder b;
    struct doc_dns_parser parser;
    struct doc_dns_question question;
    struct doc_dns_record record;

    assert_true(doc_dns_get_question(wire.data, wire.len, &question));
    assert_true(doc_dns_parse_begin(&parser, wire.data, wire.len));
    doc_dns_build_begin(&b, out.data, sizeof out.data, 0, parser.flags);
    doc_dns_build_question(&b, &question);
    while (doc_dns_parse_next(&parser, &record)) {
        record.section = DOC_DNS_ANSWER;
        if (record.type != DOC_DNS_OPT)
            doc_dns_build_copy(&b, wire.data, &record);
    }
    round_trip(out.data, b.writer.len, true);
}

static void real_answers_survive(void **state)
{
    json_object *file = shared_json("data/real-answers.json");
    json_object *exchanges = json_object_object_get(file, "exchanges");
    size_t count = json_object_array_length(exchanges);
    size_t encoded = 0;
    size_t classic_bytes = 0;
    size_t cbor_bytes = 0;

    (void)state;
    for (size_t i = 0; i < count; i++) {
        struct bytes query = json_hex(json_object_array_get_idx(exchanges, i), "query");
        struct bytes response = json_hex(json_object_array_get_idx(exchanges, i), "response");
        size_t len = round_trip(response.data, response.len, false)->len;

        assert_in_range(round_trip(query.data, query.len, false)->len, 1, query.len);
        round_trip_as_answers(response);
        encoded += len > 0;
        classic_bytes += len > 0 ? response.len : 0;
        cbor_bytes += len;
    }
    print_message("%zu of %zu responses have a form: %zu bytes for %zu\n", encoded, count,
                  cbor_bytes, classic_bytes);
    assert_true(encoded > count / 2 && cbor_bytes < classic_bytes);
    json_object_put(file);
}

static void put_random_name(struct doc_writer *w, uint64_t *seed, bool ascii)
{
    static const char *const labels[] = {
        "a",        "A",   "www", "org", "x.y", "_coap", "ns1", "a-label-of-more-than-23-bytes",
        "\xc3\xbc", "\xff"
    };

    for (uint32_t left = below(seed, 5); left > 0; left--) {
        const char *label = labels[below(seed, COUNT_OF(labels) - (ascii ? 2 : 0))];

        doc_writer_u8(w, (uint8_t)strlen(label));
        doc_writer_bytes(w, label, strlen(label));
    }
    doc_writer_u8(w, 0);
}

/* Half of them zero, so that numbers come in every size. */
static void put_random_bytes(struct doc_writer *w, uint64_t *seed, size_t len)
{
    for (size_t i = 0; i < len; i++)
        doc_writer_u8(w, below(seed, 2) ? 0 : (uint8_t)next_random(seed));
}

/* In a shape, a digit is so many bytes, n a name, s a string and p a list of options. */
static void put_random_data(struct doc_writer *w, uint64_t *seed, const char *shape)
{
    for (; *shape; shape++) {
        uint8_t len = (uint8_t)below(seed, 30);

        if (*shape == 'n') {
            put_random_name(w, seed, below(seed, 4) > 0);
        } else if (*shape == 's') {
            doc_writer_u8(w, len);
            put_random_bytes(w, seed, len);
        } else if (*shape == 'p') {
            for (uint16_t key = 0; key < len % 3; key++) {
                doc_writer_u16(w, (uint16_t)(key * 300 + 100));
                doc_writer_u16(w, len);
                put_random_bytes(w, seed, len);
            }
        } else {
            put_random_bytes(w, seed, (size_t)(*shape - '0'));
        }
    }
}

static const struct {
    uint16_t type;
    const char *shape;
} kinds[] = {
    { DOC_DNS_A, "4" },       { DOC_DNS_AAAA, "88" }, { DOC_DNS_CNAME, "n" },
    { DOC_DNS_NS, "n" },      { DOC_DNS_DNAME, "n" }, { DOC_DNS_SOA, "nn884" },
    { DOC_DNS_MX, "2n" },     { DOC_DNS_SRV, "6n" },  { DOC_DNS_SVCB, "2np" },
    { DOC_DNS_HTTPS, "2np" }, { DOC_DNS_TXT, "ss" },  { DOC_DNS_RRSIG, "99ns" },
    { 35, "4sssn" },          { 65280, "" },          { 300, "s" },
};

static void add_random_records(struct doc_dns_builder *b, uint64_t *seed,
                               enum doc_dns_section section, const uint8_t *question_name)
{
    uint8_t name[DOC_DNS_NAME_MAX];
    uint8_t data[1024];
    struct doc_writer owner = { name, sizeof name, 0, false };
    size_t kind = below(seed, COUNT_OF(kinds));
    struct doc_dns_new_record record = { .name = below(seed, 2) ? name : question_name,
                                         .type = kinds[kind].type,
                                         .rclass = below(seed, 8) ? DOC_DNS_CLASS_IN : 3,
                                         .rdata = data };

    put_random_name(&owner, seed, false);
    record.ttl = next_random(seed);
    record.ttl >>= below(seed, 32);
    for (uint32_t left = 1 + below(seed, 3); left > 0; left--) {
        struct doc_writer w = { data, sizeof data, 0, false };

        put_random_data(&w, seed, kinds[kind].shape);
        record.rdata_len = w.len;
        doc_dns_build_record(b, section, &record);
    }
}

static void add_random_opt(struct doc_dns_builder *b, uint64_t *seed)
{
    uint8_t data[128];
    struct doc_writer w = { data, sizeof data, 0, false };

    put_random_data(&w, seed, "4p");
    struct doc_reader ttl = { data, w.len, 0, false };
    struct doc_dns_new_record record = {
        (const uint8_t *)"",  DOC_DNS_OPT, below(seed, 2) ? 512 : 1232,
        doc_reader_u32(&ttl), data + 4,    w.len - 4
    };
    doc_dns_build_record(b, DOC_DNS_ADDITIONAL, &record);
}

static const struct message *random_message(uint64_t *seed, size_t runs_max)
{
    static struct message out;
    struct doc_dns_builder b;
    struct doc_dns_question question = { .type = kinds[below(seed, COUNT_OF(kinds))].type };
    struct doc_writer name = { question.name, sizeof question.name, 0, false };

    put_random_name(&name, seed, true);
    question.rclass = below(seed, 8) ? DOC_DNS_CLASS_IN : 255;
    doc_dns_build_begin(&b, out.data, sizeof out.data, 1,
                        below(seed, 2) ? DOC_DNS_QR : (uint16_t)next_random(seed));
    doc_dns_build_question(&b, &question);
    for (unsigned section = DOC_DNS_ANSWER; section <= DOC_DNS_ADDITIONAL; section++)
        for (uint32_t left = below(seed, runs_max + 1); left > 0; left--)
            add_random_records(&b, seed, (enum doc_dns_section)section, question.name);
    if (below(seed, 2))
        add_random_opt(&b, seed);
    assert_false(b.writer.failed);
    out.len = b.writer.len;
    return &out;
}

static void generated_messages_survive(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 1500; i++) {
        const struct message *m = random_message(&seed, i % 100 ? 4 : 100);

        round_trip(m->data, m->len, below(&seed, 2));
    }
}

static void more_names_than_the_encoder_remembers_survive(void **state)
{
    static struct message out;
    const struct doc_dns_question question = { "\1a", DOC_DNS_NS, DOC_DNS_CLASS_IN };

    (void)state;
    /* Short names fill the table of suffixes first, long ones the room for their bytes. */
    for (int width = 3; width <= 40; width += 37) {
        struct doc_dns_builder b;

        doc_dns_build_begin(&b, out.data, sizeof out.data, 0, DOC_DNS_QR);
        doc_dns_build_question(&b, &question);
        for (int i = 0; i < 600; i++) {
            char text[64];
            uint8_t name[DOC_DNS_NAME_MAX];

            text_format(text, sizeof text, "%0*d.a", width, i);
            size_t len = doc_dns_name_from_text(name, text);
            doc_dns_build_record(&b, DOC_DNS_ANSWER,
                                 &(struct doc_dns_new_record){ name, DOC_DNS_NS, 1, 0, name, len });
        }
        assert_false(b.writer.failed);
        round_trip(out.data, b.writer.len, false);
    }
}

static void nothing_is_written_that_unpacks_past_the_bound(void **state)
{
    static struct message out;
    static struct message cbor;
    const struct doc_dns_question question = { "\1a", DOC_DNS_TXT, DOC_DNS_CLASS_IN };
    struct doc_writer w = { cbor.data, sizeof cbor.data, 0, false };
    uint8_t name[DOC_DNS_NAME_MAX] = { 0 };
    struct doc_dns_builder b;

    (void)state;
    memset(name, 1, sizeof name - 1);
    doc_dns_build_begin(&b, out.data, sizeof out.data, 0, DOC_DNS_QR);
    doc_dns_build_question(&b, &question);
    /* Each record unpacks to 127 labels and four other items. */
    for (uint32_t ttl = 1; ttl <= 501; ttl++) {
        doc_dns_build_record(&b, DOC_DNS_ANSWER,
                             &(struct doc_dns_new_record){ name, DOC_DNS_TXT, 1, ttl, name, 2 });
        if (ttl == 490)
            round_trip(out.data, b.writer.len, false);
    }
    assert_false(b.writer.failed);
    assert_false(dns_cbor_encode_response(out.data, b.writer.len, &question, false, &w));
}

static void mutate(uint8_t *bytes, size_t len, uint64_t *seed)
{
    static const uint8_t heads[] = { 0x00, 0x40, 0x60, 0x80, 0x81, 0x82, 0x9a, 0xc6,
                                     0xd8, 0x88, 0xe0, 0xe1, 0xe3, 0xf5, 0x5b, 0x20 };

    for (uint32_t left = 1 + below(seed, 3); left > 0; left--) {
        size_t at = below(seed, len);

        if (below(seed, 2))
            bytes[at] = heads[below(seed, sizeof heads)];
        else
            bytes[at] ^= (uint8_t)(1U << below(seed, 8));
    }
}

/* The copy has the exact size, so that a sanitizer sees any read past its end. */
static bool decode_mutant(const uint8_t *cbor, size_t len, bool packed, uint64_t *seed)
{
    static const struct doc_dns_question question = { "\1a", DOC_DNS_A, DOC_DNS_CLASS_IN };
    static struct message out;
    struct doc_writer w = { out.data, sizeof out.data, 0, false };
    struct error error = { "" };
    bool include;

    len = below(seed, 8) ? len : 1 + below(seed, len);
    uint8_t *copy = malloc(len);
    memcpy(copy, cbor, len);
    mutate(copy, len, seed);
    bool ok = packed || below(seed, 4)
                  ? dns_cbor_decode_response(copy, len, packed, &question, NULL, &w, &error)
                  : dns_cbor_decode_query(copy, len, &include, &w, &error);
    free(copy);
    assert_true(ok ? doc_dns_validate(out.data, w.len) == DOC_OK : error.text[0] && w.len == 0);
    return ok;
}

static void mutants_are_valid_or_refused(void **state)
{
    struct bytes packed = from_hex("82 85 636f7267 190e10 43c00002 81e1 d9045b82 6161 e0"
                                   "82 83 6177 e4 01 83 83 e5 e1 d8824101 d883 81 d88a4101"
                                   "85 d88060 e6 e1 05 e7");
    uint64_t seed = 2;
    size_t accepted[2] = { 0 };

    (void)state;
    for (int i = 0; i < 500; i++) {
        const struct message *m = random_message(&seed, 2);
        const struct message *cbor = round_trip(m->data, m->len, true);

        for (int j = 0; j < 30 && cbor->len > 0; j++) {
            accepted[0] += decode_mutant(cbor->data, cbor->len, false, &seed);
            accepted[1] += decode_mutant(packed.data, packed.len, true, &seed);
        }
    }
    assert_true(accepted[0] > 100 && accepted[1] > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_answers_survive),
        cmocka_unit_test(generated_messages_survive),
        cmocka_unit_test(more_names_than_the_encoder_remembers_survive),
        cmocka_unit_test(nothing_is_written_that_unpacks_past_the_bound),
        cmocka_unit_test(mutants_are_valid_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
