#include "docctl/client.h"
#include "docctl/print.h"
#include "docctl/sorter.h"
#include "docctl/verbs.h"

/* Enough for a cache of the default size. A larger one is sorted a part at a time. */
enum { SORTED_BYTES_MAX = 6 * 1024 * 1024 };

struct listing {
    struct sorter sorter;
    bool as_json, is_empty;
};

static enum exit_code print_entry(void *user, json_object *entry)
{
    const struct listing *listing = user;
    char time[DURATION_TEXT_MAX];

    if (listing->as_json)
        return print_json(entry);
    printf("%s; %s %s%s%s: ", style(STYLE_DIM), field(entry, "name"), field(entry, "type"),
           json_get_bool(entry, "dnssec") ? " +dnssec" : "",
           json_get_bool(entry, "checkingDisabled") ? " +cd" : "");
    if (outcome_text(entry))
        printf("%s, ", outcome_text(entry));
    if (json_get_bool(entry, "stale"))
        printf("stale, %s old", duration_text(json_get_int(entry, "ageSeconds"), time));
    else
        printf("fresh for %s", duration_text(json_get_int(entry, "ttl"), time));
    printf("%s%s\n", json_get_bool(entry, "truncated") ? ", shown in part" : "",
           style(STYLE_PLAIN));
    print_records(entry);
    return EXIT_OK;
}

static enum exit_code add_entry(void *user, json_object *entry)
{
    struct listing *listing = user;
    enum exit_code code = sorter_add(&listing->sorter, entry, 0);

    listing->is_empty = false;
    if (code == EXIT_OK && listing->sorter.bytes > SORTED_BYTES_MAX)
        code = sorter_drain(&listing->sorter, print_entry, listing);
    return code;
}

static enum exit_code run(const struct command *command)
{
    struct listing listing = { .as_json = command_flag(command, "--json"), .is_empty = true };
    enum exit_code code = client_each("DumpCache", "entries", add_entry, &listing);

    if (code == EXIT_OK && listing.is_empty && !listing.as_json)
        puts("; the cache is empty");
    return worse(code, sorter_drain(&listing.sorter, print_entry, &listing));
}

const struct verb verb_show_cache = {
    .name = "show-cache",
    .arguments = "",
    .summary = "List the cached answers (root)",
    .help = "Lists every cached answer by name, with the time that it has left. Since that\n"
            "shows what others looked up, only root and docd's own user may do it.\n",
    .flag_groups = FLAGS_JSON,
    .run = run,
};
