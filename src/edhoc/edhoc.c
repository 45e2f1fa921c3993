/* The four messages (RFC 9528 section 5). Each step runs to its end; `finish` acts on a failure. */
#include "src/edhoc/edhoc.h"

#include <string.h>

#include "src/cose/kdf.h"
#include "src/edhoc/encoding.h"
#include "src/edhoc/schedule.h"

enum { METHOD_STATIC_DH = 3 };
enum { OWN_PLAINTEXT_MAX = 3 + DOC_OSCORE_ID_MAX + DOC_CREDENTIAL_KID_MAX + DOC_EDHOC_MAC_LEN };

enum state { WIPED, WROTE_1, READ_1, WROTE_2, READ_2, WROTE_3, READ_3, CONFIRMED };

static void wipe(struct doc_edhoc *e)
{
    doc_crypto_wipe(e, sizeof *e);
}

static bool expect(struct doc_edhoc *e, enum state state)
{
    return doc_edhoc_require(e, e->state == state, DOC_EDHOC_OUT_OF_TURN);
}

static enum doc_edhoc_result finish(struct doc_edhoc *e, enum state next)
{
    enum doc_edhoc_result result = e->result;

    e->state = (uint8_t)next;
    if (result != DOC_EDHOC_OK || next == WIPED)
        wipe(e);
    return result;
}

/* Takes back what a failed step wrote from `start` on. */
static enum doc_edhoc_result finish_writing(struct doc_edhoc *e, enum state next,
                                            struct doc_writer *out, size_t start)
{
    if (!doc_edhoc_require(e, !out->failed, DOC_EDHOC_FAILED)) {
        doc_crypto_wipe(out->buf + start, out->len - start);
        out->len = start;
    }
    return finish(e, next);
}

static struct doc_reader reader_of(struct doc_span span)
{
    return (struct doc_reader){ span.bytes, span.len, 0, false };
}

static bool spans_equal(struct doc_span a, struct doc_span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.bytes, b.bytes, a.len) == 0);
}

static void require_distinct_ids(struct doc_edhoc *e)
{
    doc_edhoc_require(e, !doc_oscore_field_equal(&e->own_id, &e->peer_id), DOC_EDHOC_EQUAL_IDS);
}

static void set_own_id(struct doc_edhoc *e, const struct doc_oscore_field *id)
{
    if (doc_edhoc_require(e, id->len <= sizeof id->bytes, DOC_EDHOC_FAILED))
        e->own_id = *id;
}

static bool require_fit(struct doc_edhoc *e, const struct doc_credential *credential)
{
    return doc_edhoc_require(e, credential->key.curve == DOC_CURVE_P256 && credential->kid.bytes,
                             DOC_EDHOC_FAILED);
}

static struct doc_span read_ead(struct doc_edhoc *e, struct doc_reader *r)
{
    struct doc_span ead = { r->buf + r->pos, r->len - r->pos };
    enum doc_edhoc_result result = doc_edhoc_read_ead(r);

    doc_edhoc_require(e, result == DOC_EDHOC_OK, result);
    return ead;
}

/* Messages 2 to 4 are one byte string each: `overhead` bytes and an encrypted text. */
static bool unwrap(struct doc_edhoc *e, struct doc_span *message, size_t overhead)
{
    struct doc_reader r = reader_of(*message);

    *message = doc_edhoc_read_string(&r, DOC_CBOR_BYTES);
    return doc_edhoc_require(e,
                             !r.failed && r.pos == r.len && message->len >= overhead &&
                                 message->len - overhead <= DOC_EDHOC_PLAINTEXT_MAX,
                             DOC_EDHOC_MALFORMED);
}

/* Proves our static key in PLAINTEXT_2, which has responder_id, or in PLAINTEXT_3. */
static void put_proof(struct doc_edhoc *e, const struct doc_edhoc_identity *own,
                      const struct doc_oscore_field *responder_id, struct doc_writer *w)
{
    uint8_t mac[DOC_EDHOC_MAC_LEN] = { 0 };

    doc_edhoc_mix_static(e, responder_id ? DOC_EDHOC_SALT_3E2M : DOC_EDHOC_SALT_4E3M, own->secret,
                         e->peer_ephemeral);
    doc_edhoc_mac(e, responder_id, own->credential, (struct doc_span){ NULL, 0 }, mac);
    doc_edhoc_put_id(w, own->credential->kid.bytes, own->credential->kid.len);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, mac, sizeof mac);
    doc_edhoc_require(e, !w->failed, DOC_EDHOC_FAILED);
}

