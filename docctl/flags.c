#include "docctl/flags.h"

#include <stdio.h>
#include <string.h>

#include "daemon/base/spelling.h"

#define NO_SETTING NULL, NULL

/* clang-format off */
static const struct flag flags[] = {
    { "--type", 't', "TYPE", FLAGS_QUERY, NO_SETTING,
      "Ask for records of a type: MX, TXT, TYPE65, ..." },
    { "--ipv4", '4', NULL, FLAGS_QUERY, NO_SETTING, "IPv4 addresses only" },
    { "--ipv6", '6', NULL, FLAGS_QUERY, NO_SETTING, "IPv6 addresses only" },
    { "--no-search", 0, NULL, FLAGS_QUERY, NO_SETTING, "Do not try the search domains" },
    { "--dnssec", 0, NULL, FLAGS_QUERY, NO_SETTING, "With --type: ask for the signatures too" },
    { "--short", 0, NULL, FLAGS_QUERY, NO_SETTING, "Print the data alone, a record a line" },
    { "--trace", 0, NULL, FLAGS_QUERY, NO_SETTING, "Show each datagram, its layers and frames" },
    { "--json", 0, NULL, FLAGS_JSON, NO_SETTING, "Print JSON, an object a line" },
    { "--sort", 0, "COLUMN", FLAGS_SORT, NO_SETTING,
      "name (the default), heard, queries, bytes or refusals" },
    { "--c-header", 0, NULL, FLAGS_KEYGEN, NO_SETTING,
      "Write the device's OSCORE or EDHOC key as C" },
    { "--gateway", 0, "PATH", FLAGS_KEYGEN, NO_SETTING,
      "For edhoc and group: join the gateway with this key" },
    { "--kind", 0, "KIND", FLAGS_DEVICE, NO_SETTING, "edhoc (the default), oscore or psk" },
    { "--public", 0, "FILE", FLAGS_DEVICE, NO_SETTING,
      "The public half that a device made, or a folder of them" },
    { "--folder", 0, "DIR", FLAGS_FOLDER, NO_SETTING,
      "The folder of keys (default: docd's first)" },
    { "--dns", 0, "ADDRESS...", FLAGS_LINK, NO_SETTING, "For set: the link's DNS servers" },
    { "--domains", 0, "DOMAIN...", FLAGS_LINK, NO_SETTING,
      "For set: its domains; ~DOMAIN is not searched" },

    { "--oscore", 0, "FILE", FLAGS_CONNECTION, "Upstream", "OSCORE", "The device's OSCORE key" },
    { "--edhoc", 0, "FILE", FLAGS_CONNECTION, "Upstream", "EDHOC", "The device's EDHOC key" },
    { "--group", 0, "FILE", FLAGS_CONNECTION, "Upstream", "Group", "A group member's key" },
    { "--psk", 0, "FILE", FLAGS_CONNECTION, "Upstream", "PSK", "A pre-shared key for (D)TLS" },
    { "--ca", 0, "FILE", FLAGS_CONNECTION, "Upstream", "CA",
      "Authorities to trust in place of the system's" },
    { "--certificate", 0, "FILE", FLAGS_CONNECTION, "Upstream", "Certificate",
      "A client certificate" },
    { "--private-key", 0, "FILE", FLAGS_CONNECTION, "Upstream", "PrivateKey",
      "The key of that certificate" },
    { "--address", 0, "ADDRESS", FLAGS_CONNECTION, "Upstream", "Address",
      "Where a server with a host name is" },
    { "--bootstrap", 0, "ADDRESS", FLAGS_CONNECTION, "Upstream", "Bootstrap",
      "A plain DNS server to ask for that name" },
    { "--interface", 0, "NAME", FLAGS_CONNECTION, "Upstream", "Interface",
      "Leave by this interface only" },
    { "--firewall-mark", 0, "MARK", FLAGS_CONNECTION, "Upstream", "FirewallMark",
      "Mark the packets" },
    { "--timeout", 0, "TIME", FLAGS_CONNECTION, "Resolver", "Timeout",
      "How long to wait, such as 500ms (default: 10s)" },

    { "--unprotected", 0, NULL, FLAGS_EXCHANGE, "Upstream", "Unprotected",
      "Allow CoAP with no protection" },
    { "--method", 0, "METHOD", FLAGS_EXCHANGE, "Upstream", "Method",
      "fetch (the default), post or get" },
    { "--format", 0, "FORMAT", FLAGS_EXCHANGE, "Upstream", "Format", "dns (the default) or cbor" },
    { "--block-size", 0, "BYTES", FLAGS_EXCHANGE, "Upstream", "BlockSize",
      "Transfer in blocks of 16 to 1024 bytes" },
    { "--proxy", 0, "URI", FLAGS_EXCHANGE, "Upstream", "Proxy", "Go through a CoAP proxy" },
    { "--confirmable", 0, NULL, FLAGS_EXCHANGE, "Upstream", "Confirmable",
      "Send confirmable messages" },
    { "--ttl-mode", 0, "MODE", FLAGS_EXCHANGE, "Upstream", "TTLMode",
      "subtract (the default) or doh-like" },
    { "--datagrams", 0, "yes|no", FLAGS_EXCHANGE, "Upstream", "Datagrams",
      "Use QUIC datagrams where the server can (default: yes)" },
    { "--padding", 0, "yes|no", FLAGS_EXCHANGE, "Upstream", "Padding",
      "Pad messages (default: yes, but no for CoAP)" },
    { "--state-directory", 0, "DIR", FLAGS_EXCHANGE, "Resolver", "StateDirectory",
      "Where the OSCORE counter is (default: with docd's)" },

    { "--instance", 0, "NAME", FLAGS_GENERAL, NO_SETTING, "Talk to docd@NAME" },
    { "--help", 'h', NULL, FLAGS_GENERAL, NO_SETTING, "Explain docctl, or one verb" },
    { "--version", 0, NULL, FLAGS_GENERAL, NO_SETTING, "Print the version" },
};
/* clang-format on */

