/* Reading the CoRE Link Format (RFC 6690), as /.well-known/core serves it. */
#ifndef DOCD_TEXT_WEB_LINKS_H
#define DOCD_TEXT_WEB_LINKS_H

#include "src/wire/wire.h"

/* Points into the document. */
struct web_link {
    const uint8_t *target;
    size_t target_len;
    bool is_doc; /* one of its resource types is core.dns (RFC 9953 section 3.1) */
};

/* False at the end, and on a malformed link, which also fails the reader. */
bool web_link_next(struct doc_reader *r, struct web_link *link);

#endif