/* Checks the peer's proof, which fills the rest of a reader that spans the whole plaintext. */
static void read_proof(struct doc_edhoc *e, doc_edhoc_find_fn *find, void *user,
                       const struct doc_oscore_field *responder_id, struct doc_reader *r)
{
    uint8_t expected[DOC_EDHOC_MAC_LEN] = { 0 };

    doc_edhoc_require(e, doc_edhoc_peek(r) != DOC_CBOR_MAP, DOC_EDHOC_NOT_BY_KID);
    struct doc_span kid = doc_edhoc_read_id(r);
    struct doc_span mac = doc_edhoc_read_string(r, DOC_CBOR_BYTES);
    doc_edhoc_require(e, mac.len == sizeof expected, DOC_EDHOC_MALFORMED);
    struct doc_span ead = read_ead(e, r);
    const struct doc_credential *peer = e->result == DOC_EDHOC_OK ? find(user, kid) : NULL;

    doc_edhoc_require(e, peer && spans_equal(peer->kid, kid), DOC_EDHOC_UNKNOWN_KEY);
    if (!peer || !require_fit(e, peer))
        return;
    doc_edhoc_mix_static(e, responder_id ? DOC_EDHOC_SALT_3E2M : DOC_EDHOC_SALT_4E3M, e->ephemeral,
                         peer->key.x);
    doc_crypto_wipe(e->ephemeral, sizeof e->ephemeral);
    doc_edhoc_mac(e, responder_id, peer, ead, expected);
    doc_edhoc_require(e, doc_secrets_equal(mac.bytes, expected, sizeof expected), DOC_EDHOC_FORGED);
    doc_edhoc_hash_next(e, (struct doc_span){ r->buf, r->len }, peer);
}

static void put_sealed(struct doc_edhoc *e, struct doc_edhoc_cipher *cipher,
                       struct doc_span plaintext, struct doc_writer *out)
{
    doc_cbor_put_head(out, DOC_CBOR_BYTES, (uint32_t)plaintext.len + DOC_AEAD_TAG_LEN);
    uint8_t *text = doc_writer_reserve(out, plaintext.len + DOC_AEAD_TAG_LEN);

    if (text && plaintext.len > 0)
        memcpy(text, plaintext.bytes, plaintext.len);
    doc_edhoc_require(e, text != NULL, DOC_EDHOC_FAILED);
    doc_edhoc_crypt(e, cipher, true, text, plaintext.len);
}

/* Returns a reader of the plaintext, which is empty after a failure. */
static struct doc_reader open_sealed(struct doc_edhoc *e, enum doc_edhoc_label key,
                                     struct doc_span message, uint8_t *text)
{
    struct doc_edhoc_cipher cipher;
    size_t len = 0;

    if (unwrap(e, &message, DOC_AEAD_TAG_LEN)) {
        len = message.len - DOC_AEAD_TAG_LEN;
        memcpy(text, message.bytes, message.len);
    }
    doc_edhoc_derive_cipher(e, key, &cipher);
    doc_edhoc_crypt(e, &cipher, false, text, len);
    return reader_of((struct doc_span){ text, e->result == DOC_EDHOC_OK ? len : 0 });
}

enum doc_edhoc_result doc_edhoc_write_1(struct doc_edhoc *e, const uint8_t *random,
                                        const struct doc_oscore_field *own_id,
                                        struct doc_span preferred, struct doc_writer *out)
{
    uint8_t public_x[DOC_CURVE_LEN] = { 0 };
    size_t start = out->len;