/*
 * Finds "--name", "--name=value", "-n" or "-nvalue". Unlike getopt_long it takes no abbreviation,
 * which a later flag would make ambiguous in somebody's script.
 */
static const struct flag *find_flag(const char *word, const char **value)
{
    size_t len = word[1] == '-' ? strcspn(word, "=") : 2;

    *value = word[len] ? word + len + (word[len] == '=') : NULL;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        bool named = strlen(flags[i].name) == len && memcmp(flags[i].name, word, len) == 0;
        if (named || flags[i].letter == word[1])
            return &flags[i];
    }
    return NULL;
}

static bool fail_unknown(const char *word, struct error *error)
{
    char name[64];
    struct spelling spelling = { .typed = name };

    text_format(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    for (size_t i = 0; word[2] && i < COUNT_OF(flags); i++)
        spelling_offer(&spelling, flags[i].name);
    if (spelling.best)
        return fail(error, "unknown option %s; did you mean %s?", name, spelling.best);
    return fail(error, "unknown option %s; see docctl --help", name);
}

/* Moves *at past a value in the next word. */
static bool take_flag(struct command *command, char ***at, struct error *error)
{
    const char *value;
    const struct flag *flag = find_flag(**at, &value);

    if (!flag)
        return fail_unknown(**at, error);
    if (value && !flag->argument)
        return fail(error, "%s takes no value", flag->name);
    if (!value)
        value = flag->argument ? *++*at : "yes";
    /* In a setting, an empty value would mean "none", as when a script's variable is not set. */
    if (!value || !*value)
        return fail(error, "%s needs a value: %s %s", flag->name, flag->name, flag->argument);
    bool is_list = flag->argument && strstr(flag->argument, "...");

    while (command->given_count < GIVEN_MAX) {
        command->given[command->given_count++] = (struct given){ flag, value };
        if (!is_list || !(*at)[1] || (*at)[1][0] == '-')
            return true;
        value = *++*at;
    }
    return fail(error, "more than %d options", GIVEN_MAX);
}

bool command_parse(struct command *command, int argc, char **argv, struct error *error)
{
    static char resolvconf[] = "resolvconf";
    bool only_words = false;

    *command = (struct command){ .words = argv };
    if (argc > 0 && strcmp(basename(argv[0]), resolvconf) == 0)
        command->words[command->word_count++] = resolvconf;
    for (char **at = argv + 1; at < argv + argc && *at; at++) {
        /* Its one-letter options are resolvconf(8)'s, and its own to read. */
        bool is_foreign = command->word_count > 0 && strcmp(command->words[0], resolvconf) == 0 &&
                          strncmp(*at, "--", 2) != 0 && strcmp(*at, "-h") != 0;

        if (only_words || is_foreign || (*at)[0] != '-' || (*at)[1] == '\0')
            command->words[command->word_count++] = *at;
        else if (strcmp(*at, "--") == 0)
            only_words = true;
        else if (!take_flag(command, &at, error))
            return false;
    }
    return true;
}

const char *command_flag(const struct command *command, const char *name)
{
    for (size_t i = command->given_count; i-- > 0;)
        if (strcmp(command->given[i].flag->name, name) == 0)
            return command->given[i].value;
    return NULL;
}

const char *command_flag_in(const struct command *command, unsigned groups)
{
    for (size_t i = 0; i < command->given_count; i++)
        if (command->given[i].flag->group & groups)
            return command->given[i].flag->name;
    return NULL;
}

void flags_print(unsigned groups)
{
    char form[48];

    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++) {
        if (!(flag->group & groups))
            continue;
        text_format(form, sizeof form, "%s %s", flag->name, flag->argument ? flag->argument : "");
        if (flag->letter)
            printf("  -%c, %-22s %s\n", flag->letter, form, flag->help);
        else
            printf("      %-22s %s\n", form, flag->help);
    }
}
