#include "src/host/text.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "src/dns/name.h"

struct doc_text doc_text_of(const char *string)
{
    return (struct doc_text){ string, strlen(string) };
}

static bool starts_with(const char *bytes, size_t len, const char *prefix)
{
    return len >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

bool doc_text_is_utf16(const char *file, size_t len)
{
    return starts_with(file, len, "\xff\xfe") || starts_with(file, len, "\xfe\xff");
}

bool doc_text_from_utf16(char *out, char *file, size_t *len)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t left = *len;
    size_t room = 2 * *len;
    char *end = out;

    if ((intptr_t)converter == -1)
        return false;
    bool converted = iconv(converter, &file, &left, &end, &room) != (size_t)-1;

    iconv_close(converter);
    if (converted)
        *len = (size_t)(end - out);
    else
        errno = EILSEQ;
    return converted;
}

struct doc_text doc_text_clean(char *file, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        if ((unsigned char)file[i] < 0x80)
            continue;
        if (starts_with(file + i, len - i, "\xef\xbb\xbf"))
            memset(file + i, ' ', 3);
        else if (starts_with(file + i, len - i, "\xc2\xa0"))
            memset(file + i, ' ', 2);
    }
    return (struct doc_text){ file, len };
}

static void skip(struct doc_text *text, size_t len)
{
    text->at += len;
    text->len -= len;
}

bool doc_text_next_line(struct doc_text *rest, struct doc_text *line)
{
    size_t len = 0;

    if (rest->len == 0)
        return false;
    while (len < rest->len && rest->at[len] != '\n' && rest->at[len] != '\r')
        len++;
    const char *comment = memchr(rest->at, '#', len);
    *line = (struct doc_text){ rest->at, comment ? (size_t)(comment - rest->at) : len };

    skip(rest, len);
    if (rest->len > 0)
        skip(rest, starts_with(rest->at, rest->len, "\r\n") ? 2 : 1);
    return true;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\v' || c == '\f';
}

bool doc_text_next_word(struct doc_text *rest, struct doc_text *word)
{
    size_t len = 0;

    while (rest->len > 0 && is_blank(rest->at[0]))
        skip(rest, 1);
    while (len < rest->len && !is_blank(rest->at[len]))
        len++;
    *word = (struct doc_text){ rest->at, len };
    skip(rest, len);
    return len > 0;
}

char doc_text_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

bool doc_text_equal(struct doc_text a, struct doc_text b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (doc_text_lower(a.at[i]) != doc_text_lower(b.at[i]))
            return false;
    return true;
}

bool doc_text_copy(char *out, size_t cap, struct doc_text text)
{
    if (text.len >= cap || memchr(text.at, '\0', text.len))
        return false;
    memcpy(out, text.at, text.len);
    out[text.len] = '\0';
    return true;
}

struct doc_text doc_host_name_without_root(struct doc_text name)
{
    if (name.len > 1 && name.at[name.len - 1] == '.')
        name.len--;
    return name;
}

bool doc_host_name_is_valid(struct doc_text name)
{
    size_t label_len = 0;

    if (name.len == 0 || name.len > DOC_HOST_NAME_MAX || name.at[0] == '-')
        return false;
    for (size_t i = 0; i < name.len; i++) {
        char c = doc_text_lower(name.at[i]);
        bool in_label = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-' || c == '_';

        if (c == '.' && label_len > 0)
            label_len = 0;
        else if (!in_label || ++label_len > DOC_DNS_LABEL_MAX)
            return false;
    }
    return label_len > 0;
}
