/* What every verb needs in order to print and to end. */
#ifndef DOCD_DOCCTL_OUTPUT_H
#define DOCD_DOCCTL_OUTPUT_H

#include <inttypes.h>
#include <stdio.h>

#include "daemon/text/json.h"

enum exit_code { EXIT_OK, EXIT_NOT_FOUND, EXIT_USAGE, EXIT_NO_ANSWER };
enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_GOOD, STYLE_WARNING, STYLE_BAD };
enum { DURATION_TEXT_MAX = 32 };

/* Writes a line to standard error, with control characters escaped, and returns `code`. */
enum exit_code complain(enum exit_code code, const char *format, ...) PRINTF_LIKE(2);
enum exit_code worse(enum exit_code a, enum exit_code b);

/* An escape sequence if standard output is a terminal that should have colour; otherwise "". */
const char *style(enum style which);

/* "42 s", "5 min", "3 h 20 min", "2 d 4 h"; returns out. */
const char *duration_text(int64_t seconds, char out[DURATION_TEXT_MAX]);

/* A member of a reply, or "" if it has none. */
const char *field(json_object *object, const char *key);
enum exit_code print_json(json_object *object);

#endif
