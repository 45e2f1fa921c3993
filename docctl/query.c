#include "daemon/text/types.h"
#include "docctl/asker.h"
#include "docctl/print.h"
#include "docctl/verbs.h"

static bool check_type(const struct command *command, struct error *error)
{
    const char *text = command_flag(command, "--type");
    uint16_t type;

    if (!text)
        return !command_flag(command, "--dnssec") || fail(error, "--dnssec needs --type");
    if (!type_from_text(&type, text))
        return fail(error, "unknown record type \"%s\"; give a name such as MX, or a number", text);
    return type_can_be_asked(type) || fail(error, "records of type %s cannot be looked up", text);
}

static bool check_flags(const struct command *command, struct error *error)
{
    static const char *const conflicts[][2] = {
        { "--ipv4", "--ipv6" },  { "--type", "--ipv4" },   { "--type", "--ipv6" },
        { "--short", "--json" }, { "--short", "--trace" },
    };

    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if (command_flag(command, conflicts[i][0]) && command_flag(command, conflicts[i][1]))
            return fail(error, "give %s or %s, not both", conflicts[i][0], conflicts[i][1]);
    return check_type(command, error);
}

static bool check_words(const struct command *command, const char **uri, struct error *error)
{
    const char *for_server = command_flag_in(command, FLAGS_CONNECTION | FLAGS_EXCHANGE);
    uint8_t name[DOC_DNS_NAME_MAX];

    for (size_t i = 0; i < command->word_count; i++) {
        const char *word = command->words[i];
        if (word[0] == '@' && *uri)
            return fail(error, "give one @URI at most");
        if (word[0] == '@')
            *uri = word + 1;
        else if (!doc_dns_name_from_text(name, word))
            return fail(error, "\"%s\" is neither a domain name nor an address", word);
    }
    if (*uri && command->word_count == 1)
        return fail(error, "give a name or an address to look up");
    return *uri || !for_server ||
           fail(error, "%s needs @URI; docd has its settings in its own file", for_server);
}

static json_object *make_parameters(const struct command *command, const char *name)
{
    json_object *parameters = json_object_new_object();

    json_add_text(parameters, "name", name);
    json_add_text(parameters, "type", command_flag(command, "--type"));
    if (command_flag(command, "--ipv4"))
        json_add_text(parameters, "family", "ipv4");
    if (command_flag(command, "--ipv6"))
        json_add_text(parameters, "family", "ipv6");
    json_add_bool(parameters, "search", !command_flag(command, "--no-search"));
    json_add_bool(parameters, "dnssec", command_flag(command, "--dnssec"));
    json_add_bool(parameters, "trace", command_flag(command, "--trace"));
    return parameters;
}

static void print_data(json_object *answer)
{
    json_object *records = json_get(answer, "records");

    for (size_t i = 0; i < json_count(records); i++)
        puts(field(json_at(records, i), "data"));
}

static void print_in_full(json_object *answer)
{
    json_object *aliases = json_get(answer, "aliases");

    if (json_get(answer, "trace"))
        print_trace(answer);
    for (size_t i = 0; i < json_count(aliases); i++)
        printf("; %s is an alias of %s\n", json_object_get_string(json_at(aliases, i)),
               field(answer, "canonicalName"));
    print_records(answer);
    if (json_text_is(answer, "outcome", "failed"))
        return;
    printf("%s; ", style(STYLE_DIM));
    print_provenance(answer);
    printf(", in %.1f ms%s\n", (double)json_get_int(answer, "elapsedUs") / 1000,
           style(STYLE_PLAIN));
}

static enum exit_code code_for(json_object *answer)
{
    if (json_text_is(answer, "outcome", "no_name") || json_text_is(answer, "outcome", "no_data"))
        return EXIT_NOT_FOUND;
    if (json_text_is(answer, "failure", "bad_name"))
        return EXIT_USAGE;
    return json_text_is(answer, "outcome", "found") ? EXIT_OK : EXIT_NO_ANSWER;
}

static enum exit_code report(const struct command *command, const struct asker *asker,
                             json_object *answer)
{
    enum exit_code code = code_for(answer);

    if (command_flag(command, "--json"))
        return worse(code, print_json(answer));
    if (command_flag(command, "--short"))
        print_data(answer);
    else
        print_in_full(answer);
    if (json_get_bool(answer, "truncated"))
        complain(code, "%s: there is more than can be shown", field(answer, "name"));
    if (code != EXIT_OK)
        complain(code, "%s: %s", field(answer, "name"), outcome_text(answer));
    if (json_get(answer, "withheld"))
        complain(code, "%s: %s", field(answer, "name"), field(answer, "withheld"));
    if (json_text_is(answer, "failure", "no_upstream"))
        print_no_upstream_advice(stderr, field(asker->status, "configFile"));
    return code;
}

static enum exit_code ask_each(const struct command *command, struct asker *asker)
{
    enum exit_code code = EXIT_OK;

    for (size_t i = 0; i < command->word_count; i++) {
        if (command->words[i][0] == '@')
            continue;
        json_object *answer = asker_ask(asker, make_parameters(command, command->words[i]));
        if (!answer)
            return EXIT_NO_ANSWER;
        code = worse(code, report(command, asker, answer));
        json_object_put(answer);
        fflush(stdout);
    }
    return code;
}

static enum exit_code run(const struct command *command)
{
    struct settings settings = { 0 };
    struct asker asker = { 0 };
    struct error error;
    const char *uri = NULL;

    if (!check_flags(command, &error) || !check_words(command, &uri, &error))
        return complain(EXIT_USAGE, "%s", error.text);
    settings_add_flags(&settings, command, NULL);
    enum exit_code code =
        uri ? asker_open_direct(&asker, &settings, uri) : asker_open_daemon(&asker);
    if (code == EXIT_OK)
        code = ask_each(command, &asker);
    asker_close(&asker);
    return code;
}

const struct verb verb_query = {
    .name = "query",
    .arguments = " [@URI] NAME|ADDRESS...",
    .summary = "Look up names, addresses or records",
    .help = "Looks up the addresses of a name, or the names of an address, and shows their\n"
            "TTL, where the answer came from, how it was protected and how long it took.\n"
            "It asks docd. With @URI it asks that server itself, and needs no daemon.\n\n"
            "  docctl query example.org\n"
            "  docctl query -t MX --short example.org\n"
            "  docctl query @coap://192.0.2.1/ --oscore sensor.device.oscore --trace example.org\n",
    .words_min = 1,
    .words_max = SIZE_MAX,
    .flag_groups = FLAGS_QUERY | FLAGS_JSON | FLAGS_CONNECTION | FLAGS_EXCHANGE,
    .run = run,
};
