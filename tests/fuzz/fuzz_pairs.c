/* Several types in one message, trimming, a stub's reading of a pair's answer, and padding. */
#include "daemon/format/mqtype.h"
#include "daemon/format/trim.h"
#include "daemon/upstream/doc/answer.h"
#include "src/coap/padding.h"
#include "tests/fuzz/messages.h"

/* The first byte chooses one of these, and the second gives its settings. */
enum kind { RESPONSE, CLASSIC_BODY, CBOR_BODY, COAP_MESSAGE, KIND_COUNT };

static const struct qtypes both = { { DOC_DNS_A, DOC_DNS_AAAA }, 2 };

static struct piece valid(const uint8_t *msg, size_t len)
{
    CHECK(len == 0 || doc_dns_validate(msg, len) == DOC_OK);
    return piece_of(msg, len);
}

static void check_response(struct piece m, uint8_t settings)
{
    const struct trim trim = { settings & 1, settings & 2, settings >> 2 & 3, settings };
    struct doc_writer w = message_writer();
    struct doc_dns_question question;
    struct doc_dns_record opt;
    struct qtypes types;

    if (doc_dns_validate(m.bytes, m.len) != DOC_OK)
        return;
    mqtype_read_questions(m.bytes, m.len, &types);
    mqtype_read_option(m.bytes, m.len, MQTYPE_RESPONSE, &types);
    CHECK(types.count >= 1 && types.count <= QTYPES_MAX);
    if (!doc_dns_get_question(m.bytes, m.len, &question) || doc_dns_find_opt(m.bytes, m.len, &opt))
        return;
    valid(w.buf, mqtype_set_questions(m.bytes, m.len, &both, w.buf, w.cap));

    struct piece trimmed = valid(w.buf, trim_answer(&trim, m.bytes, m.len, w.buf, w.cap));
    const struct mqtype_part parts[] = { { m.bytes, m.len }, { trimmed.bytes, trimmed.len } };

    if (trimmed.len > 0 && mqtype_can_merge(parts[0], parts[1]))
        valid(w.buf, mqtype_merge(parts, 2, w.buf, w.cap));
}

static struct piece pair_query(void)
{
    struct piece single = sample_query(0);
    struct doc_writer w = message_writer();
    size_t len = mqtype_set_questions(single.bytes, single.len,
                                      &(struct qtypes){ { DOC_DNS_A }, 1 }, w.buf, w.cap);

    return piece_of(w.buf, mqtype_add_option(w.buf, len, w.cap, MQTYPE_QUERY, &both));
}

static void check_body(struct piece body, uint16_t format, uint8_t settings)
{
    struct piece query = pair_query();
    struct doc_endpoint endpoint = { .method = DOC_COAP_FETCH };
    const struct doc_exchange x = {
        .endpoint = &endpoint,
        .request_format = settings & 1 ? DOC_FORMAT_DNS : DOC_FORMAT_DNS_CBOR,
        .code = DOC_COAP_CONTENT,
        .body = body.bytes,
        .body_len = body.len,
        .body_format = format,
        .max_age = settings,
    };
    struct doc_dns_question question;
    struct upstream_reply reply;
    struct error error;

    if (!doc_answer_read(&x, query.bytes, query.len, &(struct held_answer){ 0 },
                         settings & 2 ? TTL_DOH_LIKE : TTL_SUBTRACT, &reply, &error))
        return;
    valid(reply.message, reply.len);
    CHECK(doc_dns_get_question(reply.message, reply.len, &question));
    CHECK(qtypes_have(&both, question.type));
}

static bool next_unpadded(const struct doc_coap_message *m, struct doc_coap_option *option)
{
    while (doc_coap_next_option(m, option))
        if (option->number != DOC_COAP_PADDING)
            return true;
    return false;
}

/* Padding fills the frame or does nothing, and leaves all else as it was. */
static void check_padding(struct piece wire, uint8_t protection_len)
{
    struct doc_writer w = message_writer();
    struct doc_coap_message before, after;
    struct doc_coap_option old = { 0 }, kept = { 0 };

    if (doc_coap_parse(&before, wire.bytes, wire.len) != DOC_OK)
        return;
    doc_writer_bytes(&w, wire.bytes, wire.len);
    doc_coap_pad(&w, 4U + before.header.token_len, &(struct doc_padding){ true, protection_len });
    CHECK(w.len == wire.len || doc_padding_slack(w.len + protection_len) == 0);
    CHECK(doc_coap_parse(&after, w.buf, w.len) == DOC_OK);
    CHECK(piece_is(piece_of(before.payload, before.payload_len), after.payload, after.payload_len));
    while (next_unpadded(&before, &old)) {
        CHECK(next_unpadded(&after, &kept) && kept.number == old.number);
        CHECK(piece_is(piece_of(old.value, old.len), kept.value, kept.len));
    }
    CHECK(!next_unpadded(&after, &kept));
}

static void run(struct doc_reader *input)
{
    enum kind kind = (enum kind)(doc_reader_u8(input) % KIND_COUNT);
    uint8_t settings = doc_reader_u8(input);
    struct piece rest = take_rest(input);

    if (kind == RESPONSE)
        check_response(rest, settings);
    else if (kind == COAP_MESSAGE)
        check_padding(rest, settings);
    else
        check_body(rest, kind == CBOR_BODY ? DOC_FORMAT_DNS_CBOR : DOC_FORMAT_DNS, settings);
}

static void save(enum kind kind, uint8_t settings, const void *bytes, size_t len)
{
    doc_writer_u8(&seed, (uint8_t)kind);
    doc_writer_u8(&seed, settings);
    doc_writer_bytes(&seed, bytes, len);
    seed_save();
}

static void make_seeds(void)
{
    static const char denial[] = "\x82\x19\x81\x83\x80";
    static const char address[] = "\x82\x19\x81\x80\x81\x82\x00\x44\xc0\x00\x02\x01";
    static const char request[] = "\x50\x05\x00\x01\x41\x07\x81\x35\xff\x80";
    static const char confirmation[] = "\x50\x43\x00\x01\xd1\x01\x3c";

    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        struct piece response = sample_response(i);
        struct doc_writer w = message_writer();

        save(RESPONSE, 7, response.bytes, response.len);
        save(CLASSIC_BODY, 0, w.buf,
             mqtype_set_questions(response.bytes, response.len, &both, w.buf, w.cap));
    }
    save(CBOR_BODY, 60, denial, sizeof denial - 1);
    save(CBOR_BODY, 60, address, sizeof address - 1);
    save(COAP_MESSAGE, 8, request, sizeof request - 1);
    save(COAP_MESSAGE, 8, confirmation, sizeof confirmation - 1);
}

FUZZ_TARGET(pairs, run, make_seeds)
