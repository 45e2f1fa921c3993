/* A hash table of nodes that live inside their owners. The owner bounds their number. */
#ifndef DOCD_TABLE_H
#define DOCD_TABLE_H

#include "daemon/base/base.h"

struct table_node {
    struct table_node *next;
    uint32_t hash;
};

/* A zeroed table is empty. */
struct table {
    struct table_node **buckets;
    size_t bucket_count, count;
};

/* Take the hash from hash_bytes. False when out of memory. */
bool table_insert(struct table *table, struct table_node *node, uint64_t hash);
void table_remove(struct table *table, struct table_node *node);
void table_replace(struct table *table, const struct table_node *old, struct table_node *node);
/* Gives a node that is in the table another hash. */
void table_move(struct table *table, struct table_node *node, uint64_t hash);

/* Walk the nodes with one hash, and compare their keys. */
struct table_node *table_first(const struct table *table, uint64_t hash);
struct table_node *table_next(const struct table_node *node);

/*
 * One step of a walk that starts at cursor 0. Returns the next cursor, or 0 at the end. A node that
 * stays in the table is visited exactly once, however the table changes between steps.
 */
uint32_t table_scan(const struct table *table, uint32_t cursor,
                    void (*visit)(void *user, const struct table_node *node), void *user);

/* Frees the buckets, not the nodes. */
void table_fini(struct table *table);

#endif
