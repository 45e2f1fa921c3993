/* A hosts file in memory, with an index from each name and address to its lines. */
#ifndef DOCD_RESOLVE_LOCAL_HOSTS_H
#define DOCD_RESOLVE_LOCAL_HOSTS_H

#include "daemon/base/base.h"
#include "src/host/local.h"

struct hosts;

/* Takes over `text`, even on failure, and logs its bad lines. NULL when out of memory. */
struct hosts *hosts_new(const char *path, char *text, size_t len);
void hosts_free(struct hosts *hosts);

/* Offers the lines that may answer the request. */
void hosts_offer(const struct hosts *hosts, struct doc_host_local *local);

#endif
