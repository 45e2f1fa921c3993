/* The file behind the shared table (src/host/table.h), from the writer's side. */
#ifndef DOCD_LISTEN_NSS_TABLE_H
#define DOCD_LISTEN_NSS_TABLE_H

#include "daemon/base/base.h"
#include "src/host/table.h"

struct nss_table;

/* Takes over the file in that folder, or makes it. It is void until the first reset. */
struct nss_table *nss_table_new(const char *folder, struct error *error);
/* Leaves the file in place and void. Safe on NULL. */
void nss_table_free(struct nss_table *table);

/* Forgets every record. Call it from the thread that made the table. */
void nss_table_reset(struct nss_table *table, uint32_t wait_ms);
/* Leaves the entry out when the file system is full. */
void nss_table_put(struct nss_table *table, const struct doc_host_request *request,
                   const struct doc_host_entry *entry);

#endif
