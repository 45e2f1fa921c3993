#include <string.h>

#include "docctl/client.h"
#include "docctl/sorter.h"
#include "docctl/verbs.h"

enum order { BY_NAME, BY_HEARD, BY_QUERIES, BY_BYTES, BY_REFUSALS };

static const char *const orders[] = { "name", "heard", "queries", "bytes", "refusals" };

struct listing {
    enum order order;
    struct sorter sorter;
    bool as_json;
    int name_width, address_width;
};

static int64_t bytes_of(json_object *device)
{
    return json_get_int(device, "bytesReceived") + json_get_int(device, "bytesSent");
}

static int64_t weight_of(json_object *device, enum order order)
{
    switch (order) {
    case BY_NAME:
        return 0;
    case BY_HEARD:
        return json_get(device, "address") ? -json_get_int(device, "lastHeardAgeSeconds")
                                           : INT64_MIN;
    case BY_BYTES:
        return bytes_of(device);
    default:
        return json_get_int(device, orders[order]);
    }
}

static void widen(int *width, const char *text)
{
    if ((int)strlen(text) > *width)
        *width = (int)strlen(text);
}

static enum exit_code add_device(void *user, json_object *device)
{
    struct listing *listing = user;

    widen(&listing->name_width, field(device, "name"));
    widen(&listing->address_width, field(device, "address"));
    return sorter_add(&listing->sorter, device, weight_of(device, listing->order));
}

static void print_heading(const struct listing *listing)
{
    if (listing->sorter.count == 0)
        puts("No listener has a device.");
    else
        printf("%s%-*s  %-15s  %-*s  %9s  %11s  %8s%s\n", style(STYLE_BOLD), listing->name_width,
               "NAME", "LAST HEARD", listing->address_width, "ADDRESS", "QUERIES", "BYTES",
               "REFUSALS", style(STYLE_PLAIN));
}

static enum exit_code print_device(void *user, json_object *device)
{
    const struct listing *listing = user;
    char age[DURATION_TEXT_MAX], heard[2 * DURATION_TEXT_MAX] = "never";
    const char *address = json_get_text(device, "address");

    if (listing->as_json)
        return print_json(device);
    if (address)
        text_format(heard, sizeof heard, "%s ago",
                    duration_text(json_get_int(device, "lastHeardAgeSeconds"), age));
    printf("%-*s  %-15s  %-*s  %9" PRId64 "  %11" PRId64 "  %8" PRId64 "%s\n", listing->name_width,
           field(device, "name"), heard, listing->address_width, address ? address : "-",
           json_get_int(device, "queries"), bytes_of(device), json_get_int(device, "refusals"),
           json_get_bool(device, "revoked") ? "  revoked" : "");
    return EXIT_OK;
}

static enum exit_code run(const struct command *command)
{
    const char *order = command_flag(command, "--sort");
    struct listing listing = { .as_json = command_flag(command, "--json"),
                               .name_width = sizeof "NAME" - 1,
                               .address_width = sizeof "ADDRESS" - 1 };

    while (order && strcasecmp(order, orders[listing.order]) != 0)
        if (++listing.order == COUNT_OF(orders))
            return complain(EXIT_USAGE, "--sort takes name, heard, queries, bytes or refusals");

    enum exit_code code = client_each("ListDevices", "devices", add_device, &listing);

    if (code == EXIT_OK && !listing.as_json)
        print_heading(&listing);
    return worse(code, sorter_drain(&listing.sorter, print_device, &listing));
}

const struct verb verb_devices = {
    .name = "devices",
    .arguments = "",
    .summary = "List a gateway's devices and their use (root)",
    .help = "Lists each device by the name of its key file or certificate: when and from where it\n"
            "was last heard, and its queries, bytes and refusals since docd started. Only root\n"
            "and docd's own user may do it.\n",
    .flag_groups = FLAGS_JSON | FLAGS_SORT,
    .run = run,
};
