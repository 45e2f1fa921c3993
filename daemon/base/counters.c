#include "daemon/base/counters.h"

const struct counter_group_info counter_groups[] = {
    [COUNTERS_QUERIES] = { "queries", "Queries", NULL },
    [COUNTERS_CACHE] = { "cache", "Cache", NULL },
    [COUNTERS_FAILURES] = { "failures", "Failures", "code" },
    [COUNTERS_REFUSED] = { "refused", "Refused", "reason" },
    [COUNTERS_DROPPED] = { "dropped", "Dropped", "what" },
    [COUNTERS_EVENTS] = { "events", "Events", "event" },
    [COUNTERS_UPSTREAM] = { "upstreams", "Upstream", NULL },
    [COUNTERS_LISTENER] = { "listeners", "Listener", NULL },
    [COUNTERS_TRAFFIC] = { "traffic", "Traffic", NULL },
};

const struct counter_row counter_rows[COUNTER_ROWS] = {
#define COUNTER(name, group, key, label) { key, label, COUNTERS_##group, false },
#define GAUGE(name, group, key, label) { key, label, COUNTERS_##group, true },
#include "daemon/base/counter_table.h"
};

static struct counts counts;

void counter_add(enum counter_id id, uint64_t amount)
{
    counts.of[id] += amount;
}

const struct counts *counters_get(void)
{
    return &counts;
}
