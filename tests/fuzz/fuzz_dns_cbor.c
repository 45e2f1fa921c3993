/* application/dns+cbor: the daemon's transcoder and the device's reader, against each other. */
#include "daemon/format/dns_cbor.h"
#include "tests/fuzz/messages.h"

/* The first byte chooses one of these, and the second the question. */
enum kind { RESPONSE, PACKED_RESPONSE, QUERY, KIND_COUNT };

/* Empty if the daemon refuses it. */
static struct piece decode(enum kind kind, struct piece cbor,
                           const struct doc_dns_question *question)
{
    struct doc_writer w = message_writer();
    struct error error = { "" };
    bool include_question;
    bool ok = kind == QUERY
                  ? dns_cbor_decode_query(cbor.bytes, cbor.len, &include_question, &w, &error)
                  : dns_cbor_decode_response(cbor.bytes, cbor.len, kind == PACKED_RESPONSE,
                                             question, NULL, &w, &error);

    CHECK(ok ? doc_dns_validate(w.buf, w.len) == DOC_OK : error.text[0] && w.len == 0);
    return piece_of(w.buf, w.len);
}

/* Empty if the message has no such form. */
static struct piece encode(enum kind kind, struct piece classic,
                           const struct doc_dns_question *question, bool include_question)
{
    struct doc_writer w = message_writer();

    if (kind == QUERY)
        dns_cbor_encode_query(classic.bytes, classic.len, &w);
    else
        dns_cbor_encode_response(classic.bytes, classic.len, question, include_question, &w);
    return piece_of(w.buf, w.len);
}

/* Each reader refuses some forms that the other takes, but they never read one in two ways. */
static void check_device(struct piece cbor, struct piece classic,
                         const struct doc_dns_question *question)
{
    struct doc_payload direct = { cbor.bytes, cbor.len, DOC_FORMAT_DNS_CBOR };
    struct doc_payload transcoded = { classic.bytes, classic.len, DOC_FORMAT_DNS };
    struct doc_answer answer;

    if (device_parse(&answer, question, direct) != DOC_MALFORMED)
        check_same_for_device(question, direct, classic.len > 0 ? transcoded : direct);
}

static void run(struct doc_reader *input)
{
    enum kind kind = (enum kind)(doc_reader_u8(input) % KIND_COUNT);
    struct doc_dns_question question = sample_question(doc_reader_u8(input));
    struct piece cbor = take_rest(input);
    struct piece classic = decode(kind, cbor, &question);

    if (kind == RESPONSE)
        check_device(cbor, classic, &question);
    if (classic.len == 0)
        return;
    struct piece again = encode(kind, classic, &question, false);

    if (again.len > 0)
        check_same_content(classic, decode(kind == QUERY ? QUERY : RESPONSE, again, &question));
}

static void save(enum kind kind, size_t index, const char *prefix, struct piece cbor)
{
    doc_writer_u8(&seed, (uint8_t)kind);
    doc_writer_u8(&seed, (uint8_t)index);
    seed_text(prefix);
    doc_writer_bytes(&seed, cbor.bytes, cbor.len);
    seed_save();
}

static void make_seeds(void)
{
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        struct doc_dns_question question = sample_question(i);
        struct piece response = encode(RESPONSE, sample_response(i), &question, i % 2);

        save(QUERY, i, "", encode(QUERY, sample_query(i), &question, false));
        save(RESPONSE, i, "", response);
        save(PACKED_RESPONSE, i, "\x82\x82\x63org\x42\xc0\x01", response);
    }
}

FUZZ_TARGET(dns_cbor, run, make_seeds)
