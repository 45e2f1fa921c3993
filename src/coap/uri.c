#include "src/coap/uri.h"

/* Above 15 for anything but a hex digit. */
static unsigned hex_value(char c)
{
    unsigned digit = (unsigned)c - '0';
    unsigned letter = ((unsigned)c | 0x20U) - 'a';

    if (digit < 10)
        return digit;
    return letter < 6 ? letter + 10 : 16;
}

static uint8_t next_byte(const char **text)
{
    const char *p = (*text)++;
    unsigned byte = 0;

    for (size_t i = 1; i <= 2; i++) {
        unsigned digit = *p == '%' ? hex_value(p[i]) : 16;

        if (digit > 15)
            return (uint8_t)*p;
        byte = byte << 4 | digit;
    }
    *text += 2;
    return (uint8_t)byte;
}

/* text is at the character that comes before the first part. */
static void put_parts(struct doc_coap_writer *w, uint16_t number, const char *text, char separator,
                      char end)
{
    while (*text != '\0' && *text != end) {
        const char *part = ++text;
        size_t len = 0;

        for (; *text != '\0' && *text != separator && *text != end; len++)
            next_byte(&text);
        doc_coap_put_option_head(w, number, len);
        while (part < text)
            doc_writer_u8(&w->out, next_byte(&part));
    }
}

void doc_coap_put_path(struct doc_coap_writer *w, const char *text)
{
    if (text && text[0] == '/' && text[1] != '\0' && text[1] != '?')
        put_parts(w, DOC_COAP_URI_PATH, text, '/', '?');
}

void doc_coap_put_query(struct doc_coap_writer *w, const char *text)
{
    while (text && *text != '\0' && *text != '?')
        text++;
    if (text && text[0] == '?' && text[1] != '\0')
        put_parts(w, DOC_COAP_URI_QUERY, text, '&', '\0');
}
