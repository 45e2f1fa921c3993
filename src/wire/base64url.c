#include "src/wire/base64url.h"

#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

size_t doc_base64url_len(size_t len)
{
    return len + (len + 2) / 3;
}

void doc_base64url_encode(struct doc_writer *w, const uint8_t *bytes, size_t len)
{
    unsigned bits = 0;
    unsigned count = 0;

    for (size_t i = 0; i < len; i++) {
        bits = bits << 8 | bytes[i];
        for (count += 8; count >= 6; count -= 6)
            doc_writer_u8(w, (uint8_t)alphabet[bits >> (count - 6) & 63]);
    }
    if (count > 0)
        doc_writer_u8(w, (uint8_t)alphabet[bits << (6 - count) & 63]);
}

bool doc_base64url_decode(struct doc_writer *w, const uint8_t *text, size_t len)
{
    unsigned bits = 0;
    unsigned count = 0;

    for (size_t i = 0; i < len; i++) {
        const char *digit = memchr(alphabet, text[i], sizeof alphabet - 1);

        if (!digit)
            return false;
        bits = bits << 6 | (unsigned)(digit - alphabet);
        count += 6;
        if (count >= 8) {
            count -= 8;
            doc_writer_u8(w, (uint8_t)(bits >> count));
        }
    }
    return len % 4 != 1 && !w->failed;
}
