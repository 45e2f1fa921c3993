#include "daemon/control/metrics.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/base/loop.h"
#include "daemon/control/statistics.h"
#include "daemon/resolve/inspect.h"

enum { METRIC_NAME_MAX = 96 };

static void describe(FILE *out, const char *name, const char *type, const char *help)
{
    (void)fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* The key "staleAnswers" of the group "cache" gives docd_cache_stale_answers_total. */
static void describe_row(FILE *out, enum counter_group group, const struct counter_row *row,
                         char name[METRIC_NAME_MAX])
{
    const struct counter_group_info *info = &counter_groups[group];
    struct doc_writer words = { .buf = (uint8_t[METRIC_NAME_MAX]){ 0 },
                                .cap = METRIC_NAME_MAX - 1 };
    char help[128];

    for (const char *p = row->key; *p && strcmp(row->key, "total") != 0; p++) {
        if (p == row->key || isupper((uint8_t)*p))
            doc_writer_u8(&words, '_');
        doc_writer_u8(&words, (uint8_t)tolower((uint8_t)*p));
    }
    text_format(name, METRIC_NAME_MAX, "docd_%s%s%s", info->metric, (const char *)words.buf,
                row->is_gauge ? "" : "_total");
    text_format(help, sizeof help, "%s: %s", info->title, row->label);
    describe(out, name, row->is_gauge ? "gauge" : "counter", help);
}

static void write_group(FILE *out, enum counter_group group, const struct counts *counts)
{
    const struct counter_group_info *info = &counter_groups[group];
    char name[METRIC_NAME_MAX];

    if (info->metric_label)
        describe_row(out, group, &(struct counter_row){ .key = "", .label = "Total" }, name);
    for (size_t i = 0; i < COUNTER_ROWS; i++) {
        struct counter_row row = counter_rows[i];

        if (row.group != group)
            continue;
        if (info->metric_label) {
            (void)fprintf(out, "%s{%s=\"%s\"}", name, info->metric_label, row.key);
        } else {
            describe_row(out, group, &row, name);
            (void)fputs(name, out);
        }
        (void)fprintf(out, " %" PRIu64 "\n", counts->of[i]);
    }
}

/* One URI may stand in several [Upstream] sections, and no two series may have the same labels. */
static void write_series(FILE *out, const char *name, const struct service *service,
                         enum counter_group group, size_t index)
{
    const char *uri = statistics_uri(service, group, index);
    char printable[4 * URI_MAX];
    unsigned section = 1;

    for (size_t i = 0; i < index; i++)
        section += strcmp(statistics_uri(service, group, i), uri) == 0;
    text_escape(printable, sizeof printable, uri, strlen(uri));
    (void)fprintf(out, "%s{uri=\"", name);
    for (const char *p = printable; *p; p++)
        (void)fprintf(out, *p == '"' || *p == '\\' ? "\\%c" : "%c", *p);
    if (section > 1)
        (void)fprintf(out, "\",section=\"%u", section);
    (void)fputs("\"} ", out);
}

static void write_endpoints(FILE *out, const struct service *service, enum counter_group group)
{
    char name[METRIC_NAME_MAX];

    for (size_t i = 0; i < COUNTER_ROWS; i++) {
        struct counter_row row = counter_rows[i];

        if (row.group != group && row.group != COUNTERS_TRAFFIC)
            continue;
        describe_row(out, group, &row, name);
        for (size_t index = 0; statistics_uri(service, group, index); index++) {
            write_series(out, name, service, group, index);
            (void)fprintf(out, "%" PRIu64 "\n",
                          statistics_of_endpoint(service, group, index).of[i]);
        }
    }
}

static void write_upstream_states(FILE *out, const struct service *service)
{
    static const char down[] = "docd_upstream_down", rtt[] = "docd_upstream_round_trip_seconds";
    struct upstream_status status;

    describe(out, down, "gauge", "1 while the upstream counts as down");
    for (size_t i = 0; resolver_get_upstream(service->resolver, i, &status); i++) {
        write_series(out, down, service, COUNTERS_UPSTREAM, i);
        (void)fprintf(out, "%d\n", status.state == UPSTREAM_DOWN);
    }
    describe(out, rtt, "gauge", "The smoothed round trip, once it has been measured");
    for (size_t i = 0; resolver_get_upstream(service->resolver, i, &status); i++) {
        if (status.upstream->rtt_ms == 0)
            continue;
        write_series(out, rtt, service, COUNTERS_UPSTREAM, i);
        (void)fprintf(out, "%.3f\n", status.upstream->rtt_ms / 1e3);
    }
}

static void write_durations(FILE *out, const struct durations *durations)
{
    static const char name[] = "docd_query_duration_seconds";
    uint64_t count = 0;

    describe(out, name, "histogram", "Time from a question to its answer or failure");
    for (size_t i = 0; i < DURATION_BOUNDS; i++) {
        count += durations->buckets[i];
        (void)fprintf(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, duration_bounds_ms[i] / 1e3,
                      count);
    }
    count += durations->buckets[DURATION_BOUNDS];
    (void)fprintf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    (void)fprintf(out, "%s_sum %.6f\n", name, (double)durations->sum_us / 1e6);
    (void)fprintf(out, "%s_count %" PRIu64 "\n", name, count);
}

void metrics_write(FILE *out, const struct service *service)
{
    struct counts counts = statistics_of_daemon(service);

    describe(out, "docd_build_info", "gauge", "Always 1, with the version as a label");
    (void)fputs("docd_build_info{version=\"" DOCD_VERSION "\"} 1\n", out);
    describe(out, "docd_uptime_seconds", "gauge", "Time since docd started");
    (void)fprintf(out, "docd_uptime_seconds %" PRIu64 "\n",
                  (now_ms() - service->started_ms) / 1000);
    for (enum counter_group group = 0; group < COUNTERS_DAEMON_END; group++)
        write_group(out, group, &counts);
    write_durations(out, durations_get());
    write_endpoints(out, service, COUNTERS_UPSTREAM);
    write_upstream_states(out, service);
    write_endpoints(out, service, COUNTERS_LISTENER);
}
