/* EDHOC: any bytes in place of each message of a handshake, its transport, and credentials. */
#include <string.h>

#include "src/edhoc/schedule.h"
#include "src/edhoc/transport.h"
#include "src/wire/cbor.h"
#include "tests/fuzz/keys.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/requests.h"

/* The first byte. 1 to 4 are those messages. */
enum { CREDENTIAL = 0, PLAINTEXT_3 = 5, REQUEST, KIND_COUNT };

static struct party {
    uint8_t random[DOC_CURVE_LEN];
    struct doc_oscore_field id;
    struct doc_edhoc after[5]; /* the session, once it has written or read that message */
} responder, initiator;

static uint8_t genuine[5][DOC_EDHOC_MESSAGE_MAX];
static size_t genuine_len[5];

static struct doc_span span_of(struct piece piece)
{
    return (struct doc_span){ piece.bytes, piece.len };
}

static const struct doc_credential *find(void *user, struct doc_span kid)
{
    const struct doc_credential *credential = identity_of(DEVICE)->credential;

    (void)user;
    return piece_is(piece_of(kid.bytes, kid.len), credential->kid.bytes, credential->kid.len)
               ? credential
               : NULL;
}

static enum doc_edhoc_result write_message(struct doc_edhoc *e, int number, struct doc_writer *w)
{
    const struct party *p = number % 2 ? &initiator : &responder;
    const struct doc_edhoc_identity *own = identity_of(number % 2 ? DEVICE : GATEWAY);

    if (number == 1)
        return doc_edhoc_write_1(e, p->random, &p->id, (struct doc_span){ 0 }, w);
    if (number == 2)
        return doc_edhoc_write_2(e, p->random, &p->id, own, w);
    return number == 3 ? doc_edhoc_write_3(e, own, w) : doc_edhoc_write_4(e, w);
}

static enum doc_edhoc_result read_message(struct doc_edhoc *e, int number, struct piece message)
{
    if (number == 1)
        return doc_edhoc_read_1(e, span_of(message));
    if (number == 2)
        return doc_edhoc_read_2(e, identity_of(GATEWAY)->credential, span_of(message));
    return number == 3 ? doc_edhoc_read_3(e, find, NULL, span_of(message))
                       : doc_edhoc_read_4(e, span_of(message));
}

static struct party *reader_of(int number)
{
    return number % 2 ? &responder : &initiator;
}

static void shake_hands_once(void)
{
    if (genuine_len[1] > 0)
        return;
    initiator = (struct party){ .random = { 1 }, .id = { 1, { 1 } } };
    responder = (struct party){ .random = { 2 }, .id = { 1, { 2 } } };
    for (int n = 1; n <= 4; n++) {
        struct doc_writer w = { genuine[n], sizeof genuine[n], 0, false };

        initiator.after[n] = initiator.after[n - 1];
        responder.after[n] = responder.after[n - 1];
        CHECK(write_message(&reader_of(n + 1)->after[n], n, &w) == DOC_EDHOC_OK);
        CHECK(read_message(&reader_of(n)->after[n], n, piece_of(w.buf, w.len)) == DOC_EDHOC_OK);
        genuine_len[n] = w.len;
    }
}

/* Only the first message can be anyone's. A refusal wipes the session and can be told. */
static void check_message(int number, struct piece message)
{
    static const uint8_t zeros[sizeof(struct doc_edhoc)];
    struct doc_edhoc e = reader_of(number)->after[number - 1];
    struct doc_writer w = { message_writer().buf, DOC_EDHOC_MESSAGE_MAX, 0, false };
    struct doc_edhoc_error error;
    bool is_error = doc_edhoc_read_error(span_of(message), &error);
    enum doc_edhoc_result result = read_message(&e, number, message);

    if (result == DOC_EDHOC_OK && number > 1) {
        CHECK(!is_error && piece_is(message, genuine[number], genuine_len[number]));
    } else if (result == DOC_EDHOC_OK) {
        CHECK((write_message(&e, 2, &w) == DOC_EDHOC_OK) == (w.len > 0));
    } else {
        CHECK(piece_is(piece_of(&e, sizeof e), zeros, sizeof zeros));
        doc_edhoc_put_error(&w, result);
        CHECK(!w.failed && doc_edhoc_read_error((struct doc_span){ w.buf, w.len }, &error));
    }
}

