/* Sockets to an upstream, which leave by its Interface= and carry its FirewallMark=. */
#ifndef DOCD_NET_UPLINK_H
#define DOCD_NET_UPLINK_H

#include "daemon/config/config.h"

/* Each sets errno when it fails. */

/* For a socket that is not connected yet. */
bool uplink_apply(const struct upstream_config *config, int fd);
/* A non-blocking socket, SOCK_DGRAM or SOCK_STREAM, that is connected or connecting; or -1. */
int uplink_connect(const struct upstream_config *config, const struct address *remote, int type);
/* The address that the kernel would send from, with no port; zeroed on failure. Sends nothing. */
bool uplink_find_source(const struct upstream_config *config, const struct address *remote,
                        struct address *source);

#endif
