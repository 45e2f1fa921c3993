/* SHA-256 (FIPS 180-4), HMAC (RFC 2104) and HKDF (RFC 5869), written for size. */
#include "src/port/crypto.h"
#include "src/wire/wire.h"

enum { BLOCK = 64, DIGEST = 32, INNER_PAD = 0x36, OUTER_PAD = 0x5c };

static const uint32_t initial_state[8] = {
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
};

static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

struct sha256 {
    uint32_t state[8];
    uint32_t words[16]; /* the block so far, then the last sixteen words of its schedule */
    uint32_t len;
};

static uint32_t rotate(uint32_t x, unsigned bits)
{
    return x >> bits | x << (32 - bits);
}

static uint32_t schedule(uint32_t *words, unsigned round)
{
    if (round >= 16) {
        uint32_t x = words[(round - 15) % 16];
        uint32_t y = words[(round - 2) % 16];

        words[round % 16] += (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + words[(round - 7) % 16] +
                             (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
    }
    return words[round % 16];
}

static void shift_in(uint32_t *v, uint32_t word)
{
    for (unsigned i = 0; i < 8; i++) {
        uint32_t old = v[i];

        v[i] = word;
        word = old;
    }
}

static void compress(struct sha256 *h)
{
    uint32_t v[8];

    doc_copy(v, h->state, sizeof v);
    for (unsigned round = 0; round < 64; round++) {
        uint32_t a = v[0];
        uint32_t e = v[4];
        uint32_t t1 = v[7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                      ((e & v[5]) ^ (~e & v[6])) + round_constants[round] +
                      schedule(h->words, round);
        uint32_t t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) +
                      ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));

        v[3] += t1;
        shift_in(v, t1 + t2);
    }
    for (unsigned i = 0; i < 8; i++)
        h->state[i] += v[i];
}

static void hash_begin(struct sha256 *h)
{
    doc_zero(h, sizeof *h);
    doc_copy(h->state, initial_state, sizeof h->state);
}

static void hash_byte(struct sha256 *h, uint8_t byte)
{
    uint32_t *word = &h->words[h->len % BLOCK / 4];

    *word = *word << 8 | byte;
    if (++h->len % BLOCK == 0)
        compress(h);
}

static void hash_bytes(struct sha256 *h, const uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        hash_byte(h, bytes[i]);
}

static void hash_end(struct sha256 *h, uint8_t *digest)
{
    uint32_t len = h->len;

    hash_byte(h, 0x80);
    while (h->len % BLOCK != BLOCK - 8)
        hash_byte(h, 0);
    h->words[14] = len >> 29;
    h->words[15] = len << 3;
    compress(h);
    for (size_t i = 0; i < 8; i++)
        doc_store_u32(digest + 4 * i, h->state[i]);
}

/* The key is at most one block long. */
static void hmac_begin(struct sha256 *h, const uint8_t *key, size_t key_len, uint8_t pad)
{
    hash_begin(h);
    for (size_t i = 0; i < BLOCK; i++)
        hash_byte(h, i < key_len ? key[i] ^ pad : pad);
}

/* The MAC may take the key's place. */
static void hmac_end(struct sha256 *h, const uint8_t *key, size_t key_len, uint8_t *mac)
{
    uint8_t inner[DIGEST];

    hash_end(h, inner);
    hmac_begin(h, key, key_len, OUTER_PAD);
    hash_bytes(h, inner, sizeof inner);
    hash_end(h, mac);
}

enum doc_status doc_crypto_hkdf(const uint8_t *salt, size_t salt_len, const uint8_t *secret,
                                size_t secret_len, const uint8_t *info, size_t info_len,
                                uint8_t *out, size_t out_len)
{
    struct sha256 h;
    uint8_t key[DIGEST];

    if (out_len > DIGEST)
        return DOC_CRYPTO_FAILED;
    if (salt_len > BLOCK) {
        hash_begin(&h);
        hash_bytes(&h, salt, salt_len);
        hash_end(&h, key);
        salt = key;
        salt_len = sizeof key;
    }
    hmac_begin(&h, salt, salt_len, INNER_PAD);
    hash_bytes(&h, secret, secret_len);
    hmac_end(&h, salt, salt_len, key);

    hmac_begin(&h, key, sizeof key, INNER_PAD);
    hash_bytes(&h, info, info_len);
    hash_byte(&h, 1);
    hmac_end(&h, key, sizeof key, key);
    doc_copy(out, key, out_len);
    return DOC_OK;
}
