#include <string.h>

#include "docctl/discover_dns.h"
#include "docctl/offer.h"
#include "docctl/section.h"
#include "docctl/verbs.h"
#include "docctl/well_known.h"

struct search {
    const struct command *command;
    struct uri server;
    json_object *addresses; /* of a server that has a host name */
    json_object *offers;
};

/* "ADDRESS", "HOST:PORT" or a whole URI. */
static bool make_uri(struct uri *uri, const char *scheme, const char *text, struct error *error)
{
    struct address address;
    char whole[2 * URI_MAX];

    if (strstr(text, "://"))
        text_format(whole, sizeof whole, "%s", text);
    else if (strchr(text, ':') && address_parse(&address, text, 0))
        text_format(whole, sizeof whole, "%s://[%s]", scheme, text);
    else
        text_format(whole, sizeof whole, "%s://%s", scheme, text);
    return uri_parse(uri, whole, error) || fail_within(error, "%s", text);
}

static enum exit_code open_dns(struct asker *asker, const struct command *command)
{
    static const char *const keys[] = { "Timeout", NULL };
    const char *bootstrap = command_flag(command, "--bootstrap");
    struct settings settings = { 0 };
    struct error error;
    struct uri uri;

    if (!bootstrap && asker_open_daemon(asker) == EXIT_OK)
        return EXIT_OK;
    if (!bootstrap)
        return complain(EXIT_NO_ANSWER, "without docd, a name needs --bootstrap or --address");
    if (!make_uri(&uri, "dns", bootstrap, &error))
        return complain(EXIT_USAGE, "--bootstrap %s", error.text);
    if (uri.scheme != SCHEME_DNS || uri.address.sa.sa_family == AF_UNSPEC)
        return complain(EXIT_USAGE, "--bootstrap takes the address of a plain DNS server");
    settings_add_flags(&settings, command, keys);
    return asker_open_direct(asker, &settings, uri.text);
}

/* Finds offers in SVCB records, or else the server's addresses. */
static enum exit_code search_dns(struct search *search)
{
    bool is_bare_name = !strchr(search->command->words[0], ':');
    struct asker asker = { 0 };
    enum exit_code code = open_dns(&asker, search->command);

    if (code == EXIT_OK && is_bare_name)
        code = discover_by_svcb(&asker, search->server.host, search->offers);
    if (code == EXIT_OK && json_count(search->offers) == 0)
        code = discover_addresses(&asker, search->server.host, search->addresses);
    asker_close(&asker);
    return code;
}

/* Discovery itself goes without OSCORE, so that key is only for the printed section. */
static struct config *configure_server(const struct search *search, struct error *error)
{
    static const char *const keys[] = { "PSK", "CA", "Certificate", "PrivateKey", "Timeout", NULL };
    struct settings settings = { 0 };

    settings_add_flags(&settings, search->command, keys);
    if (scheme_traits(search->server.scheme) & TRAIT_CLEAR)
        settings_add(&settings, "Upstream", "Unprotected", "yes", "discover");
    for (size_t i = 0; i < json_count(search->addresses); i++)
        settings_add(&settings, "Upstream", "Address",
                     json_object_get_string(json_at(search->addresses, i)), "--address");
    return settings_to_config(&settings, search->server.text, error);
}

static enum exit_code read_links(struct search *search, const struct doc_writer *document)
{
    struct doc_reader r = { .buf = document->buf, .len = document->len };
    struct web_link link;

    while (web_link_next(&r, &link) && json_count(search->offers) < CONFIG_UPSTREAMS_MAX)
        if (link.is_doc)
            offers_add_link(search->offers, &search->server, search->addresses, &link);
    if (r.failed && json_count(search->offers) == 0)
        return complain(EXIT_NO_ANSWER, "%s: its list of resources is malformed",
                        search->server.text);
    return EXIT_OK;
}

static enum exit_code search_well_known(struct search *search)
{
    uint8_t bytes[WELL_KNOWN_MAX];
    struct doc_writer document = { .buf = bytes, .cap = sizeof bytes };
    struct error error;
    struct config *config = configure_server(search, &error);

    if (!config)
        return complain(EXIT_USAGE, "%s", error.text);
    bool fetched = well_known_fetch(&config->upstreams[0], &document, &error);
    config_unref(config);
    if (!fetched)
        return complain(EXIT_NO_ANSWER, "%s: %s", search->server.text, error.text);
    return read_links(search, &document);
}

static enum exit_code find_offers(struct search *search)
{
    const struct command *command = search->command;

    for (size_t i = 0; i < command->given_count; i++)
        if (strcmp(command->given[i].flag->name, "--address") == 0)
            json_add_text(search->addresses, NULL, command->given[i].value);
    if (search->server.address.sa.sa_family != AF_UNSPEC || json_count(search->addresses) > 0)
        return search_well_known(search);
    enum exit_code code = search_dns(search);
    return code == EXIT_OK && json_count(search->addresses) > 0 ? search_well_known(search) : code;
}

static enum exit_code print_offers(const struct command *command, json_object *offers)
{
    enum exit_code code = EXIT_OK;

    if (!json_is_whole(offers))
        return complain(EXIT_NO_ANSWER, "out of memory");
    if (json_count(offers) == 0)
        return complain(EXIT_NOT_FOUND, "%s: found no DNS over CoAP service", command->words[0]);
    for (size_t i = 0; i < json_count(offers); i++) {
        if (command_flag(command, "--json")) {
            code = worse(code, print_json(json_at(offers, i)));
            continue;
        }
        if (i > 0)
            putchar('\n');
        section_print(command, json_at(offers, i));
    }
    return code;
}

static enum exit_code run(const struct command *command)
{
    struct search search = { .command = command };
    struct error error;
    bool has_tls = command_flag(command, "--psk") || command_flag(command, "--ca") ||
                   command_flag(command, "--certificate");

    if (!make_uri(&search.server, has_tls ? "coaps" : "coap", command->words[0], &error))
        return complain(EXIT_USAGE, "%s", error.text);
    if (!(scheme_traits(search.server.scheme) & TRAIT_COAP))
        return complain(EXIT_USAGE, "%s is not a CoAP server", search.server.text);
    search.addresses = json_object_new_array();
    search.offers = json_object_new_array();
    enum exit_code code = find_offers(&search);
    if (code == EXIT_OK)
        code = print_offers(command, search.offers);
    json_object_put(search.addresses);
    json_object_put(search.offers);
    return code;
}

const struct verb verb_discover = {
    .name = "discover",
    .arguments = " ADDRESS|NAME|URI",
    .summary = "Find a server, and print its [Upstream] section",
    .help = "Finds DNS over CoAP services, and prints an [Upstream] section for each. For a\n"
            "NAME it reads the SVCB records of _dns.NAME, through docd or from --bootstrap.\n"
            "If there are none, and for an ADDRESS or URI, it reads /.well-known/core.\n\n"
            "  docctl discover 2001:db8::1 --oscore sensor.device.oscore\n"
            "  docctl discover example.org --bootstrap 192.0.2.53\n",
    .words_min = 1,
    .words_max = 1,
    .flag_groups = FLAGS_JSON | FLAGS_CONNECTION,
    .run = run,
};
