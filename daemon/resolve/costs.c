/* The Space-Saving algorithm: a newcomer takes the lightest name's place, and its weight. */
#include "daemon/resolve/costs.h"

#include <stdlib.h>
#include <string.h>

static size_t find_place(struct costs *costs, uint64_t hash)
{
    size_t lightest = 0;

    for (size_t i = 0; i < costs->count; i++) {
        if (costs->hashes[i] == hash)
            return i;
        if (costs->weights[i] < costs->weights[lightest])
            lightest = i;
    }
    return costs->count < COSTS_MAX ? costs->count++ : lightest;
}

void costs_add(struct costs *costs, const uint8_t *name, size_t bytes)
{
    uint64_t hash = hash_bytes(name, doc_dns_name_len(name));
    size_t place = find_place(costs, hash);
    struct name_cost *cost = &costs->names[place];

    if (costs->hashes[place] != hash) {
        costs->hashes[place] = hash;
        cost->bytes = cost->lookups = 0;
        memcpy(cost->name, name, doc_dns_name_len(name));
    }
    costs->weights[place] += bytes;
    cost->bytes += bytes;
    cost->lookups++;
}

static int costliest_first(const void *left, const void *right)
{
    const struct name_cost *a = left, *b = right;

    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

size_t costs_rank(const struct costs *costs, struct name_cost out[COSTS_MAX])
{
    memcpy(out, costs->names, costs->count * sizeof *out);
    qsort(out, costs->count, sizeof *out, costliest_first);
    return costs->count;
}
