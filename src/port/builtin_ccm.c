/*
 * AES-128 (FIPS 197) in CCM mode (RFC 3610), written for size.
 *
 * No branch depends on a secret, but the S-box is a table: the time taken is constant only where
 * reading memory is, so not behind a data cache or a flash accelerator. Nothing here resists power
 * or electromagnetic analysis, or fault injection.
 */
#include "src/port/crypto.h"
#include "src/wire/wire.h"

enum { BLOCK = 16, ROUNDS = 10 };

/* RFC 3610 section 2.2, for a tag of 8 bytes and a length field of 2. */
enum { FLAGS_COUNTER = 0x01, FLAGS_MAC = 0x19, FLAG_AAD = 0x40 };
#define TEXT_MAX 0xffffU
#define SHORT_AAD_MAX 0xfeffU

static const uint8_t sbox[256] = {
    0x63, 0x7c, 0x77, 0x7b, 0xf2, 0x6b, 0x6f, 0xc5, 0x30, 0x01, 0x67, 0x2b, 0xfe, 0xd7, 0xab, 0x76,
    0xca, 0x82, 0xc9, 0x7d, 0xfa, 0x59, 0x47, 0xf0, 0xad, 0xd4, 0xa2, 0xaf, 0x9c, 0xa4, 0x72, 0xc0,
    0xb7, 0xfd, 0x93, 0x26, 0x36, 0x3f, 0xf7, 0xcc, 0x34, 0xa5, 0xe5, 0xf1, 0x71, 0xd8, 0x31, 0x15,
    0x04, 0xc7, 0x23, 0xc3, 0x18, 0x96, 0x05, 0x9a, 0x07, 0x12, 0x80, 0xe2, 0xeb, 0x27, 0xb2, 0x75,
    0x09, 0x83, 0x2c, 0x1a, 0x1b, 0x6e, 0x5a, 0xa0, 0x52, 0x3b, 0xd6, 0xb3, 0x29, 0xe3, 0x2f, 0x84,
    0x53, 0xd1, 0x00, 0xed, 0x20, 0xfc, 0xb1, 0x5b, 0x6a, 0xcb, 0xbe, 0x39, 0x4a, 0x4c, 0x58, 0xcf,
    0xd0, 0xef, 0xaa, 0xfb, 0x43, 0x4d, 0x33, 0x85, 0x45, 0xf9, 0x02, 0x7f, 0x50, 0x3c, 0x9f, 0xa8,
    0x51, 0xa3, 0x40, 0x8f, 0x92, 0x9d, 0x38, 0xf5, 0xbc, 0xb6, 0xda, 0x21, 0x10, 0xff, 0xf3, 0xd2,
    0xcd, 0x0c, 0x13, 0xec, 0x5f, 0x97, 0x44, 0x17, 0xc4, 0xa7, 0x7e, 0x3d, 0x64, 0x5d, 0x19, 0x73,
    0x60, 0x81, 0x4f, 0xdc, 0x22, 0x2a, 0x90, 0x88, 0x46, 0xee, 0xb8, 0x14, 0xde, 0x5e, 0x0b, 0xdb,
    0xe0, 0x32, 0x3a, 0x0a, 0x49, 0x06, 0x24, 0x5c, 0xc2, 0xd3, 0xac, 0x62, 0x91, 0x95, 0xe4, 0x79,
    0xe7, 0xc8, 0x37, 0x6d, 0x8d, 0xd5, 0x4e, 0xa9, 0x6c, 0x56, 0xf4, 0xea, 0x65, 0x7a, 0xae, 0x08,
    0xba, 0x78, 0x25, 0x2e, 0x1c, 0xa6, 0xb4, 0xc6, 0xe8, 0xdd, 0x74, 0x1f, 0x4b, 0xbd, 0x8b, 0x8a,
    0x70, 0x3e, 0xb5, 0x66, 0x48, 0x03, 0xf6, 0x0e, 0x61, 0x35, 0x57, 0xb9, 0x86, 0xc1, 0x1d, 0x9e,
    0xe1, 0xf8, 0x98, 0x11, 0x69, 0xd9, 0x8e, 0x94, 0x9b, 0x1e, 0x87, 0xe9, 0xce, 0x55, 0x28, 0xdf,
    0x8c, 0xa1, 0x89, 0x0d, 0xbf, 0xe6, 0x42, 0x68, 0x41, 0x99, 0x2d, 0x0f, 0xb0, 0x54, 0xbb, 0x16,
};

struct ccm {
    const uint8_t *key, *nonce;
    uint8_t mac[BLOCK];
    unsigned mac_len; /* how much of the next block has been added into mac */
};

/* A column is a word, with row 0 in its low byte. */
static uint32_t times_two(uint32_t column)
{
    uint32_t high = column & 0x80808080U;

    return (column ^ high) << 1 ^ ((high - (high >> 7)) & 0x1b1b1b1bU);
}

