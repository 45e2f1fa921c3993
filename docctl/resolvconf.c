/* resolvconf(8)'s interface, by which DHCP clients and VPNs hand over a link's servers. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/config/values.h"
#include "daemon/links/announcement.h"
#include "docctl/client.h"
#include "docctl/verbs.h"

struct request {
    char action; /* 'a', 'd', or the letter of one that needs nothing done */
    char *name;  /* IFACE[.PROGRAM] */
    const char *metric;
    bool force, is_private;
};

static bool read_options(struct request *request, const struct command *command,
                         struct error *error)
{
    char **argv = command->words - 1;
    int argc = (int)command->word_count + 1, option;

    optind = opterr = 0;
    while ((option = getopt(argc, argv, ":a:d:C:c:m:fpxu")) != -1) {
        if (option == ':')
            return fail(error, "-%c needs a value", optopt);
        if (option == '?')
            return fail(error, "docd's resolvconf has no option -%c; see docctl(1)", optopt);
        if (strchr("adCcu", option)) {
            request->action = (char)option;
            request->name = optarg;
        }
        if (option == 'm')
            request->metric = optarg;
        request->force |= option == 'f';
        request->is_private |= option == 'p';
    }
    return (request->action && optind == argc) ||
           fail(error, "usage: resolvconf -a|-d IFACE[.PROGRAM] [-f] [-m METRIC]");
}

/* The name of an interface may have dots too, as a VLAN's eth0.100 has. */
static bool start(struct announcement *announcement, char *name, struct error *error)
{
    char *dot = if_nametoindex(name) == 0 ? strrchr(name, '.') : NULL;

    if (!dot || dot[1 + strspn(dot + 1, "0123456789")] == '\0')
        return announcement_init(announcement, name, NULL, error);
    *dot = '\0';
    return announcement_init(announcement, name, dot + 1, error);
}

static enum exit_code withdraw(const struct announcement *announcement, bool force)
{
    json_object *parameters = json_object_new_object();
    enum exit_code code;

    json_add_text(parameters, "interface", announcement->interface);
    json_add_text(parameters, "program", announcement->program);

    json_object *reply = client_ask("RevertLink", parameters, &code);

    if (reply && !force && !json_get_bool(reply, "found"))
        complain(EXIT_OK, "nothing had been handed over for %s", announcement->interface);
    json_object_put(reply);
    return code;
}

static enum exit_code add(struct announcement *announcement, const struct request *request)
{
    static char text[1 << 16];
    struct error error;

    if (request->metric && *request->metric &&
        !value_number(request->metric, 0, UINT32_MAX, &announcement->metric, &error))
        return complain(EXIT_USAGE, "the metric %s", error.text);

    size_t len = fread(text, 1, sizeof text, stdin);

    if (!feof(stdin) || memchr(text, '\0', len))
        return complain(EXIT_USAGE, "standard input is not a resolv.conf in UTF-8, below 64 KiB");
    announcement_read_resolv_conf(announcement, doc_text_clean(text, len));
    if (announcement->server_count == 0 && announcement->domains.count == 0)
        return withdraw(announcement, true);
    if (request->is_private)
        announcement->search.count = 0;
    return client_order("SetLink", announcement_to_json(announcement));
}

static enum exit_code run(const struct command *command)
{
    struct request request = { .metric = getenv("IF_METRIC") };
    struct announcement announcement;
    struct error error;

    if (!read_options(&request, command, &error))
        return complain(EXIT_USAGE, "%s", error.text);
    if (request.action != 'a' && request.action != 'd')
        return EXIT_OK;
    if (!start(&announcement, request.name, &error))
        return complain(EXIT_USAGE, "%s", error.text);

    enum exit_code code = request.action == 'a' ? add(&announcement, &request)
                                                : withdraw(&announcement, request.force);

    announcement_fini(&announcement);
    return code;
}

const struct verb verb_resolvconf = {
    .name = "resolvconf",
    .arguments = " -a|-d IFACE[.PROGRAM]",
    .summary = "Hand over a link's servers as to resolvconf(8) (root)",
    .help = "With -a, reads an interface's name servers and search domains from standard input,\n"
            "in the form of resolv.conf(5). With -d, withdraws them. docctl does the same when it\n"
            "is called by the name resolvconf.\n",
    .words_max = SIZE_MAX,
    .run = run,
};
