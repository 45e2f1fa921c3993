/* Names as people write them (RFC 1035 section 5.1). */
#include "src/dns/name.h"

#include <string.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* One character or escape. Above 255 if the escape is broken. */
static unsigned read_character(const char **text)
{
    const char *p = *text;
    unsigned value = 0;

    if (*p == '\\' && is_digit(*++p)) {
        for (int i = 0; i < 3; i++, p++) {
            if (!is_digit(*p))
                return 256;
            value = value * 10 + (unsigned)(*p - '0');
        }
    } else {
        value = *p ? (uint8_t)*p++ : 256;
    }
    *text = p;
    return value;
}

bool doc_dns_name_put_text(struct doc_writer *w, const char *text)
{
    size_t start = w->len;

    if (text[0] == '\0')
        return false;
    if (text[0] == '.' && text[1] == '\0')
        text++;
    while (*text) {
        uint8_t *label_len = doc_writer_reserve(w, 1);
        uint8_t count = 0;

        while (*text && *text != '.') {
            unsigned c = read_character(&text);

            if (c > UINT8_MAX || ++count > DOC_DNS_LABEL_MAX)
                return false;
            doc_writer_u8(w, (uint8_t)c);
        }
        if (!label_len || count == 0)
            return false;
        *label_len = count;
        text += *text == '.';
    }
    doc_writer_u8(w, 0);
    return !w->failed && w->len - start <= DOC_DNS_NAME_MAX;
}

size_t doc_dns_name_from_text(uint8_t *out, const char *text)
{
    struct doc_writer w = { .buf = out, .cap = DOC_DNS_NAME_MAX };

    return doc_dns_name_put_text(&w, text) ? w.len : 0;
}

static char *put_character(char *out, uint8_t c)
{
    if (c <= ' ' || c > '~') {
        *out++ = '\\';
        *out++ = (char)('0' + c / 100);
        *out++ = (char)('0' + c / 10 % 10);
        *out++ = (char)('0' + c % 10);
        return out;
    }
    if (strchr(".\\\"();@$", c))
        *out++ = '\\';
    *out++ = (char)c;
    return out;
}

void doc_dns_name_to_text(char out[DOC_DNS_NAME_TEXT_MAX], const uint8_t *name)
{
    if (*name == 0)
        *out++ = '.';
    while (*name != 0) {
        for (size_t i = 1; i <= *name; i++)
            out = put_character(out, name[i]);
        name += 1 + *name;
        if (*name != 0)
            *out++ = '.';
    }
    *out = '\0';
}
