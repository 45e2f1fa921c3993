/* The names that have cost the most bytes upstream, in fixed memory. */
#ifndef DOCD_RESOLVE_COSTS_H
#define DOCD_RESOLVE_COSTS_H

#include "daemon/base/base.h"
#include "src/dns/name.h"

/* A name with more than this share of all bytes is sure to be there. */
enum { COSTS_MAX = 64 };

struct name_cost {
    uint64_t bytes, lookups; /* since it last entered the table, so never too many */
    uint8_t name[DOC_DNS_NAME_MAX];
};

/* A zeroed table is empty. */
struct costs {
    size_t count;
    uint64_t hashes[COSTS_MAX];
    uint64_t weights[COSTS_MAX]; /* the bytes, and those of the names that it displaced */
    struct name_cost names[COSTS_MAX];
};

/* The name is in lower case. */
void costs_add(struct costs *costs, const uint8_t *name, size_t bytes);
/* Copies them, the costliest first, and returns their number. */
size_t costs_rank(const struct costs *costs, struct name_cost out[COSTS_MAX]);

#endif
