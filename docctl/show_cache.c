#include <string.h>

#include "docctl/client.h"
#include "docctl/print.h"
#include "docctl/verbs.h"

static enum exit_code fetch_entries(json_object *all)
{
    enum exit_code code;
    int64_t cursor = 0;

    do {
        json_object *page =
            client_ask("DumpCache", json_wrap("cursor", json_object_new_int64(cursor)), &code);
        json_object *entries = json_get(page, "entries");
        for (size_t i = 0; i < json_count(entries); i++)
            json_add(all, NULL, json_object_get(json_at(entries, i)));
        cursor = json_get_int(page, "nextCursor");
        json_object_put(page);
    } while (cursor != 0);
    return json_is_whole(all) ? code : complain(EXIT_NO_ANSWER, "out of memory");
}

static int by_question(const void *left, const void *right)
{
    json_object *a = *(json_object *const *)left;
    json_object *b = *(json_object *const *)right;
    int order = strcmp(field(a, "name"), field(b, "name"));

    return order ? order : strcmp(field(a, "type"), field(b, "type"));
}

static enum exit_code print_entry(json_object *entry)
{
    char time[DURATION_TEXT_MAX];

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

static enum exit_code run(const struct command *command)
{
    bool as_json = command_flag(command, "--json");
    json_object *all = json_object_new_array();
    enum exit_code code = fetch_entries(all);

    if (code == EXIT_OK && json_count(all) > 0)
        json_object_array_sort(all, by_question);
    else if (code == EXIT_OK && !as_json)
        puts("; the cache is empty");
    for (size_t i = 0; code == EXIT_OK && i < json_count(all); i++)
        code = as_json ? print_json(json_at(all, i)) : print_entry(json_at(all, i));
    json_object_put(all);
    return code;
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
