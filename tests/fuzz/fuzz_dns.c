/* A classic DNS message, through all that reads, rewrites or prints one. */
#include <stdlib.h>
#include <string.h>

#include "daemon/format/dns_cbor.h"
#include "daemon/listen/dns_message.h"
#include "daemon/resolve/clean.h"
#include "daemon/text/record.h"
#include "src/dns/ttl.h"
#include "src/exchange/exchange.h"
#include "src/server/representation.h"
#include "tests/fuzz/messages.h"

static void check_printable(const char *text)
{
    for (; *text; text++)
        CHECK(*text >= ' ' && *text <= '~');
}

static void check_name(const uint8_t *name)
{
    char text[DOC_DNS_NAME_TEXT_MAX];
    uint8_t back[DOC_DNS_NAME_MAX];
    uint8_t address[16];
    size_t address_len = doc_dns_name_to_address(address, name);

    doc_dns_name_to_text(text, name);
    check_printable(text);
    CHECK(doc_dns_name_from_text(back, text) == doc_dns_name_len(name));
    CHECK(memcmp(back, name, doc_dns_name_len(name)) == 0);
    if (address_len > 0) {
        doc_dns_name_from_address(back, address, address_len);
        CHECK(doc_dns_name_equal(back, name));
    }
}

static bool check_record(void *user, const struct doc_dns_new_record *record)
{
    char *text = rdata_to_text(record);

    (void)user;
    check_name(record->name);
    check_printable(text);
    free(text);
    return true;
}

static void check_rebuilding(struct piece m, const struct doc_dns_question *question)
{
    struct doc_writer w = message_writer();
    struct doc_dns_builder b;
    struct doc_dns_parser parser;
    struct doc_dns_record record;

    CHECK(doc_dns_parse_begin(&parser, m.bytes, m.len));
    doc_dns_build_begin(&b, w.buf, w.cap, parser.id, parser.flags);
    doc_dns_build_question(&b, question);
    while (doc_dns_parse_next(&parser, &record))
        doc_dns_build_copy(&b, m.bytes, &record);
    CHECK(doc_dns_validate(w.buf, b.writer.len) == DOC_OK);
    if (!b.writer.failed)
        check_same_content(m, piece_of(w.buf, b.writer.len));
}

static struct piece sorted(struct piece m)
{
    static struct doc_dns_record set[1024];
    struct doc_writer w = message_writer();

    return piece_of(w.buf,
                    doc_representation_sort(m.bytes, m.len, set, COUNT_OF(set), w.buf, w.cap));
}

/* Sorting twice changes nothing, and taking Max-Age out leaves a valid message. */
static void check_representation(struct piece m)
{
    struct piece once = sorted(m);

    if (once.len == 0)
        return;
    check_same_content(once, sorted(once));
    doc_representation_take_max_age(once.bytes, once.len);
    CHECK(doc_dns_validate(once.bytes, once.len) == DOC_OK);
    CHECK(doc_dns_ttl_min(once.bytes, once.len) == 0);
}

/* Adding Max-Age can change a name that points into a TTL. What is accepted is valid after it. */
static void check_acceptance(struct piece m)
{
    struct piece answer = piece_of(m.bytes, m.len);

    if (doc_exchange_accept_answer(answer.bytes, answer.len, m.bytes, m.len, 0x414141) == DOC_OK)
        CHECK(doc_dns_validate(answer.bytes, answer.len) == DOC_OK);
}

static void check_cbor_query(struct piece m)
{
    struct doc_writer w = message_writer();
    struct error error;
    bool include_question;

    if (!dns_cbor_encode_query(m.bytes, m.len, &w))
        return;
    struct piece cbor = piece_of(w.buf, w.len);

    w = message_writer();
    CHECK(dns_cbor_decode_query(cbor.bytes, cbor.len, &include_question, &w, &error));
    check_same_content(m, piece_of(w.buf, w.len));
}

static void check_cbor_response(struct piece m, const struct doc_dns_question *question)
{
    struct doc_writer w = message_writer();
    struct error error;

    if (!dns_cbor_encode_response(m.bytes, m.len, question, m.bytes[0] & 1, &w))
        return;
    struct piece cbor = piece_of(w.buf, w.len);

    w = message_writer();
    CHECK(dns_cbor_decode_response(cbor.bytes, cbor.len, false, question, NULL, &w, &error));
    check_same_content(m, piece_of(w.buf, w.len));
    check_same_for_device(question, (struct doc_payload){ m.bytes, m.len, DOC_FORMAT_DNS },
                          (struct doc_payload){ cbor.bytes, cbor.len, DOC_FORMAT_DNS_CBOR });
}

static void check_cleaning(struct piece m, const struct doc_dns_question *question)
{
    struct cache_key key = { .question = *question, .dnssec_ok = m.bytes[0] & 2 };
    struct clean_answer clean;

    doc_dns_name_lower(key.question.name);
    clean_answer(&clean, &key, &(struct raw_answer){ .message = m.bytes, .len = m.len });
    if (clean.verdict != VERDICT_COMPLETE && clean.verdict != VERDICT_DANGLING)
        return;
    CHECK(doc_dns_validate(clean.message, clean.len) == DOC_OK);
    CHECK(doc_dns_answers(clean.message, clean.len, m.bytes, m.len));
    CHECK(clean.ttl_s <= TTL_MAX_S);
}

static void check_extended_error(struct piece m)
{
    if (doc_dns_validate(m.bytes, m.len) != DOC_OK)
        return;

    struct ede ede = ede_read(m.bytes, m.len);

    for (const char *c = ede.text; *c; c++)
        CHECK(*c >= ' ' && *c <= '~');
}

static void check_refusal(struct piece m)
{
    struct client_query client;
    uint8_t reply[512];

    if (!client_query_parse(&client, m.bytes, m.len) || client.refusal == DOC_DNS_NOERROR)
        return;
    size_t len = client_query_reply(&client, NULL, reply, sizeof reply);

    CHECK(doc_dns_validate(reply, len) == DOC_OK && memcmp(reply, m.bytes, 2) == 0);
}

static void run(struct doc_reader *input)
{
    struct piece m = take_rest(input);
    struct doc_payload payload = { m.bytes, m.len, DOC_FORMAT_DNS };
    struct doc_dns_question question;

    check_refusal(m);
    check_extended_error(m);
    if (!doc_dns_get_question(m.bytes, m.len, &question))
        return;
    check_name(question.name);
    check_acceptance(m);
    check_same_for_device(&question, payload, payload);
    if (doc_dns_validate(m.bytes, m.len) != DOC_OK)
        return;
    for (unsigned section = DOC_DNS_ANSWER; section <= DOC_DNS_ADDITIONAL; section++)
        records_each(m.bytes, m.len, (enum doc_dns_section)section, check_record, NULL);
    check_rebuilding(m, &question);
    check_representation(m);
    if (doc_load_u16(m.bytes + 2) & DOC_DNS_QR) {
        check_cbor_response(m, &question);
        check_cleaning(m, &question);
    } else {
        check_cbor_query(m);
    }
}

static void make_seeds(void)
{
    for (size_t i = 0; i < 2 * SAMPLE_COUNT; i++) {
        struct piece m = i % 2 ? sample_query(i / 2) : sample_response(i / 2);

        doc_writer_bytes(&seed, m.bytes, m.len);
        seed_save();
    }
}

FUZZ_TARGET(dns, run, make_seeds)
