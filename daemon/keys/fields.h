/* The syntax of docd's own key files: version,integer,1 and then lines of name,hex,"value". */
#ifndef DOCD_KEYS_FIELDS_H
#define DOCD_KEYS_FIELDS_H

#include "daemon/base/text_file.h"
#include "src/cose/credential.h"

struct key_field {
    const char *name;
    size_t min_len, max_len;
    bool required;
};

struct key_value {
    bool given;
    size_t len;
    uint8_t bytes[DOC_CREDENTIAL_MAX];
};

/* Fills one zeroed value for each field. The caller wipes them. */
bool key_fields_read(struct text_file *file, const struct key_field *fields, size_t count,
                     struct key_value *values, struct error *error);
/* Writes the values that are given, as a whole file. */
void key_fields_write(const struct key_field *fields, size_t count, const struct key_value *values,
                      char *out, size_t cap);
/* Whether a line gives that field. */
bool key_field_is(char *line, const struct key_field *field);

struct doc_span key_value_span(const struct key_value *value);

#endif
