/* Domain names. A bare `const uint8_t *name` is a valid, uncompressed name in wire form. */
#ifndef DOC_DNS_NAME_H
#define DOC_DNS_NAME_H

#include "src/wire/wire.h"

enum {
    DOC_DNS_LABEL_MAX = 63,
    DOC_DNS_NAME_MAX = 255,
    DOC_DNS_NAME_TEXT_MAX = 1024, /* every byte escaped as \DDD, and a NUL */
};

/*
 * Reads the name at the cursor of a reader that spans a whole message, following compression
 * pointers. out holds DOC_DNS_NAME_MAX bytes, or is NULL to check and skip the name.
 * Returns the uncompressed length, or 0 after failing the reader.
 */
size_t doc_dns_name_read(struct doc_reader *r, uint8_t *out);

/* Steps to the next label of a name that has been checked; returns its length byte. */
const uint8_t *doc_dns_name_next_label(const uint8_t *msg, size_t *pos);

/* Compares two checked, possibly compressed names, ignoring letter case. */
bool doc_dns_name_equal_at(const uint8_t *msg_a, size_t pos_a, const uint8_t *msg_b, size_t pos_b);

size_t doc_dns_name_len(const uint8_t *name);
bool doc_dns_name_equal(const uint8_t *a, const uint8_t *b);
/* True for the zone itself too. */
bool doc_dns_name_is_under(const uint8_t *name, const uint8_t *zone);
void doc_dns_name_lower(uint8_t *name);

/* Writes "example.org" or "example.org.", with \. and \DDD escapes. False if it is no name. */
bool doc_dns_name_put_text(struct doc_writer *w, const char *text);
/* The same into DOC_DNS_NAME_MAX bytes; returns the length, or 0. */
size_t doc_dns_name_from_text(uint8_t *out, const char *text);
/* Printable ASCII, escaped as in a zone file, without the last dot; the root is ".". */
void doc_dns_name_to_text(char out[DOC_DNS_NAME_TEXT_MAX], const uint8_t *name);
/* The same, with its NUL, into a writer of any size. */
void doc_dns_name_write_text(struct doc_writer *w, const uint8_t *name);

/* The in-addr.arpa or ip6.arpa name of 4 or 16 bytes; returns its length. */
size_t doc_dns_name_from_address(uint8_t *out, const uint8_t *address, size_t address_len);
/* The reverse: returns 4 or 16, or 0 if the name is not that of one whole address. */
size_t doc_dns_name_to_address(uint8_t out[16], const uint8_t *name);

#endif
