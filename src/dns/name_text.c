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

static void put_character(struct doc_writer *w, uint8_t c)
{
    bool printable = c > ' ' && c <= '~';

    if (!printable || (c < 'a' && strchr(".\\\"();@$", c)))
        doc_writer_u8(w, '\\');
    if (printable)
        doc_writer_u8(w, c);
    for (unsigned unit = 100; !printable && unit > 0; unit /= 10)
        doc_writer_u8(w, (uint8_t)('0' + c / unit % 10));
}

void doc_dns_name_write_text(struct doc_writer *w, const uint8_t *name)
{
    if (*name == 0)
        doc_writer_u8(w, '.');
    while (*name != 0) {
        for (size_t i = 1; i <= *name; i++)
            put_character(w, name[i]);
        name += 1 + *name;
        if (*name != 0)
            doc_writer_u8(w, '.');
    }
    doc_writer_u8(w, '\0');
}

void doc_dns_name_to_text(char out[DOC_DNS_NAME_TEXT_MAX], const uint8_t *name)
{
    struct doc_writer w = { .buf = (uint8_t *)out, .cap = DOC_DNS_NAME_TEXT_MAX };

    doc_dns_name_write_text(&w, name);
}
