/* org.varlink.service: which interfaces there are, and the way from a call to its method. */
#include <json_object_iterator.h>
#include <string.h>

#include "daemon/control/varlink/call.h"

static const struct interface *const interfaces[] = { &service_interface, &docd_interface,
                                                      &resolve_interface };

static const struct interface *find_interface(const char *name, size_t len)
{
    for (size_t i = 0; i < COUNT_OF(interfaces); i++)
        if (strlen(interfaces[i]->name) == len && memcmp(interfaces[i]->name, name, len) == 0)
            return interfaces[i];
    return NULL;
}

static const struct method *find_method(const struct interface *interface, const char *name)
{
    for (size_t i = 0; i < interface->method_count; i++)
        if (strcmp(interface->methods[i].name, name) == 0)
            return &interface->methods[i];
    return NULL;
}

static bool takes_parameter(const struct method *method, const char *name)
{
    for (size_t i = 0; i < VARLINK_PARAMETERS_MAX && method->parameters[i].name; i++)
        if (strcmp(method->parameters[i].name, name) == 0)
            return true;
    return false;
}

static const char *find_unknown_parameter(const struct method *method, json_object *given)
{
    if (!given)
        return NULL;
    struct json_object_iterator at = json_object_iter_begin(given);
    struct json_object_iterator end = json_object_iter_end(given);
    for (; !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        if (!takes_parameter(method, json_object_iter_peek_name(&at)))
            return json_object_iter_peek_name(&at);
    return NULL;
}

static bool is_valid(const struct parameter *parameter, json_object *value)
{
    if (!value)
        return !parameter->required;
    if (!json_object_is_type(value, parameter->type))
        return false;
    /* A NUL would make a string mean less than the caller wrote. */
    return parameter->type != json_type_string ||
           strlen(json_object_get_string(value)) == (size_t)json_object_get_string_len(value);
}

static const char *find_bad_parameter(const struct method *method, json_object *given)
{
    for (size_t i = 0; i < VARLINK_PARAMETERS_MAX && method->parameters[i].name; i++)
        if (!is_valid(&method->parameters[i], json_get(given, method->parameters[i].name)))
            return method->parameters[i].name;
    return find_unknown_parameter(method, given);
}

static void run_method(struct varlink_call *call, const struct method *method)
{
    const char *bad = find_bad_parameter(method, call->parameters);

    if (method->privileged && !call->privileged) {
        call->listener->refused++;
        call_fail_text(call, "org.varlink.service.PermissionDenied", NULL, NULL);
    } else if (bad) {
        call_fail_parameter(call, bad);
    } else {
        method->run(call);
    }
}

static void fail_interface(struct varlink_call *call, const char *name, size_t len)
{
    char text[256];

    text_escape(text, sizeof text, name, len);
    call_fail_text(call, "org.varlink.service.InterfaceNotFound", "interface", text);
}

void call_dispatch(struct varlink_call *call, const char *method)
{
    const char *dot = strrchr(method, '.');
    size_t len = dot ? (size_t)(dot - method) : 0;
    const struct interface *interface = find_interface(method, len);
    const struct method *found = dot && interface ? find_method(interface, dot + 1) : NULL;

    if (found)
        run_method(call, found);
    else if (dot && !interface)
        fail_interface(call, method, len);
    else
        call_fail_text(call, "org.varlink.service.MethodNotFound", "method", method);
}

static void get_info(struct varlink_call *call)
{
    json_object *info = json_object_new_object();
    json_object *names = json_object_new_array();

    for (size_t i = 0; i < COUNT_OF(interfaces); i++)
        json_add_text(names, NULL, interfaces[i]->name);
    json_add_text(info, "vendor", "docd");
    json_add_text(info, "product", "docd");
    json_add_text(info, "version", DOCD_VERSION);
    json_add_text(info, "url", "man:docd(8)");
    json_add(info, "interfaces", names);
    call_reply(call, info);
}

static void get_description(struct varlink_call *call)
{
    const char *name = json_get_text(call->parameters, "interface");
    const struct interface *interface = find_interface(name, strlen(name));

    if (interface)
        call_reply(call, json_wrap("description", json_object_new_string(interface->description)));
    else
        fail_interface(call, name, strlen(name));
}

static const struct method methods[] = {
    { .name = "GetInfo", .run = get_info },
    { .name = "GetInterfaceDescription",
      .run = get_description,
      .parameters = { { "interface", json_type_string, true } } },
};

static const char description[] =
    "# What every varlink service offers, to describe itself.\n"
    "interface org.varlink.service\n"
    "\n"
    "method GetInfo() -> (\n"
    "  vendor: string, product: string, version: string, url: string, interfaces: []string\n"
    ")\n"
    "method GetInterfaceDescription(interface: string) -> (description: string)\n"
    "\n"
    "error InterfaceNotFound (interface: string)\n"
    "error MethodNotFound (method: string)\n"
    "error MethodNotImplemented (method: string)\n"
    "error InvalidParameter (parameter: string)\n"
    "error PermissionDenied ()\n"
    "error ExpectedMore ()\n";

const struct interface service_interface = { "org.varlink.service", description, methods,
                                             COUNT_OF(methods) };
