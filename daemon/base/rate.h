/* Token buckets. Each is one number: the time at which it will be full again. 0 is a full one. */
#ifndef DOCD_BASE_RATE_H
#define DOCD_BASE_RATE_H

#include <sys/queue.h>

#include "daemon/base/table.h"

struct rate {
    uint32_t burst;       /* the tokens of a full bucket */
    uint64_t interval_us; /* the time in which one comes back */
};

/* How long it is until the bucket has a token; 0 if it has one now. */
uint64_t rate_wait_us(struct rate rate, uint64_t bucket, uint64_t now_us);
/* Takes a token, on credit if there is none: the next one then waits longer. */
void rate_charge(struct rate rate, uint64_t *bucket, uint64_t now_us);
void rate_refund(struct rate rate, uint64_t *bucket);
/* Takes a token if there is one. */
bool rate_take(struct rate rate, uint64_t *bucket, uint64_t now_us);

/* Past this the bucket that was used the longest ago is forgotten, which fills it. */
enum { RATE_TABLE_MAX = 65536 };

/* Buckets by key. Only those that are not full take memory. A zeroed table is empty. */
struct rate_table {
    struct table table;
    TAILQ_HEAD(, rate_entry) least_used_first;
    uint64_t spare; /* stands in for all that there is no memory for */
};

/* Take the key from hash_bytes. Never NULL; valid until the next call for this table. */
uint64_t *rate_table_bucket(struct rate_table *buckets, uint64_t key, uint64_t now_us);
void rate_table_fini(struct rate_table *buckets);

#endif
