/* The process's counters. To count something new, add a row to counter_table.h and a call. */
#ifndef DOCD_BASE_COUNTERS_H
#define DOCD_BASE_COUNTERS_H

#include "daemon/base/base.h"

enum counter_id {
#define COUNTER(name, group, key, label) COUNT_##name,
#define GAUGE COUNTER
#include "daemon/base/counter_table.h"
#undef COUNTER
#undef GAUGE
    COUNTER_ROWS
};

enum counter_group {
    COUNTERS_QUERIES,
    COUNTERS_CACHE,
    COUNTERS_FAILURES,
    COUNTERS_REFUSED,
    COUNTERS_DROPPED,
    COUNTERS_EVENTS,
    COUNTERS_DAEMON_END, /* the groups below exist once for each upstream or listener */
    COUNTERS_UPSTREAM = COUNTERS_DAEMON_END,
    COUNTERS_LISTENER,
    COUNTERS_TRAFFIC,
};

struct counter_group_info {
    const char *key, *title, *metric;
    /* If set, the group is a map in varlink, and one metric whose rows differ in this label. */
    const char *metric_label;
};

struct counter_row {
    const char *key, *label;
    enum counter_group group;
    bool is_gauge;
};

struct counts {
    uint64_t of[COUNTER_ROWS];
};

enum { DURATION_BOUNDS = 13 };

/* How long lookups took. Each counts in one bucket, and the last is for those past every bound. */
struct durations {
    uint64_t buckets[DURATION_BOUNDS + 1];
    uint64_t sum_us;
};

extern const struct counter_group_info counter_groups[];
extern const struct counter_row counter_rows[COUNTER_ROWS];
extern const uint32_t duration_bounds_ms[DURATION_BOUNDS];

/* From the loop's thread only. */
void counter_add(enum counter_id id, uint64_t amount);
void durations_add(uint64_t us);
const struct counts *counters_get(void);
const struct durations *durations_get(void);

#endif