static uint32_t load_column(const uint8_t *p)
{
    return p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

static uint32_t mix_column(uint32_t column)
{
    uint32_t pairs = column ^ (column >> 8 | column << 24);

    return column ^ times_two(pairs) ^ pairs ^ (pairs >> 16 | pairs << 16);
}

/* SubBytes, taking row r from column first + r * slant; a slant of 1 is ShiftRows. */
static uint32_t substitute(const uint32_t *columns, unsigned first, unsigned slant)
{
    uint32_t column = 0;

    for (unsigned shift = 0; shift < 32; shift += 8, first += slant)
        column |= (uint32_t)sbox[columns[first % 4] >> shift & 0xff] << shift;
    return column;
}

static void do_round(uint32_t *state, uint32_t *key, uint32_t constant, bool is_last)
{
    uint32_t before[4] = { state[0], state[1], state[2], state[3] };
    uint32_t word = substitute(key, 3, 0);

    word = (word >> 8 | word << 24) ^ constant;
    for (unsigned i = 0; i < 4; i++) {
        uint32_t column = substitute(before, i, 1);

        word = key[i] ^= word;
        state[i] = word ^ (is_last ? column : mix_column(column));
    }
}

/* The round keys are made on the way, which spares 160 bytes of stack. */
static void encrypt_block(const uint8_t *key, uint8_t *block)
{
    uint32_t round_key[4];
    uint32_t state[4];
    uint32_t constant = 1;

    for (size_t i = 0; i < 4; i++) {
        round_key[i] = load_column(key + 4 * i);
        state[i] = load_column(block + 4 * i) ^ round_key[i];
    }
    for (unsigned round = 1; round <= ROUNDS; round++, constant = times_two(constant))
        do_round(state, round_key, constant, round == ROUNDS);
    for (unsigned i = 0; i < BLOCK; i++)
        block[i] = (uint8_t)(state[i / 4] >> 8 * (i % 4));
}

static DOC_NOINLINE void encrypt_nonce(const struct ccm *ccm, uint8_t *block, uint8_t flags,
                                       size_t number)
{
    block[0] = flags;
    doc_copy(block + 1, ccm->nonce, DOC_AEAD_NONCE_LEN);
    block[BLOCK - 2] = (uint8_t)(number >> 8);
    block[BLOCK - 1] = (uint8_t)number;
    encrypt_block(ccm->key, block);
}

/* Pads with zeros to the end of the block. */
static void mac_add_padded(struct ccm *ccm, const uint8_t *bytes, size_t len)
{
    while (len-- > 0) {
        ccm->mac[ccm->mac_len++] ^= *bytes++;
        if (ccm->mac_len == BLOCK || len == 0) {
            encrypt_block(ccm->key, ccm->mac);
            ccm->mac_len = 0;
        }
    }
}

static void apply_key_stream(const struct ccm *ccm, size_t counter, uint8_t *bytes, size_t len)
{
    uint8_t stream[BLOCK];

    for (size_t i = 0; i < len; i++) {
        if (i % BLOCK == 0)
            encrypt_nonce(ccm, stream, FLAGS_COUNTER, counter++);
        bytes[i] ^= stream[i % BLOCK];
    }
}

/* Leaves the encrypted tag at the start of ccm->mac. */
static void authenticate(struct ccm *ccm, const uint8_t *aad, size_t aad_len, const uint8_t *text,
                         size_t len)
{
    encrypt_nonce(ccm, ccm->mac, aad_len > 0 ? FLAGS_MAC | FLAG_AAD : FLAGS_MAC, len);
    if (aad_len > 0) {
        ccm->mac[0] ^= (uint8_t)(aad_len >> 8);
        ccm->mac[1] ^= (uint8_t)aad_len;
        ccm->mac_len = 2;
        mac_add_padded(ccm, aad, aad_len);
    }
    mac_add_padded(ccm, text, len);
    apply_key_stream(ccm, 0, ccm->mac, DOC_AEAD_TAG_LEN);
}

static bool begin(struct ccm *ccm, const uint8_t *key, const uint8_t *nonce, size_t aad_len,
                  size_t len)
{
    ccm->key = key;
    ccm->nonce = nonce;
    ccm->mac_len = 0;
    return len <= TEXT_MAX && aad_len <= SHORT_AAD_MAX;
}

enum doc_status doc_crypto_seal(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len)
{
    struct ccm ccm;

    if (!begin(&ccm, key, nonce, aad_len, len))
        return DOC_CRYPTO_FAILED;
    authenticate(&ccm, aad, aad_len, text, len);
    apply_key_stream(&ccm, 1, text, len);
    doc_copy(text + len, ccm.mac, DOC_AEAD_TAG_LEN);
    return DOC_OK;
}

enum doc_status doc_crypto_open(const uint8_t *key, const uint8_t *nonce, const uint8_t *aad,
                                size_t aad_len, uint8_t *text, size_t len)
{
    struct ccm ccm;

    if (!begin(&ccm, key, nonce, aad_len, len))
        return DOC_CRYPTO_FAILED;
    apply_key_stream(&ccm, 1, text, len);
    authenticate(&ccm, aad, aad_len, text, len);
    if (doc_equal(ccm.mac, text + len, DOC_AEAD_TAG_LEN))
        return DOC_OK;
    doc_zero(text, len);
    return DOC_FORGED;
}
