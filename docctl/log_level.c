#include "daemon/text/types.h"
#include "docctl/client.h"
#include "docctl/verbs.h"

static enum exit_code print_level(json_object *status)
{
    puts(field(status, "logLevel"));
    return EXIT_OK;
}

static enum exit_code print_level_as_json(json_object *status)
{
    json_object *out = json_wrap("logLevel", json_object_get(json_get(status, "logLevel")));
    enum exit_code code = print_json(out);

    json_object_put(out);
    return code;
}

static enum exit_code run(const struct command *command)
{
    if (command->word_count == 0)
        return client_show("GetStatus",
                           command_flag(command, "--json") ? print_level_as_json : print_level);

    int level = log_level_from_text(command->words[0]);
    if (level < 0)
        return complain(EXIT_USAGE,
                        "unknown level \"%s\"; give err, warning, notice, info or debug",
                        command->words[0]);
    return client_order("SetLogLevel",
                        json_wrap("level", json_object_new_string(log_level_to_text(level))));
}

const struct verb verb_log_level = {
    .name = "log-level",
    .arguments = " [LEVEL]",
    .summary = "Show how much docd logs, or change it (root)",
    .help = "Shows the log level, or sets it until docd stops: err, warning, notice, info or\n"
            "debug. At debug, names that are looked up may appear in the log. Only root and\n"
            "docd's own user may set it.\n",
    .words_max = 1,
    .flag_groups = FLAGS_JSON,
    .run = run,
};