    wipe(e);
    set_own_id(e, own_id);
    doc_edhoc_make_ephemeral(e, random, public_x);
    doc_cbor_put_head(out, DOC_CBOR_UINT, METHOD_STATIC_DH);
    if (preferred.len > 0)
        doc_cbor_put_head(out, DOC_CBOR_ARRAY, (uint32_t)preferred.len + 1);
    for (size_t i = 0; i < preferred.len; i++)
        doc_cbor_put_head(out, DOC_CBOR_UINT, preferred.bytes[i]);
    doc_cbor_put_head(out, DOC_CBOR_UINT, DOC_EDHOC_SUITE);
    doc_cbor_put_string(out, DOC_CBOR_BYTES, public_x, sizeof public_x);
    doc_edhoc_put_id(out, e->own_id.bytes, e->own_id.len);
    doc_edhoc_hash_first(e, (struct doc_span){ out->buf + start, out->len - start });
    return finish_writing(e, WROTE_1, out, start);
}

/* The selected suite comes last, and must be the first one that we support (section 5.2.3). */
static bool read_suites(struct doc_reader *r)
{
    uint32_t left = 1;
    bool passed_over = false;

    if (doc_edhoc_peek(r) == DOC_CBOR_ARRAY) {
        left = doc_edhoc_read_head(r, DOC_CBOR_ARRAY);
        r->failed = r->failed || left < 2;
    }
    for (; left > 1 && !r->failed; left--)
        passed_over = doc_edhoc_read_int(r) == DOC_EDHOC_SUITE || passed_over;
    return doc_edhoc_read_int(r) == DOC_EDHOC_SUITE && !passed_over;
}

enum doc_edhoc_result doc_edhoc_read_1(struct doc_edhoc *e, struct doc_span message)
{
    struct doc_reader r = reader_of(message);

    wipe(e);
    uint32_t method = doc_edhoc_read_int(&r);
    bool is_our_suite = read_suites(&r);
    struct doc_span key = doc_edhoc_read_string(&r, DOC_CBOR_BYTES);
    doc_edhoc_read_connection_id(&r, &e->peer_id);

    if (!doc_edhoc_require(e, !r.failed, DOC_EDHOC_MALFORMED))
        return finish(e, WIPED);
    doc_edhoc_require(e, method == METHOD_STATIC_DH, DOC_EDHOC_WRONG_METHOD);
    doc_edhoc_require(e, is_our_suite, DOC_EDHOC_WRONG_SUITE);
    if (doc_edhoc_require(e, key.len == DOC_CURVE_LEN, DOC_EDHOC_MALFORMED))
        memcpy(e->peer_ephemeral, key.bytes, DOC_CURVE_LEN);
    read_ead(e, &r);
    doc_edhoc_hash_first(e, message);
    return finish(e, READ_1);
}

enum doc_edhoc_result doc_edhoc_write_2(struct doc_edhoc *e, const uint8_t *random,
                                        const struct doc_oscore_field *own_id,
                                        const struct doc_edhoc_identity *own,
                                        struct doc_writer *out)
{
    uint8_t public_x[DOC_CURVE_LEN] = { 0 };
    uint8_t text[OWN_PLAINTEXT_MAX];
    uint8_t keystream[OWN_PLAINTEXT_MAX] = { 0 };
    struct doc_writer w = { text, sizeof text, 0, false };
    size_t start = out->len;

    if (!expect(e, READ_1) || !require_fit(e, own->credential))
        return finish(e, WIPED);
    set_own_id(e, own_id);
    require_distinct_ids(e);
    doc_edhoc_make_ephemeral(e, random, public_x);
    doc_edhoc_mix_ephemerals(e, public_x);

    /* The keystream depends on the text's length, but comes from the PRK before the proof. */
    struct doc_edhoc before = *e;
    doc_edhoc_put_id(&w, e->own_id.bytes, e->own_id.len);
    put_proof(e, own, &e->own_id, &w);
    doc_edhoc_hash_next(e, (struct doc_span){ text, w.len }, own->credential);
    doc_edhoc_derive(&before, DOC_EDHOC_KEYSTREAM_2, keystream, w.len);
    doc_edhoc_require(e, finish(&before, WIPED) == DOC_EDHOC_OK, DOC_EDHOC_FAILED);
    doc_xor(text, keystream, w.len);
    doc_crypto_wipe(keystream, sizeof keystream);

    doc_cbor_put_head(out, DOC_CBOR_BYTES, (uint32_t)(sizeof public_x + w.len));
    doc_writer_bytes(out, public_x, sizeof public_x);
    doc_writer_bytes(out, text, w.len);
    return finish_writing(e, WROTE_2, out, start);
}

