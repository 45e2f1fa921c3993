#include "daemon/base/counters.h"

const struct counter_group_info counter_groups[] = {
    [COUNTERS_QUERIES] = { "queries", "Queries", "queries", NULL },
    [COUNTERS_CACHE] = { "cache", "Cache", "cache", NULL },
    [COUNTERS_FAILURES] = { "failures", "Failures", "failures", "code" },
    [COUNTERS_REFUSED] = { "refused", "Refused", "refused", "reason" },
    [COUNTERS_DROPPED] = { "dropped", "Dropped", "dropped", "what" },
    [COUNTERS_EVENTS] = { "events", "Events", "events", "event" },
    [COUNTERS_UPSTREAM] = { "upstreams", "Upstream", "upstream", NULL },
    [COUNTERS_LISTENER] = { "listeners", "Listener", "listener", NULL },
    [COUNTERS_TRAFFIC] = { "traffic", "Traffic", NULL, NULL },
};

const uint32_t duration_bounds_ms[DURATION_BOUNDS] = { 1,   5,    10,   25,   50,    100,  250,
                                                       500, 1000, 2500, 5000, 10000, 30000 };

const struct counter_row counter_rows[COUNTER_ROWS] = {
#define COUNTER(name, group, key, label) { key, label, COUNTERS_##group, false },
#define GAUGE(name, group, key, label) { key, label, COUNTERS_##group, true },
#include "daemon/base/counter_table.h"
};

static struct counts counts;
static struct durations durations;

void counter_add(enum counter_id id, uint64_t amount)
{
    counts.of[id] += amount;
}

void durations_add(uint64_t us)
{
    size_t bucket = 0;

    while (bucket < DURATION_BOUNDS && us > duration_bounds_ms[bucket] * UINT64_C(1000))
        bucket++;
    durations.buckets[bucket]++;
    durations.sum_us += us;
}

const struct durations *durations_get(void)
{
    return &durations;
}

const struct counts *counters_get(void)
{
    return &counts;
}
