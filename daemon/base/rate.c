#include "daemon/base/rate.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/counters.h"

struct rate_entry {
    struct table_node node;
    TAILQ_ENTRY(rate_entry) link;
    uint64_t key, bucket;
};

uint64_t rate_wait_us(struct rate rate, uint64_t bucket, uint64_t now_us)
{
    uint64_t has_token_until = now_us + (rate.burst - 1) * rate.interval_us;

    return bucket > has_token_until ? bucket - has_token_until : 0;
}

void rate_charge(struct rate rate, uint64_t *bucket, uint64_t now_us)
{
    *bucket = MAX(*bucket, now_us) + rate.interval_us;
}

void rate_refund(struct rate rate, uint64_t *bucket)
{
    *bucket -= MIN(*bucket, rate.interval_us);
}

bool rate_take(struct rate rate, uint64_t *bucket, uint64_t now_us)
{
    if (rate_wait_us(rate, *bucket, now_us) > 0)
        return false;
    rate_charge(rate, bucket, now_us);
    return true;
}

/* Forgets the full buckets at the front, and then more until `count_max` holds. */
static void trim(struct rate_table *buckets, size_t count_max, uint64_t now_us)
{
    struct rate_entry *next;

    for (struct rate_entry *entry = TAILQ_FIRST(&buckets->least_used_first);
         entry && (entry->bucket <= now_us || buckets->table.count > count_max); entry = next) {
        next = TAILQ_NEXT(entry, link);
        counter_add(COUNT_DROPPED_RATES, entry->bucket > now_us);
        table_remove(&buckets->table, &entry->node);
        TAILQ_REMOVE(&buckets->least_used_first, entry, link);
        free(entry);
    }
}

static struct rate_entry *find(const struct rate_table *buckets, uint64_t key)
{
    struct table_node *node = table_first(&buckets->table, key);

    while (node && CONTAINER_OF(node, struct rate_entry, node)->key != key)
        node = table_next(node);
    return node ? CONTAINER_OF(node, struct rate_entry, node) : NULL;
}

uint64_t *rate_table_bucket(struct rate_table *buckets, uint64_t key, uint64_t now_us)
{
    struct rate_entry *entry = find(buckets, key);

    if (entry) {
        TAILQ_REMOVE(&buckets->least_used_first, entry, link);
    } else {
        trim(buckets, RATE_TABLE_MAX - 1, now_us);
        if (buckets->table.count == 0)
            TAILQ_INIT(&buckets->least_used_first);
        entry = calloc(1, sizeof *entry);
        if (!entry || !table_insert(&buckets->table, &entry->node, key)) {
            free(entry);
            return &buckets->spare;
        }
        entry->key = key;
    }
    TAILQ_INSERT_TAIL(&buckets->least_used_first, entry, link);
    return &entry->bucket;
}

void rate_table_fini(struct rate_table *buckets)
{
    trim(buckets, 0, UINT64_MAX);
    table_fini(&buckets->table);
}
