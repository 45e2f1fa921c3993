/* Bytes as printable ASCII, written to a stream. */
#ifndef DOCD_TEXT_ENCODE_H
#define DOCD_TEXT_ENCODE_H

#include <stdio.h>

#include "daemon/base/base.h"

/* A stream that collects a string. It must not move while it is open. */
struct text {
    FILE *out;
    char *bytes;
    size_t len;
};

bool text_open(struct text *text);
/* The string, for the caller to free. NULL if memory ran out, or `keep` is false. */
char *text_close(struct text *text, bool keep);

typedef void encode_fn(FILE *out, const uint8_t *bytes, size_t len);

void encode_hex(FILE *out, const uint8_t *bytes, size_t len);
void encode_base32hex(FILE *out, const uint8_t *bytes, size_t len);
void encode_base64(FILE *out, const uint8_t *bytes, size_t len);
/* What goes between the quotes of a character string (RFC 1035 section 5.1). */
void encode_string(FILE *out, const uint8_t *bytes, size_t len);
/* Of 4 or 16 bytes. */
void encode_address(FILE *out, const uint8_t *bytes, size_t len);
/* Percent-encodes all but letters, digits and the characters in `keep`. */
void encode_percent(FILE *out, const uint8_t *bytes, size_t len, const char *keep);

/* One of the above into a new string; NULL when out of memory. */
char *encode_to_text(encode_fn *encode, const uint8_t *bytes, size_t len);

#endif
