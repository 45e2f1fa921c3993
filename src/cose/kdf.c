#include "src/cose/kdf.h"

#include <string.h>

enum doc_status doc_kdf_extract(struct doc_span salt, struct doc_span secret, uint8_t *prk)
{
    return doc_crypto_hmac(salt, &secret, 1, prk);
}

enum doc_status doc_kdf_expand(const uint8_t *prk, const struct doc_span *info, size_t count,
                               uint8_t *out, size_t len)
{
    uint8_t block[DOC_HASH_LEN] = { 0 };
    uint8_t number = 1;
    struct doc_span parts[DOC_KDF_INFO_PARTS_MAX + 2] = { { block, 0 } };
    enum doc_status status = DOC_OK;

    if (count > DOC_KDF_INFO_PARTS_MAX || len > UINT8_MAX * sizeof block)
        return DOC_INVALID;
    memcpy(parts + 1, info, count * sizeof *info);
    parts[count + 1] = (struct doc_span){ &number, 1 };
    for (size_t done = 0; status == DOC_OK && done < len; done += sizeof block, number++) {
        status = doc_crypto_hmac((struct doc_span){ prk, DOC_HASH_LEN }, parts, count + 2, block);
        memcpy(out + done, block, len - done < sizeof block ? len - done : sizeof block);
        parts[0].len = sizeof block;
    }
    doc_crypto_wipe(block, sizeof block);
    return status;
}

bool doc_secrets_equal(const uint8_t *a, const uint8_t *b, size_t len)
{
    volatile uint8_t difference = 0;

    for (size_t i = 0; i < len; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}

void doc_xor(uint8_t *into, const uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++)
        into[i] ^= bytes[i];
}
