/*
 * Memory for many small items that last long and can be moved. From malloc they would lie among
 * the passing allocations of lookups, whose holes add a quarter to their size. Here items of one
 * size lie side by side, and the last fills the place of one that goes.
 */
#ifndef DOCD_RESOLVE_POOL_H
#define DOCD_RESOLVE_POOL_H

#include "daemon/base/base.h"

enum { POOL_STEP = 16, POOL_SIZE_COUNT = 24 }; /* larger items come from malloc */

/* A zeroed pool is empty, and an empty one holds no memory. */
struct pool {
    struct pool_page *last_pages[POOL_SIZE_COUNT];
};

/* Called with the item in both places, to change what points to it. */
typedef void pool_moved_fn(void *user, void *from, void *to);

/* NULL when out of memory. */
void *pool_take(struct pool *pool, size_t size);
void pool_give_back(struct pool *pool, void *item, size_t size, pool_moved_fn *moved, void *user);

/* The bytes that an item takes up. Each size in use also has one page that is partly empty. */
size_t pool_cost(size_t size);

#endif
