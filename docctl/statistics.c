#include "docctl/client.h"
#include "docctl/verbs.h"

struct row {
    const char *key, *label;
};

/* Each list ends with an empty row. */
static const struct row query_rows[] = {
    { "total", "Total" },   { "local", "Answered locally" }, { "merged", "Merged with another" },
    { "failed", "Failed" }, { "inFlight", "In flight" },     { 0 },
};
static const struct row cache_rows[] = {
    { "hits", "Hits" },
    { "misses", "Misses" },
    { "staleAnswers", "Stale answers" },
    { "revalidations", "Revalidations" },
    { "entries", "Entries" },
    { "bytes", "Bytes used" },
    { "maxBytes", "Bytes allowed" },
    { 0 },
};
static const struct row upstream_rows[] = {
    { "queries", "Queries" }, { "answers", "Answers" }, { "failures", "Failures" }, { 0 }
};
static const struct row listener_rows[] = { { "requests", "Requests" },
                                            { "refused", "Refused" },
                                            { 0 } };
static const struct row traffic_rows[] = {
    { "datagramsSent", "Datagrams sent" },
    { "datagramsReceived", "Datagrams received" },
    { "bytesSent", "Bytes sent" },
    { "bytesReceived", "Bytes received" },
    { "handshakes", "Handshakes" },
    { "retransmissions", "Retransmissions" },
    { 0 },
};

static void print_rows(json_object *counts, const struct row *rows)
{
    for (; counts && rows->key; rows++)
        printf("  %-20s %12" PRId64 "\n", rows->label, json_get_int(counts, rows->key));
}

static void print_section(const char *title, json_object *counts, const struct row *rows)
{
    printf("%s%s%s%s\n", style(STYLE_BOLD), title, field(counts, "uri"), style(STYLE_PLAIN));
    print_rows(counts, rows);
    print_rows(json_get(counts, "traffic"), traffic_rows);
}

static enum exit_code print_statistics(json_object *all)
{
    json_object *upstreams = json_get(all, "upstreams");
    json_object *listeners = json_get(all, "listeners");

    print_section("Queries", json_get(all, "queries"), query_rows);
    print_section("\nCache", json_get(all, "cache"), cache_rows);
    for (size_t i = 0; i < json_count(upstreams); i++)
        print_section("\nUpstream ", json_at(upstreams, i), upstream_rows);
    for (size_t i = 0; i < json_count(listeners); i++)
        print_section("\nListener ", json_at(listeners, i), listener_rows);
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
            "bytes of UDP or TCP payload, handshakes and retransmissions.\n",
    .flag_groups = FLAGS_JSON,
    .run = run,
};
