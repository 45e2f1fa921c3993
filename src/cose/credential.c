#include "src/cose/credential.h"

#include <string.h>

#include "src/wire/cbor.h"

enum { CLAIM_CONFIRMATION = 8, CONFIRMATION_KEY = 1 };
enum { KEY_TYPE = 1, KEY_ID = 2, KEY_ALGORITHM = 3, KEY_CURVE = -1, KEY_X = -2, KEY_Y = -3 };
enum { TYPE_OKP = 1, TYPE_EC2 = 2, ALGORITHM_ES256 = -7, ALGORITHM_EDDSA = -8 };

static enum doc_cbor_major major_of(int value)
{
    return value < 0 ? DOC_CBOR_NEGATIVE : DOC_CBOR_UINT;
}

static uint32_t argument_of(int value)
{
    return (uint32_t)(value < 0 ? -1 - value : value);
}

static void skip_item(struct doc_reader *r)
{
    for (uint32_t pending = 1; pending > 0 && !r->failed; pending--) {
        uint32_t value = 0;
        enum doc_cbor_major major = doc_cbor_read_head(r, &value);

        if (major == DOC_CBOR_BYTES || major == DOC_CBOR_TEXT || major == DOC_CBOR_ARRAY ||
            major == DOC_CBOR_MAP)
            r->failed = r->failed || value > r->len;
        if (major == DOC_CBOR_BYTES || major == DOC_CBOR_TEXT)
            doc_reader_take(r, (size_t)value);
        else if (major == DOC_CBOR_ARRAY || major == DOC_CBOR_MAP)
            pending += major == DOC_CBOR_MAP ? 2 * value : value;
        else if (major == DOC_CBOR_TAG)
            pending++;
    }
}

/* Given a reader at a map, returns one at the label's value, or a failed one. */
static struct doc_reader find(struct doc_reader r, int label)
{
    uint32_t left = 0;

    if (doc_cbor_read_head(&r, &left) != DOC_CBOR_MAP)
        left = 0;
    for (; left > 0 && !r.failed; left--) {
        struct doc_reader at = r;
        uint32_t value = 0;

        if (doc_cbor_read_head(&at, &value) == major_of(label) && value == argument_of(label))
            return at;
        skip_item(&r);
        skip_item(&r);
    }
    r.failed = true;
    return r;
}

static uint32_t find_number(struct doc_reader map, int label)
{
    struct doc_reader r = find(map, label);
    uint32_t value = 0;

    return doc_cbor_read_head(&r, &value) == DOC_CBOR_UINT && !r.failed ? value : 0;
}

static struct doc_span find_bytes(struct doc_reader map, int label)
{
    struct doc_reader r = find(map, label);
    uint32_t len = 0;

    if (doc_cbor_read_head(&r, &len) != DOC_CBOR_BYTES || r.failed)
        return (struct doc_span){ NULL, 0 };
    return (struct doc_span){ r.buf + r.pos, (size_t)len };
}

static bool copy_coordinate(struct doc_reader map, int label, uint8_t *out)
{
    struct doc_span found = find_bytes(map, label);

    if (found.len == DOC_CURVE_LEN)
        memcpy(out, found.bytes, found.len);
    return found.len == DOC_CURVE_LEN;
}

static bool read_key(struct doc_reader map, struct doc_public_key *key)
{
    uint32_t type = find_number(map, KEY_TYPE);
    uint32_t curve = find_number(map, KEY_CURVE);

    key->curve = curve == DOC_CURVE_P256 ? DOC_CURVE_P256 : DOC_CURVE_ED25519;
    return copy_coordinate(map, KEY_X, key->x) &&
           ((type == TYPE_OKP && curve == DOC_CURVE_ED25519) ||
            (type == TYPE_EC2 && curve == DOC_CURVE_P256 && copy_coordinate(map, KEY_Y, key->y)));
}

enum doc_status doc_credential_read(struct doc_credential *credential, struct doc_span ccs)
{
    const struct doc_reader claims = { ccs.bytes, ccs.len, 0, false };
    struct doc_reader end = claims;

    *credential = (struct doc_credential){ .ccs = ccs };
    if (ccs.len > DOC_CREDENTIAL_MAX)
        return DOC_NO_SPACE;
    skip_item(&end);
    struct doc_reader key = find(find(claims, CLAIM_CONFIRMATION), CONFIRMATION_KEY);
    if (end.failed || end.pos != end.len || key.failed)
        return DOC_MALFORMED;
    credential->kid = find_bytes(key, KEY_ID);
    if (credential->kid.len > DOC_CREDENTIAL_KID_MAX)
        return DOC_NO_SPACE;
    return read_key(key, &credential->key) ? DOC_OK : DOC_UNSUPPORTED;
}

enum doc_status doc_credential_check_secret(const struct doc_credential *credential,
                                            const uint8_t *secret)
{
    struct doc_public_key key;
    enum doc_status status = doc_curve_public_key(credential->key.curve, secret, &key);

    if (status == DOC_OK && (memcmp(key.x, credential->key.x, sizeof key.x) != 0 ||
                             memcmp(key.y, credential->key.y, sizeof key.y) != 0))
        return DOC_MISMATCH;
    return status;
}

static void put_int(struct doc_writer *w, int value)
{
    doc_cbor_put_head(w, major_of(value), argument_of(value));
}

/* Up to the key's second member, which is the caller's. */
static void put_key_start(struct doc_writer *w, const struct doc_public_key *key)
{
    bool has_y = key->curve == DOC_CURVE_P256;

    put_int(w, CLAIM_CONFIRMATION);
    doc_cbor_put_head(w, DOC_CBOR_MAP, 1);
    put_int(w, CONFIRMATION_KEY);
    doc_cbor_put_head(w, DOC_CBOR_MAP, has_y ? 5 : 4);
    put_int(w, KEY_TYPE);
    put_int(w, has_y ? TYPE_EC2 : TYPE_OKP);
}

static void put_key_end(struct doc_writer *w, const struct doc_public_key *key)
{
    put_int(w, KEY_CURVE);
    put_int(w, (int)key->curve);
    put_int(w, KEY_X);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, key->x, sizeof key->x);
    if (key->curve == DOC_CURVE_P256) {
        put_int(w, KEY_Y);
        doc_cbor_put_string(w, DOC_CBOR_BYTES, key->y, sizeof key->y);
    }
}

void doc_credential_put_for_agreement(struct doc_writer *w, const struct doc_public_key *key,
                                      struct doc_span kid)
{
    doc_cbor_put_head(w, DOC_CBOR_MAP, 1);
    put_key_start(w, key);
    put_int(w, KEY_ID);
    doc_cbor_put_string(w, DOC_CBOR_BYTES, kid.bytes, kid.len);
    put_key_end(w, key);
}

void doc_credential_put_for_signing(struct doc_writer *w, const struct doc_public_key *key)
{
    doc_cbor_put_head(w, DOC_CBOR_MAP, 1);
    put_key_start(w, key);
    put_int(w, KEY_ALGORITHM);
    doc_credential_put_algorithm(w, key->curve);
    put_key_end(w, key);
}

void doc_credential_put_algorithm(struct doc_writer *w, enum doc_curve curve)
{
    put_int(w, curve == DOC_CURVE_P256 ? ALGORITHM_ES256 : ALGORITHM_EDDSA);
}
