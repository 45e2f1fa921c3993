#include "daemon/base/counters.h"
#include "docctl/client.h"
#include "docctl/verbs.h"

/* In a group that lists reasons, only those that have occurred are worth a line. */
static bool is_shown(json_object *counts, enum counter_group group, const struct counter_row *row)
{
    return row->group == group && json_get(counts, row->key) &&
           (!counter_groups[group].metric_label || json_get_int(counts, row->key) > 0);
}

static void print_rows(json_object *counts, enum counter_group group)
{
    for (const struct counter_row *row = counter_rows; row < counter_rows + COUNTER_ROWS; row++)
        if (is_shown(counts, group, row))
            printf("  %-32s %12" PRId64 "\n", row->label, json_get_int(counts, row->key));
}

static void print_bytes_per_lookup(json_object *upstream)
{
    json_object *traffic = json_get(upstream, "traffic");
    int64_t bytes = json_get_int(traffic, "bytesSent") + json_get_int(traffic, "bytesReceived");
    int64_t queries = json_get_int(upstream, "queries");

    if (queries > 0)
        printf("  %-32s %12" PRId64 "\n", "Bytes for each query", (bytes + queries / 2) / queries);
}

static void print_costs(json_object *names)
{
    if (json_count(names) > 0)
        printf("\n%s%-34s %12s %8s %8s%s\n", style(STYLE_BOLD), "Costliest names", "Bytes",
               "Lookups", "Each", style(STYLE_PLAIN));
    for (size_t i = 0; i < json_count(names); i++) {
        json_object *name = json_at(names, i);
        int64_t bytes = json_get_int(name, "bytes"), lookups = json_get_int(name, "lookups");

        printf("  %-32s %12" PRId64 " %8" PRId64 " %8" PRId64 "\n", field(name, "name"), bytes,
               lookups, lookups > 0 ? bytes / lookups : 0);
    }
}

static void print_group(json_object *counts, enum counter_group group)
{
    const char *uri = field(counts, "uri");
    bool any = false;

    for (size_t i = 0; i < COUNTER_ROWS; i++)
        any |= is_shown(counts, group, &counter_rows[i]);
    if (!any)
        return;
    printf("%s%s%s%s%s%s\n", group == COUNTERS_QUERIES ? "" : "\n", style(STYLE_BOLD),
           counter_groups[group].title, uri[0] ? " " : "", uri, style(STYLE_PLAIN));
    print_rows(counts, group);
    print_rows(json_get(counts, "traffic"), COUNTERS_TRAFFIC);
    if (group == COUNTERS_UPSTREAM)
        print_bytes_per_lookup(counts);
}

static enum exit_code print_statistics(json_object *all)
{
    for (enum counter_group group = 0; group < COUNTERS_DAEMON_END; group++)
        print_group(json_get(all, counter_groups[group].key), group);
    for (enum counter_group group = COUNTERS_UPSTREAM; group <= COUNTERS_LISTENER; group++) {
        json_object *endpoints = json_get(all, counter_groups[group].key);

        for (size_t i = 0; i < json_count(endpoints); i++)
            print_group(json_at(endpoints, i), group);
    }
    print_costs(json_get(all, "costliestNames"));
    return EXIT_OK;
}

static enum exit_code run(const struct command *command)
{
    return client_show("GetStatistics",
                       command_flag(command, "--json") ? print_json : print_statistics);
}

const struct verb verb_statistics = {
    .name = "statistics",
    .arguments = "",
    .summary = "Count queries, cache hits and bytes on the link",
    .help = "Counts queries and cache hits, and for each upstream and listener its datagrams,\n"
            "bytes of UDP or TCP payload, handshakes and retransmissions. Root also sees the\n"
            "names that have cost the most bytes upstream.\n",
    .flag_groups = FLAGS_JSON,
    .run = run,
};
