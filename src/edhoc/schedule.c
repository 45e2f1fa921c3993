#include "src/edhoc/schedule.h"

#include <string.h>

#include "src/cose/kdf.h"
#include "src/edhoc/encoding.h"

enum { HEAD_MAX = 3, HASH_ITEM_LEN = 2 + DOC_HASH_LEN, HEADER_KID = 4 };
enum { EXPORT_SECRET = 0, EXPORT_SALT = 1, OSCORE_SALT_LEN = 8 };

bool doc_edhoc_require(struct doc_edhoc *e, bool condition, enum doc_edhoc_result otherwise)
{
    if (e->result == DOC_EDHOC_OK && !condition)
        e->result = otherwise;
    return e->result == DOC_EDHOC_OK;
}

static void check(struct doc_edhoc *e, enum doc_status status)
{
    doc_edhoc_require(e, status != DOC_MALFORMED, DOC_EDHOC_MALFORMED);
    doc_edhoc_require(e, status != DOC_FORGED, DOC_EDHOC_FORGED);
    doc_edhoc_require(e, status == DOC_OK, DOC_EDHOC_FAILED);
}

void doc_edhoc_make_ephemeral(struct doc_edhoc *e, const uint8_t *random, uint8_t *public_x)
{
    struct doc_public_key key;

    if (e->result != DOC_EDHOC_OK)
        return;
    memcpy(e->ephemeral, random, sizeof e->ephemeral);
    check(e, doc_curve_public_key(DOC_CURVE_P256, e->ephemeral, &key));
    memcpy(public_x, key.x, sizeof key.x);
}

static void hash(struct doc_edhoc *e, const struct doc_span *parts, size_t count)
{
    if (e->result == DOC_EDHOC_OK)
        check(e, doc_crypto_hash(parts, count, e->transcript));
}

static void put_transcript(struct doc_writer *w, const struct doc_edhoc *e)
{
    doc_cbor_put_string(w, DOC_CBOR_BYTES, e->transcript, sizeof e->transcript);
}

static void mix(struct doc_edhoc *e, const uint8_t *salt, const uint8_t *secret,
                const uint8_t *peer_x)
{
    uint8_t shared[DOC_CURVE_LEN];

    if (e->result == DOC_EDHOC_OK)
        check(e, doc_curve_agree(secret, peer_x, shared));
    if (e->result == DOC_EDHOC_OK)
        check(e, doc_kdf_extract((struct doc_span){ salt, DOC_HASH_LEN },
                                 (struct doc_span){ shared, sizeof shared }, e->prk));
    doc_crypto_wipe(shared, sizeof shared);
}

void doc_edhoc_hash_first(struct doc_edhoc *e, struct doc_span message)
{
    hash(e, &message, 1);
}

void doc_edhoc_mix_ephemerals(struct doc_edhoc *e, const uint8_t *responder_x)
{
    uint8_t input[2 * HASH_ITEM_LEN];
    struct doc_writer w = { input, sizeof input, 0, false };

    doc_cbor_put_string(&w, DOC_CBOR_BYTES, responder_x, DOC_CURVE_LEN);
    put_transcript(&w, e);
    hash(e, &(struct doc_span){ input, w.len }, 1);
    mix(e, e->transcript, e->ephemeral, e->peer_ephemeral);
}

void doc_edhoc_hash_next(struct doc_edhoc *e, struct doc_span plaintext,
                         const struct doc_credential *credential)
{
    uint8_t before[HASH_ITEM_LEN];
    struct doc_writer w = { before, sizeof before, 0, false };

    put_transcript(&w, e);
    const struct doc_span parts[] = { { before, w.len }, plaintext, credential->ccs };
    hash(e, parts, 3);
}

/* EDHOC_KDF, for a context of at most three parts. */
static void kdf(struct doc_edhoc *e, const uint8_t *prk, unsigned label,
                const struct doc_span *context, size_t count, uint8_t *out, size_t len)
{
    uint8_t heads[3 * HEAD_MAX];
    struct doc_writer w = { heads, sizeof heads, 0, false };
    struct doc_span info[DOC_KDF_INFO_PARTS_MAX];
    size_t context_len = 0;

    for (size_t i = 0; i < count; i++) {
        info[i + 1] = context[i];
        context_len += context[i].len;
    }
    doc_cbor_put_head(&w, DOC_CBOR_UINT, label);
    doc_cbor_put_head(&w, DOC_CBOR_BYTES, (uint32_t)context_len);
    info[0] = (struct doc_span){ heads, w.len };
    doc_cbor_put_head(&w, DOC_CBOR_UINT, (uint32_t)len);
    info[count + 1] = (struct doc_span){ heads + info[0].len, w.len - info[0].len };
    if (doc_edhoc_require(e, !w.failed, DOC_EDHOC_FAILED))
        check(e, doc_kdf_expand(prk, info, count + 2, out, len));
}

