/* Listening sockets: those that systemd passed, or new ones. All are non-blocking. */
#ifndef DOCD_NET_SOCKETS_H
#define DOCD_NET_SOCKETS_H

#include "daemon/base/address.h"

/* type is SOCK_DGRAM or SOCK_STREAM. The address need not exist yet. Returns -1 on failure. */
int socket_listen(const struct address *address, int type, struct error *error);
/*
 * A stream socket that every user may connect to. It never takes a path from a live server. Do not
 * remove the path afterwards: it may be systemd's.
 */
int socket_listen_unix(const char *path, struct error *error);

#endif
