#include "docctl/client.h"
#include "docctl/print.h"
#include "docctl/verbs.h"

static void print_state(json_object *upstream)
{
    if (json_text_is(upstream, "state", "up"))
        printf("  State:       %sup%s\n", style(STYLE_GOOD), style(STYLE_PLAIN));
    else if (json_text_is(upstream, "state", "down"))
        printf("  State:       %sdown%s\n", style(STYLE_BAD), style(STYLE_PLAIN));
    else
        printf("  State:       not used yet\n");
}

static void print_last_error(json_object *owner)
{
    char age[DURATION_TEXT_MAX];

    if (json_get(owner, "lastError"))
        printf("  Last error:  %s (%s ago)\n", field(owner, "lastError"),
               duration_text(json_get_int(owner, "lastErrorAgeSeconds"), age));
}

static void print_upstream(json_object *upstream)
{
    printf("\n%sUpstream %s%s\n", style(STYLE_BOLD), field(upstream, "uri"), style(STYLE_PLAIN));
    print_state(upstream);
    printf("  Protection:  %s\n", field(upstream, "protection"));
    if (json_get(upstream, "proxy"))
        printf("  Proxy:       %s\n", field(upstream, "proxy"));
    if (json_get(upstream, "link"))
        printf("  Link:        %s\n", field(upstream, "link"));
    print_words("Domains:", json_get(upstream, "domains"));
    if (json_get(upstream, "rttMs"))
        printf("  Round trip:  %" PRId64 " ms\n", json_get_int(upstream, "rttMs"));
    print_last_error(upstream);
}

static void print_listener(json_object *listener)
{
    printf("  Listener:    %s", field(listener, "uri"));
    if (!json_get_bool(listener, "listening"))
        printf(" %s(not open; see docctl doctor)%s", style(STYLE_BAD), style(STYLE_PLAIN));
    putchar('\n');
    print_last_error(listener);
}

static void print_skipped(json_object *keys)
{
    json_object *first = json_at(json_get(keys, "skipped"), 0);

    if (first)
        printf("  Bad keys:    %s%" PRId64 " skipped%s, the first: %s\n", style(STYLE_BAD),
               json_get_int(keys, "skippedCount"), style(STYLE_PLAIN),
               json_object_get_string(first));
}

static enum exit_code print_status(json_object *status)
{
    json_object *listeners = json_get(status, "listeners");
    json_object *upstreams = json_get(status, "upstreams");
    char uptime[DURATION_TEXT_MAX];

    printf("%sdocd %s%s, process %" PRId64 ", running for %s\n", style(STYLE_BOLD),
           field(status, "version"), style(STYLE_PLAIN), json_get_int(status, "pid"),
           duration_text(json_get_int(status, "uptimeSeconds"), uptime));
    printf("  Config:      %s\n", field(status, "configFile"));
    if (json_get(status, "nat64Prefix"))
        printf("  NAT64:       %s\n", field(status, "nat64Prefix"));
    print_skipped(json_get(status, "keys"));
    for (size_t i = 0; i < json_count(listeners); i++)
        print_listener(json_at(listeners, i));
    for (size_t i = 0; i < json_count(upstreams); i++)
        print_upstream(json_at(upstreams, i));
    print_unprotected(status);
    if (json_count(upstreams) == 0) {
        printf("\n%sNo upstream is configured.%s\n", style(STYLE_WARNING), style(STYLE_PLAIN));
        print_no_upstream_advice(stdout, field(status, "configFile"));
    }
    return EXIT_OK;
}

static enum exit_code run(const struct command *command)
{
    return client_show("GetStatus", command_flag(command, "--json") ? print_json : print_status);
}

const struct verb verb_status = {
    .name = "status",
    .arguments = "",
    .summary = "Show the listeners, and how each upstream is doing",
    .help = "Shows where docd listens, and each upstream's state, protection, round-trip time\n"
            "and last error. It sends nothing upstream; \"docctl doctor\" does.\n",
    .flag_groups = FLAGS_JSON,
    .run = run,
};
