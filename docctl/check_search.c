/* Whether the search list has a domain whose names docd keeps to itself. */
#include <sys/utsname.h>

#include "daemon/base/text_file.h"
#include "daemon/resolve/host_search.h"
#include "daemon/resolve/special.h"
#include "docctl/checks.h"

static bool read_search(const struct resolver_config *config, struct search *search)
{
    struct search from_file = SEARCH_DEFAULT;
    struct utsname system = { 0 };
    struct text_file file;
    struct error error;
    bool ok = true;

    if (config->resolv_conf && text_file_open(&file, config->resolv_conf, &error)) {
        ok = search_parse(&from_file, NULL, (struct doc_text){ file.text, file.len });
        text_file_close(&file);
    }
    uname(&system);
    ok = ok && search_combine(search, &from_file, config, system.nodename);
    search_fini(&from_file);
    return ok;
}

/* The daemon is asked, since only it knows what its links route. */
static void check_domain(struct doctor *doctor, const uint8_t *domain)
{
    json_object *parameters = json_object_new_object();
    char text[DOC_DNS_NAME_TEXT_MAX];

    doc_dns_name_to_text(text, domain);
    json_add_text(parameters, "name", text);
    json_add_text(parameters, "type", "TXT");
    json_object *reply = client_call(&doctor->daemon.client, "Query", parameters);
    const char *rule = json_get_text(json_get(reply, "answer"), "withheld");

    if (rule)
        finding(doctor, VERDICT_WARNING, rule, "nothing is looked up in the search domain %s",
                text);
    json_object_put(reply);
}

void check_search(struct doctor *doctor)
{
    struct search search;

    if (!doctor->daemon.status || !doctor->config ||
        !read_search(&doctor->config->resolver, &search))
        return;
    for (size_t i = 0; i < search.domains.count; i++)
        if (special_zone_find(search.domains.items[i], true).kind != SPECIAL_NONE)
            check_domain(doctor, search.domains.items[i]);
    search_fini(&search);
}
