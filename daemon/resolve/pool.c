#include "daemon/resolve/pool.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_ROOM = 4096, POOLED_MAX = POOL_STEP * POOL_SIZE_COUNT };

struct pool_page {
    struct pool_page *previous; /* which is full */
    size_t used;
    alignas(max_align_t) uint8_t items[];
};

static size_t rounded(size_t size)
{
    return (size + POOL_STEP - 1) / POOL_STEP * POOL_STEP;
}

static size_t room_for(size_t stride)
{
    return PAGE_ROOM - PAGE_ROOM % stride;
}

void *pool_take(struct pool *pool, size_t size)
{
    size_t stride = rounded(size);

    if (stride > POOLED_MAX)
        return malloc(size);

    struct pool_page **last = &pool->last_pages[stride / POOL_STEP - 1];
    struct pool_page *page = *last;

    if (!page || page->used == room_for(stride)) {
        page = malloc(sizeof *page + room_for(stride));
        if (!page)
            return NULL;
        *page = (struct pool_page){ .previous = *last };
        *last = page;
    }
    page->used += stride;
    return page->items + page->used - stride;
}

void pool_give_back(struct pool *pool, void *item, size_t size, pool_moved_fn *moved, void *user)
{
    size_t stride = rounded(size);

    if (stride > POOLED_MAX) {
        free(item);
        return;
    }
    struct pool_page **last = &pool->last_pages[stride / POOL_STEP - 1];
    struct pool_page *page = *last;

    page->used -= stride;
    if (item != page->items + page->used) {
        memcpy(item, page->items + page->used, stride);
        moved(user, page->items + page->used, item);
    }
    if (page->used == 0) {
        *last = page->previous;
        free(page);
    }
}

size_t pool_cost(size_t size)
{
    return rounded(size) + (size > POOLED_MAX ? 2 * sizeof(void *) : 0);
}
