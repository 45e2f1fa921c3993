#include "daemon/text/web_links.h"

#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

struct span {
    const uint8_t *bytes;
    size_t len;
};

static bool next_is(const struct doc_reader *r, const char *set)
{
    return r->pos < r->len && r->buf[r->pos] != 0 && strchr(set, r->buf[r->pos]);
}

/* The grammar has no spaces, but servers write them. */
static void skip_spaces(struct doc_reader *r)
{
    while (next_is(r, SPACES))
        r->pos++;
}

static bool skip(struct doc_reader *r, const char *sign)
{
    skip_spaces(r);
    bool found = next_is(r, sign);
    r->pos += found;
    return found;
}

static struct span read_until(struct doc_reader *r, const char *ends)
{
    size_t start = r->pos;

    while (r->pos < r->len && !next_is(r, ends))
        r->pos++;
    return (struct span){ r->buf + start, r->pos - start };
}

static struct span read_value(struct doc_reader *r)
{
    if (!skip(r, "\""))
        return read_until(r, ";," SPACES);
    size_t start = r->pos;
    for (uint8_t c = 0; c != '"' && !r->failed;)
        if ((c = doc_reader_u8(r)) == '\\')
            doc_reader_u8(r);
    return (struct span){ r->buf + start, r->failed ? 0 : r->pos - start - 1 };
}

static bool span_is(struct span span, const char *text)
{
    return span.len == strlen(text) && strncasecmp((const char *)span.bytes, text, span.len) == 0;
}

static bool has_word(struct span list, const char *word)
{
    struct doc_reader r = { .buf = list.bytes, .len = list.len };

    for (; r.pos < r.len; skip_spaces(&r))
        if (span_is(read_until(&r, SPACES), word))
            return true;
    return false;
}

static void read_parameter(struct doc_reader *r, struct web_link *link)
{
    skip_spaces(r);
    struct span name = read_until(r, "=;," SPACES);

    if (skip(r, "=") && has_word(read_value(r), "core.dns") && span_is(name, "rt"))
        link->is_doc = true;
}

bool web_link_next(struct doc_reader *r, struct web_link *link)
{
    skip_spaces(r);
    if (r->failed || r->pos == r->len)
        return false;
    bool opened = skip(r, "<");
    struct span target = read_until(r, ">");
    bool closed = skip(r, ">");

    *link = (struct web_link){ target.bytes, target.len, false };
    while (!r->failed && skip(r, ";"))
        read_parameter(r, link);
    if (!opened || !closed || (!skip(r, ",") && r->pos < r->len))
        r->failed = true;
    return !r->failed;
}
