/* docctl: looks names up, makes keys, and inspects and controls docd. */
#include <stdio.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/base/spelling.h"
#include "docctl/instance.h"
#include "docctl/verbs.h"

static const struct verb *const verbs[] = {
    &verb_query,      &verb_status,       &verb_health,  &verb_statistics,  &verb_devices,
    &verb_show_cache, &verb_flush_caches, &verb_monitor, &verb_log_level,   &verb_reload,
    &verb_doctor,     &verb_keygen,       &verb_device,  &verb_gateway_key, &verb_discover,
    &verb_link,       &verb_resolvconf,
};

static void print_flags(const char *title, unsigned groups)
{
    if (!groups)
        return;
    printf("\n%s%s%s\n", style(STYLE_BOLD), title, style(STYLE_PLAIN));
    flags_print(groups);
}

static void print_help(void)
{
    printf("Usage: docctl [OPTION...] VERB [ARGUMENT...]\n\n"
           "Looks names up, makes keys, and inspects and controls docd, the resolver that\n"
           "speaks DNS over CoAP.\n\n%sVerbs:%s\n",
           style(STYLE_BOLD), style(STYLE_PLAIN));
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        printf("  %-14s %s\n", verbs[i]->name, verbs[i]->summary);
    print_flags("Options:", FLAGS_GENERAL);
    printf("\n%sFirst steps:%s\n", style(STYLE_BOLD), style(STYLE_PLAIN));
    puts("  docctl keygen oscore sensor    Make a key for a device and its gateway\n"
         "  docctl discover 2001:db8::1    Get the [Upstream] section for that gateway\n"
         "  docctl query example.org       Look a name up through docd\n"
         "  docctl doctor                  Find out why lookups fail or leak\n\n"
         "Exit status: 0 done, 1 no such name or type, 2 usage or configuration error,\n"
         "3 no answer could be had. See also docctl VERB --help, and docctl(1).");
}

static void print_verb_help(const struct verb *verb)
{
    unsigned server_groups = FLAGS_CONNECTION | FLAGS_EXCHANGE;

    printf("Usage: docctl %s [OPTION...]%s\n\n%s", verb->name, verb->arguments, verb->help);
    print_flags("Options:", (verb->flag_groups & ~server_groups) | FLAGS_GENERAL);
    print_flags("For the server, as in docd.conf(5):", verb->flag_groups & server_groups);
}

static const struct verb *find_verb(const char *name)
{
    struct spelling spelling = { .typed = name };

    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (strcmp(verbs[i]->name, name) == 0)
            return verbs[i];
        spelling_offer(&spelling, verbs[i]->name);
    }
    if (spelling.best)
        complain(EXIT_USAGE, "unknown verb \"%s\"; did you mean %s?", name, spelling.best);
    else
        complain(EXIT_USAGE, "unknown verb \"%s\"; see docctl --help", name);
    return NULL;
}

static enum exit_code run_verb(const struct verb *verb, const struct command *command)
{
    const char *foreign = command_flag_in(command, ~(verb->flag_groups | FLAGS_GENERAL));
    struct error error;

    if (foreign)
        return complain(EXIT_USAGE, "%s does not take %s; see docctl %s --help", verb->name,
                        foreign, verb->name);
    if (command->word_count < verb->words_min || command->word_count > verb->words_max)
        return complain(EXIT_USAGE, "usage: docctl %s [OPTION...]%s", verb->name, verb->arguments);
    if (!instance_select(command_flag(command, "--instance"), &error))
        return complain(EXIT_USAGE, "%s", error.text);
    return verb->run(command);
}

static char *take_word(struct command *command)
{
    if (command->word_count == 0)
        return NULL;
    command->word_count--;
    return *command->words++;
}

static enum exit_code run(struct command *command)
{
    const char *name = take_word(command);
    bool asked_in_words = name && strcmp(name, "help") == 0;
    bool help = asked_in_words || command_flag(command, "--help");

    if (command_flag(command, "--version")) {
        puts("docctl " DOCD_VERSION);
        return EXIT_OK;
    }
    if (asked_in_words)
        name = take_word(command);
    if (!name && !help)
        return complain(EXIT_USAGE, "give a verb, such as query or status; see docctl --help");
    if (!name) {
        print_help();
        return EXIT_OK;
    }
    const struct verb *verb = find_verb(name);
    if (!verb)
        return EXIT_USAGE;
    if (!help)
        return run_verb(verb, command);
    print_verb_help(verb);
    return EXIT_OK;
}

int main(int argc, char **argv)
{
    struct command command;
    struct error error;

    log_set_level(LOG_NOTICE);
    if (!command_parse(&command, argc, argv, &error))
        return (int)complain(EXIT_USAGE, "%s", error.text);
    enum exit_code code = run(&command);
    if (fflush(stdout) != 0 || ferror(stdout))
        code = complain(EXIT_NO_ANSWER, "cannot write the output");
    return (int)code;
}