static const struct doc_credential *the_only_one(void *user, struct doc_span kid)
{
    (void)kid;
    return *(const struct doc_credential **)user;
}

enum doc_edhoc_result doc_edhoc_read_2(struct doc_edhoc *e, const struct doc_credential *responder,
                                       struct doc_span message)
{
    uint8_t text[DOC_EDHOC_PLAINTEXT_MAX] = { 0 };

    if (!expect(e, WROTE_1) || !unwrap(e, &message, DOC_CURVE_LEN))
        return finish(e, WIPED);

    struct doc_reader r = reader_of((struct doc_span){ text, message.len - DOC_CURVE_LEN });
    memcpy(e->peer_ephemeral, message.bytes, DOC_CURVE_LEN);
    doc_edhoc_mix_ephemerals(e, e->peer_ephemeral);
    doc_edhoc_derive(e, DOC_EDHOC_KEYSTREAM_2, text, r.len);
    doc_xor(text, message.bytes + DOC_CURVE_LEN, r.len);
    doc_edhoc_read_connection_id(&r, &e->peer_id);
    read_proof(e, the_only_one, &responder, &e->peer_id, &r);
    require_distinct_ids(e);
    doc_crypto_wipe(text, sizeof text);
    return finish(e, READ_2);
}

enum doc_edhoc_result doc_edhoc_write_3(struct doc_edhoc *e, const struct doc_edhoc_identity *own,
                                        struct doc_writer *out)
{
    uint8_t text[OWN_PLAINTEXT_MAX];
    struct doc_writer w = { text, sizeof text, 0, false };
    struct doc_edhoc_cipher cipher;
    size_t start = out->len;

    if (!expect(e, READ_2) || !require_fit(e, own->credential))
        return finish(e, WIPED);
    doc_edhoc_derive_cipher(e, DOC_EDHOC_KEY_3, &cipher);
    put_proof(e, own, NULL, &w);
    put_sealed(e, &cipher, (struct doc_span){ text, w.len }, out);
    doc_edhoc_hash_next(e, (struct doc_span){ text, w.len }, own->credential);
    doc_crypto_wipe(text, sizeof text);
    return finish_writing(e, WROTE_3, out, start);
}

enum doc_edhoc_result doc_edhoc_read_3(struct doc_edhoc *e, doc_edhoc_find_fn *find, void *user,
                                       struct doc_span message)
{
    uint8_t text[DOC_EDHOC_PLAINTEXT_MAX + DOC_AEAD_TAG_LEN];

    expect(e, WROTE_2);
    struct doc_reader r = open_sealed(e, DOC_EDHOC_KEY_3, message, text);
    read_proof(e, find, user, NULL, &r);
    doc_crypto_wipe(text, sizeof text);
    return finish(e, READ_3);
}

enum doc_edhoc_result doc_edhoc_write_4(struct doc_edhoc *e, struct doc_writer *out)
{
    struct doc_edhoc_cipher cipher;
    size_t start = out->len;

    expect(e, READ_3);
    doc_edhoc_derive_cipher(e, DOC_EDHOC_KEY_4, &cipher);
    put_sealed(e, &cipher, (struct doc_span){ NULL, 0 }, out);
    return finish_writing(e, CONFIRMED, out, start);
}

enum doc_edhoc_result doc_edhoc_read_4(struct doc_edhoc *e, struct doc_span message)
{
    uint8_t text[DOC_EDHOC_PLAINTEXT_MAX + DOC_AEAD_TAG_LEN];

    expect(e, WROTE_3);
    struct doc_reader r = open_sealed(e, DOC_EDHOC_KEY_4, message, text);
    read_ead(e, &r);
    return finish(e, CONFIRMED);
}

enum doc_edhoc_result doc_edhoc_export(struct doc_edhoc *e, struct doc_oscore_context *context)
{
    doc_edhoc_require(e, e->state == WROTE_3 || e->state == READ_3 || e->state == CONFIRMED,
                      DOC_EDHOC_OUT_OF_TURN);
    doc_edhoc_derive_oscore(e, context);
    return finish(e, WIPED);
}
