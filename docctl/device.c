#include "docctl/device.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/keys/key_file.h"
#include "docctl/verbs.h"

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char *const *device_names_find(const struct device_names *names, const char *name)
{
    return bsearch(&name, names->items, names->count, sizeof name, by_text);
}

static void sort_names(struct device_names *names)
{
    size_t kept = 0;

    qsort(names->items, names->count, sizeof *names->items, by_text);
    for (size_t i = 0; i < names->count; i++)
        if (kept == 0 || strcmp(names->items[i], names->items[kept - 1]) != 0)
            names->items[kept++] = names->items[i];
    names->count = kept;
}

/* The names point into the command line, or into the input. */
static bool collect_names(struct device_names *names, const struct command *command,
                          struct text_file *input, struct error *error)
{
    bool is_piped = command->word_count == 2 && strcmp(command->words[1], "-") == 0;

    if (is_piped && !text_file_open(input, "/dev/stdin", error))
        return false;
    names->items = calloc(command->word_count + input->len / 2 + 1, sizeof *names->items);
    if (!names->items)
        return fail(error, "out of memory");
    for (size_t i = 1; !is_piped && i < command->word_count; i++)
        names->items[names->count++] = command->words[i];
    for (char *line; is_piped && (line = key_file_next(input));)
        names->items[names->count++] = text_bare_value(line);
    sort_names(names);
    return names->count > 0 || fail(error, "the input has no names");
}

static enum exit_code run_on_names(const struct command *command,
                                   enum exit_code (*action)(const struct command *command,
                                                            const struct device_names *names))
{
    struct device_names names = { 0 };
    struct text_file input = { 0 };
    struct error error;
    enum exit_code code = collect_names(&names, command, &input, &error)
                              ? action(command, &names)
                              : complain(EXIT_USAGE, "%s", error.text);

    free(names.items);
    text_file_close(&input);
    return code;
}

static bool check_flags(const struct command *command, const char *allowed)
{
    for (size_t i = 0; i < command->given_count; i++) {
        const struct flag *flag = command->given[i].flag;

        if (flag->group != FLAGS_GENERAL && !strstr(allowed, flag->name)) {
            complain(EXIT_USAGE, "device %s does not take %s", command->words[0], flag->name);
            return false;
        }
    }
    return true;
}

static enum exit_code run(const struct command *command)
{
    const char *action = command->words[0];

    if (strcmp(action, "add") == 0)
        return check_flags(command, "--kind --public --c-header --folder")
                   ? run_on_names(command, device_add)
                   : EXIT_USAGE;
    if (strcmp(action, "revoke") == 0)
        return check_flags(command, "--folder") ? run_on_names(command, device_revoke) : EXIT_USAGE;
    if (strcmp(action, "init") != 0)
        return complain(EXIT_USAGE, "unknown action \"%s\"; give add, revoke or init", action);
    if (command->word_count != 2 || !command_flag(command, "--gateway"))
        return complain(EXIT_USAGE, "usage: docctl device init NAME --gateway FILE");
    return check_flags(command, "--gateway") ? device_init(command, command->words[1]) : EXIT_USAGE;
}

const struct verb verb_device = {
    .name = "device",
    .arguments = " add|revoke|init NAME...",
    .summary = "Add devices to this gateway, or revoke them (root)",
    .help = "  add      Puts each device's key into the gateway's folder, and reloads docd. It\n"
            "           writes NAME.device.KIND here, for you to move to the device; with\n"
            "           --public it takes the public half of a key that the device made.\n"
            "  revoke   Deletes each device's keys, which ends its sessions at once.\n"
            "  init     On a device: makes its EDHOC key, unless it has one, for the gateway\n"
            "           whose public half --gateway names. NAME may start with a folder.\n\n"
            "With - as the only name, add and revoke read names from standard input.\n\n"
            "  docctl device add lamp\n"
            "  docctl device add --kind oscore - < names.txt\n"
            "  docctl device add lamp --public self.gateway.edhoc\n",
    .words_min = 2,
    .words_max = SIZE_MAX,
    .flag_groups = FLAGS_KEYGEN | FLAGS_DEVICE | FLAGS_FOLDER,
    .run = run,
};
