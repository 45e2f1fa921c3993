/* Text files as people save them: any line ending, a byte-order mark, UTF-16, stray spaces. */
#ifndef DOCD_TEXT_FILE_H
#define DOCD_TEXT_FILE_H

#include "daemon/base/base.h"

enum { TEXT_FILE_MAX = 16 << 20, TEXT_LINE_MAX = 8192 };

struct text_file {
    const char *path; /* borrowed */
    char *text;       /* UTF-8 with LF line endings, and a NUL at the end only */
    size_t len, pos;
    unsigned line; /* the number of the line last returned */
};

/* Reads and checks the whole file. Errors start with the path. Close it only after success. */
bool text_file_open(struct text_file *file, const char *path, struct error *error);
/* The same, for a file that may be larger than TEXT_FILE_MAX. */
bool text_file_open_up_to(struct text_file *file, const char *path, size_t max,
                          struct error *error);
/* Wipes the text, which may hold secrets. */
void text_file_close(struct text_file *file);

/* The next line, trimmed; NULL at the end. The caller may change it. */
char *text_file_next(struct text_file *file);
/* Puts "path:line: " before the error, and returns false. */
bool text_file_blame(const struct text_file *file, struct error *error);

/* Both work in place, and return the new start. */
char *text_trim(char *text);
/* Trims, then drops a comment at the end and one pair of quotes around the rest. */
char *text_bare_value(char *text);

bool text_ends_with(const char *text, const char *suffix); /* in any letter case */

#endif
