#include <string.h>

#include "daemon/config/values.h"
#include "daemon/links/links.h"
#include "docctl/client.h"
#include "docctl/print.h"
#include "docctl/verbs.h"

/* NULL for a link that is used. */
static const char *why_unused(json_object *link)
{
    static const struct {
        const char *state, *reason;
    } reasons[] = {
        { "unnamed", "no [Link] section names it" },
        { "down", "the interface is down, or not there" },
        { "no_servers", "it has no DNS server besides docd" },
        { "superseded", "NetworkManager reports each interface too" },
    };

    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (json_text_is(link, "state", reasons[i].state))
            return reasons[i].reason;
    return NULL;
}

static void print_link(json_object *link)
{
    printf("%sLink %s%s\n", style(STYLE_BOLD), field(link, "name"), style(STYLE_PLAIN));
    if (why_unused(link))
        printf("  State:       %snot used%s: %s\n", style(STYLE_WARNING), style(STYLE_PLAIN),
               why_unused(link));
    else
        printf("  State:       %sused%s\n", style(STYLE_GOOD), style(STYLE_PLAIN));
    print_words("Servers:", json_get(link, "servers"));
    print_words("Domains:", json_get(link, "domains"));
    print_words("Search:", json_get(link, "search"));
    print_words("Refused:", json_get(link, "refused"));
}

static enum exit_code print_links(json_object *reply)
{
    json_object *links = json_get(reply, "links");

    if (json_count(links) == 0)
        puts("No link has announced DNS servers.");
    for (size_t i = 0; i < json_count(links); i++) {
        if (i > 0)
            putchar('\n');
        print_link(json_at(links, i));
    }
    print_unprotected(reply);
    return EXIT_OK;
}

static enum exit_code print_links_as_json(json_object *reply)
{
    json_object *links = json_get(reply, "links");
    enum exit_code code = EXIT_OK;

    for (size_t i = 0; i < json_count(links); i++)
        code = worse(code, print_json(json_at(links, i)));
    return code;
}

static bool read_flags(struct announcement *announcement, const struct command *command,
                       struct error *error)
{
    for (size_t i = 0; i < command->given_count; i++) {
        const char *flag = command->given[i].flag->name;
        bool is_server = strcmp(flag, "--dns") == 0;
        char list[4096];

        if (!is_server && strcmp(flag, "--domains") != 0)
            continue;
        if (!doc_text_copy(list, sizeof list, doc_text_of(command->given[i].value)))
            return fail(error, "%s: the value is too long", flag);
        for (char *rest = list, *item; (item = value_next_item(&rest));)
            if (!(is_server ? announcement_add_server : announcement_add_domain)(announcement, item,
                                                                                 error))
                return fail_within(error, "%s", flag);
    }
    return announcement->server_count > 0 || fail(error, "link set needs --dns ADDRESS");
}

static void warn_of(json_object *link)
{
    json_object *refused = json_get(link, "refused");

    if (why_unused(link))
        complain(EXIT_OK, "%s is not used for now: %s", field(link, "name"), why_unused(link));
    for (size_t i = 0; i < json_count(refused); i++)
        complain(EXIT_OK, "%s may not claim \"%s\"; see Domains= of [Link] in docd.conf(5)",
                 field(link, "name"), json_object_get_string(json_at(refused, i)));
}

static enum exit_code set(const struct command *command)
{
    struct announcement announcement;
    struct error error;
    enum exit_code code;

    if (announcement_init(&announcement, command->words[1], NULL, &error) &&
        read_flags(&announcement, command, &error)) {
        json_object *reply = client_ask("SetLink", announcement_to_json(&announcement), &code);

        warn_of(json_get(reply, "link"));
        json_object_put(reply);
    } else {
        code = complain(EXIT_USAGE, "%s", error.text);
    }
    announcement_fini(&announcement);
    return code;
}

static json_object *interface_of(const struct command *command)
{
    json_object *parameters = json_object_new_object();

    json_add_text(parameters, "interface", command->words[1]);
    return parameters;
}

static enum exit_code unprotect(const struct command *command)
{
    const char *time = command->words[2];
    uint64_t ms = 0;
    struct error error;

    if (strcasecmp(time, "off") != 0 && !value_duration_ms(time, &ms, &error))
        return complain(EXIT_USAGE, "%s, nor \"off\"", error.text);
    if (ms > (uint64_t)UNPROTECTED_MAX_S * 1000)
        return complain(EXIT_USAGE, "a link stays unprotected for a day at most");

    json_object *parameters = interface_of(command);

    json_add_int(parameters, "seconds", (ms + 999) / 1000);
    return client_order("SetLinkUnprotected", parameters);
}

static bool is_action(const struct command *command, const char *action, size_t word_count)
{
    return command->word_count == word_count && strcmp(command->words[0], action) == 0;
}

static enum exit_code run(const struct command *command)
{
    const char *setting = command_flag_in(command, FLAGS_LINK);

    if (is_action(command, "set", 2))
        return set(command);
    if (!setting && command->word_count == 0)
        return client_show("GetLinks",
                           command_flag(command, "--json") ? print_links_as_json : print_links);
    if (!setting && is_action(command, "revert", 2))
        return client_order("RevertLink", interface_of(command));
    if (!setting && is_action(command, "unprotected", 3))
        return unprotect(command);
    return complain(EXIT_USAGE, "usage: docctl link [set IFACE --dns ADDRESS... [--domains "
                                "DOMAIN...] | revert IFACE | unprotected IFACE TIME|off]");
}

const struct verb verb_link = {
    .name = "link",
    .arguments = " [set IFACE | revert IFACE | unprotected IFACE TIME|off]",
    .summary = "Show what each interface contributes, or change it (root)",
    .help = "Shows the DNS servers and domains of each link. docd uses those of the interfaces\n"
            "that a [Link] section names.\n\n"
            "set          gives an interface servers and domains, as a DHCP client would\n"
            "revert       forgets what was handed over for it\n"
            "unprotected  sends all names to its servers for a while, as a captive portal needs\n",
    .words_max = 3,
    .flag_groups = FLAGS_JSON | FLAGS_LINK,
    .run = run,
};
