/* Fetches the DoC links of a CoAP server's /.well-known/core. */
#ifndef DOCD_DOCCTL_WELL_KNOWN_H
#define DOCD_DOCCTL_WELL_KNOWN_H

#include "daemon/config/config.h"

enum { WELL_KNOWN_MAX = 16384 };

/* Waits for Timeout= at most. A server without that resource gives an empty document. */
bool well_known_fetch(const struct upstream_config *server, struct doc_writer *document,
                      struct error *error);

#endif
