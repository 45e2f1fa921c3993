/* From the path and query of a URI to options (RFC 7252 section 6.4). */
#ifndef DOC_COAP_URI_H
#define DOC_COAP_URI_H

#include "src/coap/message.h"

/* Both take text such as "/a/b?c=d&e", or NULL, and decode its percent escapes. */
void doc_coap_put_path(struct doc_coap_writer *w, const char *text);
void doc_coap_put_query(struct doc_coap_writer *w, const char *text);

#endif
