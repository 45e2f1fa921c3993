#include "daemon/text/encode.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool text_open(struct text *text)
{
    *text = (struct text){ 0 };
    text->out = open_memstream(&text->bytes, &text->len);
    return text->out != NULL;
}

char *text_close(struct text *text, bool keep)
{
    bool failed = ferror(text->out);
    if (fclose(text->out) == 0 && !failed && keep)
        return text->bytes;
    free(text->bytes);
    return NULL;
}

/* RFC 4648 without padding, `width` bits a character. */
static void encode_bits(FILE *out, const uint8_t *bytes, size_t len, const char *alphabet,
                        unsigned width)
{
    unsigned mask = (1U << width) - 1;
    unsigned pending = 0;
    unsigned count = 0;

    for (size_t i = 0; i < len; i++) {
        pending = (pending & 0xff) << 8 | bytes[i];
        for (count += 8; count >= width; count -= width)
            fputc(alphabet[pending >> (count - width) & mask], out);
    }
    if (count > 0)
        fputc(alphabet[pending << (width - count) & mask], out);
}

void encode_hex(FILE *out, const uint8_t *bytes, size_t len)
{
    encode_bits(out, bytes, len, "0123456789ABCDEF", 4);
}

void encode_base32hex(FILE *out, const uint8_t *bytes, size_t len)
{
    encode_bits(out, bytes, len, "0123456789ABCDEFGHIJKLMNOPQRSTUV", 5);
}

void encode_base64(FILE *out, const uint8_t *bytes, size_t len)
{
    static const char *const padding[] = { "", "==", "=" };

    encode_bits(out, bytes, len, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
                6);
    fputs(padding[len % 3], out);
}

void encode_string(FILE *out, const uint8_t *bytes, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        if (bytes[i] < ' ' || bytes[i] > '~')
            fprintf(out, "\\%03u", bytes[i]);
        else if (bytes[i] == '"' || bytes[i] == '\\')
            fprintf(out, "\\%c", bytes[i]);
        else
            fputc(bytes[i], out);
    }
}

void encode_address(FILE *out, const uint8_t *bytes, size_t len)
{
    char text[INET6_ADDRSTRLEN];

    if (inet_ntop(len == 4 ? AF_INET : AF_INET6, bytes, text, sizeof text))
        fputs(text, out);
}

void encode_percent(FILE *out, const uint8_t *bytes, size_t len, const char *keep)
{
    for (size_t i = 0; i < len; i++) {
        if (bytes[i] > ' ' && bytes[i] <= '~' && (isalnum(bytes[i]) || strchr(keep, bytes[i])))
            fputc(bytes[i], out);
        else
            fprintf(out, "%%%02X", bytes[i]);
    }
}

char *encode_to_text(encode_fn *encode, const uint8_t *bytes, size_t len)
{
    struct text text;

    if (!text_open(&text))
        return NULL;
    encode(text.out, bytes, len);
    return text_close(&text, true);
}
