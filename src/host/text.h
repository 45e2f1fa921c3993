/* Lines, words and host names in files such as hosts(5) and resolv.conf(5). */
#ifndef DOC_HOST_TEXT_H
#define DOC_HOST_TEXT_H

#include <stdbool.h>
#include <stddef.h>

enum { DOC_HOST_NAME_MAX = 253 };

/* Borrowed text that need not end in a NUL. */
struct doc_text {
    const char *at;
    size_t len;
};

struct doc_text doc_text_of(const char *string);

/* Whether it starts with the byte-order mark of UTF-16. */
bool doc_text_is_utf16(const char *file, size_t len);
/* Writes it as UTF-8 into 2 * *len bytes, and updates *len. False, with errno, if it cannot. */
bool doc_text_from_utf16(char *out, char *file, size_t *len);
/* Blanks out what editors add: byte-order marks and no-break spaces. */
struct doc_text doc_text_clean(char *file, size_t len);

/* These take from the front of `rest`. A line ends in LF, CRLF or CR, and loses its # comment. */
bool doc_text_next_line(struct doc_text *rest, struct doc_text *line);
bool doc_text_next_word(struct doc_text *rest, struct doc_text *word);

/* Letter case is ASCII's, whatever the locale. */
char doc_text_lower(char c);
bool doc_text_equal(struct doc_text a, struct doc_text b);
/* Adds a NUL. False if that does not fit, or the text has one of its own. */
bool doc_text_copy(char *out, size_t cap, struct doc_text text);

struct doc_text doc_host_name_without_root(struct doc_text name);
/* Labels of letters, digits, '-' and '_', with no '-' first and no dot last. */
bool doc_host_name_is_valid(struct doc_text name);

#endif
