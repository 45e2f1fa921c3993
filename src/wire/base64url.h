/* base64url without padding (RFC 4648 section 5), as GET requests carry a DNS query. */
#ifndef DOC_WIRE_BASE64URL_H
#define DOC_WIRE_BASE64URL_H

#include "src/wire/wire.h"

size_t doc_base64url_len(size_t len);
void doc_base64url_encode(struct doc_writer *w, const uint8_t *bytes, size_t len);
/* False on a character outside the alphabet, an impossible length or a full writer. */
bool doc_base64url_decode(struct doc_writer *w, const uint8_t *text, size_t len);

#endif
