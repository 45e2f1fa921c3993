#include "daemon/base/table.h"

#include <stdlib.h>

enum { FIRST_BUCKET_COUNT = 16 };

static struct table_node **bucket_of(const struct table *table, uint32_t hash)
{
    return &table->buckets[hash & (table->bucket_count - 1)];
}

static void link_node(struct table *table, struct table_node *node)
{
    struct table_node **bucket = bucket_of(table, node->hash);

    node->next = *bucket;
    *bucket = node;
}

/* Without the memory to grow, the chains just get longer. */
static void grow(struct table *table)
{
    struct table old = *table;
    size_t count = old.bucket_count ? 2 * old.bucket_count : FIRST_BUCKET_COUNT;
    struct table_node **buckets = calloc(count, sizeof(struct table_node *));

    if (!buckets)
        return;
    table->buckets = buckets;
    table->bucket_count = count;
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct table_node *node = old.buckets[i], *next; node; node = next) {
            next = node->next;
            link_node(table, node);
        }
    }
    free(old.buckets);
}

bool table_insert(struct table *table, struct table_node *node, uint64_t hash)
{
    if (table->count >= table->bucket_count)
        grow(table);
    if (!table->buckets)
        return false;
    node->hash = (uint32_t)hash;
    link_node(table, node);
    table->count++;
    return true;
}

static struct table_node **link_to(const struct table *table, const struct table_node *node)
{
    struct table_node **link = bucket_of(table, node->hash);

    while (*link != node)
        link = &(*link)->next;
    return link;
}

void table_remove(struct table *table, struct table_node *node)
{
    *link_to(table, node) = node->next;
    table->count--;
}

void table_replace(struct table *table, const struct table_node *old, struct table_node *node)
{
    *node = *old;
    *link_to(table, old) = node;
}

void table_move(struct table *table, struct table_node *node, uint64_t hash)
{
    table_remove(table, node);
    node->hash = (uint32_t)hash;
    link_node(table, node);
    table->count++;
}

static struct table_node *first_with_hash(struct table_node *node, uint32_t hash)
{
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

struct table_node *table_first(const struct table *table, uint64_t hash)
{
    return table->buckets ? first_with_hash(*bucket_of(table, (uint32_t)hash), (uint32_t)hash)
                          : NULL;
}

struct table_node *table_next(const struct table_node *node)
{
    return first_with_hash(node->next, node->hash);
}

static uint32_t reverse_bits(uint32_t value)
{
    uint32_t reversed = 0;

    for (int i = 0; i < 32; i++, value >>= 1)
        reversed = reversed << 1 | (value & 1);
    return reversed;
}

/* A cursor is a hash with its bits reversed: at every size, a bucket is one range of those. */
uint32_t table_scan(const struct table *table, uint32_t cursor,
                    void (*visit)(void *user, const struct table_node *node), void *user)
{
    if (!table->buckets)
        return 0;
    for (const struct table_node *node = *bucket_of(table, reverse_bits(cursor)); node;
         node = node->next)
        if (reverse_bits(node->hash) >= cursor)
            visit(user, node);
    return (cursor | ~reverse_bits((uint32_t)table->bucket_count - 1)) + 1;
}

void table_fini(struct table *table)
{
    free(table->buckets);
    *table = (struct table){ 0 };
}
