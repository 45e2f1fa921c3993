#include "daemon/keys/fields.h"

#include <string.h>

#include "daemon/base/spelling.h"
#include "daemon/keys/key_file.h"

struct reading {
    const struct key_field *fields;
    size_t count;
    struct key_value *values;
    bool has_version;
};

static bool parse_value(const struct key_field *field, struct key_value *value,
                        const char *encoding, const char *text, struct error *error)
{
    if (value->given)
        return fail(error, "it is given twice; each key needs a file of its own");
    if (strcasecmp(encoding, "hex") != 0)
        return fail(error, "the encoding must be hex");
    value->given = true;
    return key_from_hex(text, value->bytes, field->max_len, &value->len, error) &&
           (value->len >= field->min_len ||
            fail(error, "the value is shorter than %zu bytes", field->min_len));
}

/* The line may be a bare secret, so the error never quotes it. */
static bool parse_line(struct reading *reading, char *line, struct error *error)
{
    char *name = strsep(&line, ","), *encoding = strsep(&line, ",");

    if (!line)
        return fail(error, "expected keyword,encoding,value, as in version,integer,1");
    struct spelling spelling = { .typed = text_bare_value(name) };
    const char *text = text_bare_value(line);

    if (strcasecmp(spelling.typed, "version") == 0) {
        reading->has_version = true;
        return strcmp(text, "1") == 0 || fail(error, "this docd reads only version 1 of this file");
    }
    for (size_t i = 0; i < reading->count; i++) {
        const struct key_field *field = &reading->fields[i];

        if (strcasecmp(spelling.typed, field->name) == 0)
            return parse_value(field, &reading->values[i], text_bare_value(encoding), text,
                               error) ||
                   fail_within(error, "%s", field->name);
    }
    for (size_t i = 0; i < reading->count; i++)
        spelling_offer(&spelling, reading->fields[i].name);
    if (spelling.best)
        return fail(error, "unknown keyword; did you mean %s?", spelling.best);
    return fail(error, "unknown keyword; is this another kind of key?");
}

bool key_fields_read(struct text_file *file, const struct key_field *fields, size_t count,
                     struct key_value *values, struct error *error)
{
    struct reading reading = { fields, count, values, false };

    for (char *line; (line = key_file_next(file));)
        if (!parse_line(&reading, line, error))
            return text_file_blame(file, error);
    for (size_t i = 0; i < count; i++)
        if (fields[i].required && !values[i].given)
            return fail(error, "%s: %s is missing", file->path, fields[i].name);
    return reading.has_version || fail(error, "%s: version,integer,1 is missing", file->path);
}

void key_fields_write(const struct key_field *fields, size_t count, const struct key_value *values,
                      char *out, size_t cap)
{
    text_format(out, cap, "version,integer,1\n");
    for (size_t i = 0; i < count; i++) {
        char hex[2 * sizeof values->bytes + 1] = "";
        size_t len = strlen(out);

        if (!values[i].given)
            continue;
        for (size_t k = 0; k < values[i].len; k++)
            text_format(hex + 2 * k, 3, "%02x", values[i].bytes[k]);
        text_format(out + len, cap - len, "%s,hex,\"%s\"\n", fields[i].name, hex);
        explicit_bzero(hex, sizeof hex);
    }
}

bool key_field_is(char *line, const struct key_field *field)
{
    char *name = strsep(&line, ",");

    return line && strcasecmp(text_bare_value(name), field->name) == 0;
}

struct doc_span key_value_span(const struct key_value *value)
{
    return (struct doc_span){ value->bytes, value->len };
}
