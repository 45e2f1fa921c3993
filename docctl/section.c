#include "docctl/section.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/uri.h"
#include "docctl/output.h"

/* The section is for a file in another folder, so the path is made absolute. */
static bool print_file(const struct command *command, const char *flag, const char *key)
{
    const char *path = command_flag(command, flag);
    char absolute[PATH_MAX];

    if (!path)
        return false;
    if (path[0] != '/' && realpath(path, absolute))
        path = absolute;
    printf("%s=%.*s\n", key, (int)strcspn(path, "\r\n"), path);
    return true;
}

static void print_location(const struct command *command, json_object *addresses)
{
    const char *bootstrap = command_flag(command, "--bootstrap");

    for (size_t i = 0; i < json_count(addresses); i++)
        printf("Address=%s\n", json_object_get_string(json_at(addresses, i)));
    if (json_count(addresses) > 0)
        return;
    if (bootstrap)
        printf("Bootstrap=%s\n", bootstrap);
    else
        puts("# Say where that host is:\n#Address=");
}

static void print_tls(const struct command *command, const struct uri *uri)
{
    if (print_file(command, "--psk", "PSK"))
        return;
    print_file(command, "--certificate", "Certificate");
    print_file(command, "--private-key", "PrivateKey");
    print_file(command, "--ca", "CA");
    printf("# Its certificate must name %s. Check that this is a server you trust.\n", uri->host);
}

void section_print(const struct command *command, json_object *offer)
{
    struct error error;
    struct uri uri;

    if (!uri_parse(&uri, field(offer, "uri"), &error))
        return;
    printf("# Found in %s.\n[Upstream]\nURI=%s\n",
           json_text_is(offer, "foundBy", "svcb") ? "an SVCB record" : "/.well-known/core",
           uri.text);
    if (uri.address.sa.sa_family == AF_UNSPEC)
        print_location(command, json_get(offer, "addresses"));
    bool has_oscore = print_file(command, "--oscore", "OSCORE") ||
                      print_file(command, "--edhoc", "EDHOC") ||
                      print_file(command, "--group", "Group");
    if (scheme_traits(uri.scheme) & TRAIT_TLS)
        print_tls(command, &uri);
    else if (!has_oscore)
        puts("# This needs a key, which \"docctl keygen oscore sensor\" makes:\n"
             "#OSCORE=sensor.device.oscore");
}
