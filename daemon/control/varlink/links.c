#include "daemon/control/varlink/links.h"

#include "daemon/control/varlink/report.h"
#include "daemon/links/links.h"

static json_object *describe_link(const struct link *link)
{
    static const char *const states[] = {
        [LINK_USED] = "used",       [LINK_NO_SERVERS] = "no_servers", [LINK_DOWN] = "down",
        [LINK_UNNAMED] = "unnamed", [LINK_SUPERSEDED] = "superseded",
    };
    json_object *out = json_object_new_object(), *servers = json_object_new_array();
    char text[ADDRESS_TEXT_MAX];

    for (size_t i = 0; i < link->server_count; i++)
        json_add_text(servers, NULL, server_format(&link->servers[i].address, text));
    json_add_text(out, "name", link->name);
    json_add_text(out, "state", states[link->state]);
    json_add(out, "servers", servers);
    json_add(out, "domains", report_names(&link->domains));
    json_add(out, "search", report_names(&link->search));
    json_add(out, "refused", report_names(&link->refused));
    return out;
}

void report_network(json_object *out, const struct service *service)
{
    const struct network *prefix = &resolver_get_config(service->resolver)->resolver.dns64_prefix;
    uint64_t seconds_left;
    const char *interface = links_get_unprotected(service->links, &seconds_left);
    char text[ADDRESS_TEXT_MAX];

    if (interface) {
        json_object *unprotected = json_object_new_object();

        json_add_text(unprotected, "interface", interface);
        json_add_int(unprotected, "secondsLeft", seconds_left);
        json_add(out, "unprotected", unprotected);
    }
    if (prefix->prefix_len > 0)
        json_add_text(out, "nat64Prefix", network_format(prefix, text));
}

void method_get_links(struct varlink_call *call)
{
    const struct link_table *table = links_get_table(call->service->links);
    json_object *links = json_object_new_array();

    for (size_t i = 0; i < table->count; i++)
        json_add(links, NULL, describe_link(&table->items[i]));

    json_object *out = json_wrap("links", links);

    report_network(out, call->service);
    call_reply(call, out);
}

static void refuse(struct varlink_call *call, const struct error *error)
{
    call_fail_text(call, "io.docd.LinkRefused", "reason", error->text);
}

void method_set_link(struct varlink_call *call)
{
    struct links *links = call->service->links;
    struct announcement announcement;
    struct error error;

    if (!announcement_from_json(&announcement, call->parameters, &error)) {
        announcement_fini(&announcement);
        refuse(call, &error);
    } else if (!links_announce(links, &announcement, &error)) {
        refuse(call, &error);
    } else {
        const char *name = json_get_text(call->parameters, "interface");

        call_reply(call,
                   json_wrap("link", describe_link(link_table_find(links_get_table(links), name))));
    }
}

void method_revert_link(struct varlink_call *call)
{
    bool found = links_withdraw(call->service->links, json_get_text(call->parameters, "interface"),
                                json_get_text(call->parameters, "program"));

    call_reply(call, json_wrap("found", json_object_new_boolean(found)));
}

void method_set_unprotected(struct varlink_call *call)
{
    int64_t seconds = json_get_int(call->parameters, "seconds");
    struct error error;

    if (seconds < 0 || seconds > UNPROTECTED_MAX_S)
        call_fail_parameter(call, "seconds");
    else if (links_unprotect(call->service->links, json_get_text(call->parameters, "interface"),
                             (uint32_t)seconds, &error))
        call_reply(call, json_object_new_object());
    else
        refuse(call, &error);
}