/* Anyone who sent message_1 has the key for message_3, so its plaintext is foreign input too. */
static struct piece seal_3(struct piece plaintext)
{
    struct doc_edhoc e = responder.after[2];
    struct doc_writer w = message_writer();
    struct doc_edhoc_cipher cipher;

    doc_cbor_put_head(&w, DOC_CBOR_BYTES, (uint32_t)plaintext.len + DOC_AEAD_TAG_LEN);
    uint8_t *text = w.buf + w.len;

    doc_writer_bytes(&w, plaintext.bytes, plaintext.len);
    doc_writer_reserve(&w, DOC_AEAD_TAG_LEN);
    doc_edhoc_derive_cipher(&e, DOC_EDHOC_KEY_3, &cipher);
    doc_edhoc_crypt(&e, &cipher, true, text, plaintext.len);
    return piece_of(w.buf, w.len);
}

static void check_credential(struct piece ccs)
{
    struct doc_writer w = message_writer();
    struct doc_credential credential, again;

    if (doc_credential_read(&credential, span_of(ccs)) != DOC_OK)
        return;
    doc_credential_put_for_signing(&w, &credential.key);
    CHECK(doc_credential_read(&again, (struct doc_span){ w.buf, w.len }) == DOC_OK);
    CHECK(memcmp(&again.key, &credential.key, sizeof again.key) == 0);
    CHECK(piece_of(credential.kid.bytes, credential.kid.len).len <= DOC_CREDENTIAL_KID_MAX);
}

static void check_request(struct piece datagram)
{
    struct doc_edhoc_request request;
    struct doc_coap_message m;
    struct doc_span message_3;

    if (doc_coap_parse(&m, datagram.bytes, datagram.len) != DOC_OK)
        return;
    const uint8_t *end = m.payload + m.payload_len;
    size_t len = m.payload_len;

    if (doc_edhoc_read_request(&m, &request) == DOC_OK)
        CHECK(request.message.bytes + request.message.len == end);
    if (doc_edhoc_split(&m, &message_3) == DOC_OK)
        CHECK(message_3.len + m.payload_len == len && m.payload + m.payload_len == end);
}

static void run(struct doc_reader *input)
{
    int kind = doc_reader_u8(input) % KIND_COUNT;
    struct piece rest = take_rest(input);

    shake_hands_once();
    if (kind == CREDENTIAL)
        check_credential(rest);
    else if (kind == REQUEST)
        check_request(rest);
    else if (kind == PLAINTEXT_3)
        check_message(3, seal_3(rest));
    else
        check_message(kind, rest);
}

static void save(int kind, const void *bytes, size_t len)
{
    doc_writer_u8(&seed, (uint8_t)kind);
    doc_writer_bytes(&seed, bytes, len);
    seed_save();
}

static void make_seeds(void)
{
    struct doc_writer w = message_writer();
    struct doc_oscore_binding binding;
    struct piece request = protect_request(sample_request(0), 0, &binding);
    struct doc_coap_message m;

    shake_hands_once();
    for (int n = 1; n <= 4; n++)
        save(n, genuine[n], genuine_len[n]);
    save(CREDENTIAL, identity_of(DEVICE)->credential->ccs.bytes,
         identity_of(DEVICE)->credential->ccs.len);
    save(PLAINTEXT_3, "\1\x48.....mac\5\x41x", 13);
    CHECK(doc_coap_parse(&m, request.bytes, request.len) == DOC_OK);
    CHECK(doc_edhoc_combine(&m, (struct doc_span){ genuine[3], genuine_len[3] }, w.buf, w.cap,
                            &w.len) == DOC_OK);
    save(REQUEST, w.buf, w.len);
}

FUZZ_TARGET(edhoc, run, make_seeds)