void doc_edhoc_derive(struct doc_edhoc *e, enum doc_edhoc_label label, uint8_t *out, size_t len)
{
    kdf(e, e->prk, label, &(struct doc_span){ e->transcript, sizeof e->transcript }, 1, out, len);
}

void doc_edhoc_mix_static(struct doc_edhoc *e, enum doc_edhoc_label salt, const uint8_t *secret,
                          const uint8_t *peer_x)
{
    uint8_t bytes[DOC_HASH_LEN];

    doc_edhoc_derive(e, salt, bytes, sizeof bytes);
    mix(e, bytes, secret, peer_x);
    doc_crypto_wipe(bytes, sizeof bytes);
}

void doc_edhoc_mac(struct doc_edhoc *e, const struct doc_oscore_field *responder_id,
                   const struct doc_credential *credential, struct doc_span ead, uint8_t *mac)
{
    uint8_t start[1 + DOC_OSCORE_ID_MAX + 3 + DOC_CREDENTIAL_KID_MAX + HASH_ITEM_LEN];
    struct doc_writer w = { start, sizeof start, 0, false };

    if (responder_id)
        doc_edhoc_put_id(&w, responder_id->bytes, responder_id->len);
    doc_cbor_put_head(&w, DOC_CBOR_MAP, 1);
    doc_cbor_put_head(&w, DOC_CBOR_UINT, HEADER_KID);
    doc_cbor_put_string(&w, DOC_CBOR_BYTES, credential->kid.bytes, credential->kid.len);
    put_transcript(&w, e);
    doc_edhoc_require(e, !w.failed, DOC_EDHOC_FAILED);

    const struct doc_span context[] = { { start, w.len }, credential->ccs, ead };
    kdf(e, e->prk, responder_id ? DOC_EDHOC_MAC_2 : DOC_EDHOC_MAC_3, context, 3, mac,
        DOC_EDHOC_MAC_LEN);
}

void doc_edhoc_derive_cipher(struct doc_edhoc *e, enum doc_edhoc_label key,
                             struct doc_edhoc_cipher *cipher)
{
    const struct doc_span context = { e->transcript, sizeof e->transcript };

    kdf(e, e->prk, key, &context, 1, cipher->key, sizeof cipher->key);
    kdf(e, e->prk, key + 1U, &context, 1, cipher->nonce, sizeof cipher->nonce);
}

void doc_edhoc_crypt(struct doc_edhoc *e, struct doc_edhoc_cipher *cipher, bool seal, uint8_t *text,
                     size_t len)
{
    static const char name[] = "Encrypt0";
    uint8_t aad[2 + sizeof name + HASH_ITEM_LEN];
    struct doc_writer w = { aad, sizeof aad, 0, false };

    doc_cbor_put_head(&w, DOC_CBOR_ARRAY, 3);
    doc_cbor_put_string(&w, DOC_CBOR_TEXT, name, sizeof name - 1);
    doc_cbor_put_head(&w, DOC_CBOR_BYTES, 0);
    put_transcript(&w, e);
    if (e->result == DOC_EDHOC_OK)
        check(e, seal ? doc_crypto_seal(cipher->key, cipher->nonce, aad, w.len, text, len)
                      : doc_crypto_open(cipher->key, cipher->nonce, aad, w.len, text, len));
    doc_crypto_wipe(cipher, sizeof *cipher);
}

void doc_edhoc_derive_oscore(struct doc_edhoc *e, struct doc_oscore_context *context)
{
    struct {
        uint8_t out[DOC_HASH_LEN], exporter[DOC_HASH_LEN];
        uint8_t secret[DOC_AEAD_KEY_LEN], salt[OSCORE_SALT_LEN];
    } keys;
    const struct doc_oscore_params params = { .master_secret = keys.secret,
                                              .master_secret_len = sizeof keys.secret,
                                              .master_salt = keys.salt,
                                              .master_salt_len = sizeof keys.salt,
                                              .sender_id = e->peer_id,
                                              .recipient_id = e->own_id };

    doc_edhoc_derive(e, DOC_EDHOC_PRK_OUT, keys.out, sizeof keys.out);
    kdf(e, keys.out, DOC_EDHOC_PRK_EXPORTER, NULL, 0, keys.exporter, sizeof keys.exporter);
    kdf(e, keys.exporter, EXPORT_SECRET, NULL, 0, keys.secret, sizeof keys.secret);
    kdf(e, keys.exporter, EXPORT_SALT, NULL, 0, keys.salt, sizeof keys.salt);
    if (e->result == DOC_EDHOC_OK)
        check(e, doc_oscore_derive(context, &params));
    doc_crypto_wipe(&keys, sizeof keys);
}
