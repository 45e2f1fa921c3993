/* /.well-known/core (RFC 6690) of a server whose one resource is DoC (RFC 9953 section 3.1). */
#ifndef DOC_SERVER_LINKS_H
#define DOC_SERVER_LINKS_H

#include "src/server/request.h"

#define DOC_LINKS_PATH "/.well-known/core"

enum { DOC_LINKS_MAX = DOC_REQUEST_PATH_MAX + 48 };

/* 0, or the CoAP error to answer with. */
uint8_t doc_links_check(const struct doc_request *request);
/* Writes the link to `path`, unless the request's filters leave it out. */
void doc_links_write(const struct doc_request *request, const char *path, struct doc_writer *out);

#endif
