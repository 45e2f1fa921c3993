/* The names that nss-myhostname(8) gives to this machine's addresses and default routers. */
#ifndef DOCD_RESOLVE_LOCAL_MACHINE_H
#define DOCD_RESOLVE_LOCAL_MACHINE_H

#include <stddef.h>

/*
 * As hosts(5) lines, to be freed: *own_len bytes for `own_name`, then _gateway, then _outbound,
 * each with its best address first. What the kernel will not tell is left out. NULL when out of
 * memory.
 */
char *machine_hosts_lines(const char *own_name, size_t *own_len);

#endif
