#include "daemon/base/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/host/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void text_file_close(struct text_file *file)
{
    if (file->text)
        explicit_bzero(file->text, file->len);
    free(file->text);
    file->text = NULL;
}

static void replace_text(struct text_file *file, char *text, size_t len)
{
    text_file_close(file);
    file->text = text;
    file->len = len;
}

/* Not realloc, which would leave secrets behind. */
static bool grow(struct text_file *file, size_t cap)
{
    char *text = malloc(cap + 1);

    if (!text)
        return false;
    if (file->text)
        memcpy(text, file->text, file->len);
    replace_text(file, text, file->len);
    return true;
}

static bool read_all(struct text_file *file, int fd, size_t max, struct error *error)
{
    size_t cap = 0;

    while (file->len <= max) {
        if (file->len == cap) {
            cap = cap >= max ? cap + 1 : cap ? cap * 2 : 1024;
            if (!grow(file, cap))
                return fail(error, "%s: out of memory", file->path);
        }
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, file->text + file->len, cap - file->len));
        if (got < 0)
            return fail(error, "%s: %s", file->path, strerror(errno));
        if (got == 0)
            return true;
        file->len += (size_t)got;
    }
    return fail(error, "%s: the file is larger than %zu MiB", file->path, max >> 20);
}

static bool decode_utf16(struct text_file *file, struct error *error)
{
    size_t len = file->len;

    if (!doc_text_is_utf16(file->text, len))
        return true;
    char *text = malloc(2 * len);
    if (!text)
        return fail(error, "%s: out of memory", file->path);
    if (doc_text_from_utf16(text, file->text, &len)) {
        replace_text(file, text, len);
        return true;
    }
    fail(error, "%s: cannot read it as UTF-16 (%s); save it as UTF-8", file->path, strerror(errno));
    explicit_bzero(text, 2 * len);
    free(text);
    return false;
}

/* The length of a character at `text` that shows as nothing or as a space, or 0. */
static size_t invisible_len(const char *text, bool *is_space)
{
    *is_space = strncmp(text, "\xc2\xa0", 2) == 0;
    if (*is_space)
        return 2;
    if (strncmp(text, BYTE_ORDER_MARK, 3) == 0 || strncmp(text, "\xe2\x80\x8b", 3) == 0)
        return 3;
    return strncmp(text, "\r\n", 2) == 0 || strcmp(text, "\x1a") == 0;
}

static bool normalise(struct text_file *file, struct error *error)
{
    char *text = file->text;
    size_t len = 0, line_start = 0;
    unsigned line = 1;

    text[file->len] = '\0';
    for (size_t pos = 0; pos < file->len;) {
        bool is_space = false;
        size_t skip = isprint((uint8_t)text[pos]) ? 0 : invisible_len(text + pos, &is_space);

        if (text[pos] == '\0')
            return fail(error, "%s:%u: a NUL byte: this is not a text file in UTF-8", file->path,
                        line);
        if (skip) {
            if (is_space)
                text[len++] = ' ';
            pos += skip;
        } else if (text[pos] == '\n' || text[pos] == '\r') {
            text[len++] = '\n';
            line_start = len;
            line++;
            pos++;
        } else {
            text[len++] = text[pos++];
        }
        if (len - line_start > TEXT_LINE_MAX)
            return fail(error, "%s:%u: the line is longer than %d bytes", file->path, line,
                        TEXT_LINE_MAX);
    }
    explicit_bzero(text + len, file->len - len);
    file->len = len;
    return true;
}

bool text_file_open_up_to(struct text_file *file, const char *path, size_t max, struct error *error)
{
    /* Without O_NONBLOCK, opening a pipe that nobody writes to would never return. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    *file = (struct text_file){ .path = path };
    if (fd < 0)
        return fail(error, "%s: %s", path, strerror(errno));
    (void)fcntl(fd, F_SETFL, 0);
    bool ok = read_all(file, fd, max, error) && decode_utf16(file, error) && normalise(file, error);
    close(fd);
    if (!ok)
        text_file_close(file);
    return ok;
}

bool text_file_open(struct text_file *file, const char *path, struct error *error)
{
    return text_file_open_up_to(file, path, TEXT_FILE_MAX, error);
}

char *text_file_next(struct text_file *file)
{
    if (file->pos >= file->len)
        return NULL;
    char *line = file->text + file->pos;
    size_t len = strcspn(line, "\n");

    line[len] = '\0';
    file->pos += len + 1;
    file->line++;
    return text_trim(line);
}

bool text_file_blame(const struct text_file *file, struct error *error)
{
    return fail_within(error, "%s:%u", file->path, file->line);
}

char *text_trim(char *text)
{
    size_t len = strlen(text);

    while (len > 0 && isspace((uint8_t)text[len - 1]))
        text[--len] = '\0';
    while (isspace((uint8_t)*text))
        text++;
    return text;
}

char *text_bare_value(char *text)
{
    bool quoted = false;

    for (char *p = text; *p; p++) {
        if (*p == '"')
            quoted = !quoted;
        if (!quoted && isspace((uint8_t)*p) && (p[1] == '#' || p[1] == ';')) {
            *p = '\0';
            break;
        }
    }
    text = text_trim(text);
    char *close = *text == '"' || *text == '\'' ? strchr(text + 1, *text) : NULL;
    if (!close || close[1] != '\0')
        return text;
    *close = '\0';
    return text + 1;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t len = strlen(text), suffix_len = strlen(suffix);

    return len >= suffix_len && strcasecmp(text + len - suffix_len, suffix) == 0;
}
