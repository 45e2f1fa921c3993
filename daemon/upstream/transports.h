/* The transports that upstream_new chooses from. */
#ifndef DOCD_UPSTREAM_TRANSPORTS_H
#define DOCD_UPSTREAM_TRANSPORTS_H

#include "daemon/upstream/upstream.h"

struct upstream *dns_upstream_new(const struct upstream_config *config, struct error *error);
struct upstream *doc_upstream_new(const struct upstream_config *config, struct error *error);
struct upstream *dtls_upstream_new(const struct upstream_config *config, struct error *error);
struct upstream *quic_upstream_new(const struct upstream_config *config, struct error *error);

#endif
