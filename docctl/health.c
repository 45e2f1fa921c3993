#include "docctl/client.h"
#include "docctl/verbs.h"

static json_object *unreachable(const struct docd_client *client)
{
    json_object *health = json_object_new_object();

    json_add_bool(health, "healthy", false);
    json_add_text(health, "reason", client->error.text);
    return health;
}

static enum exit_code run(const struct command *command)
{
    struct docd_client client = { 0 };
    json_object *status = client_call(&client, "GetStatus", json_object_new_object());

    client.extra_wait_ms = (uint64_t)json_get_int(status, "timeoutMs");

    json_object *health =
        status ? client_call(&client, "CheckHealth", json_object_new_object()) : NULL;

    if (!health)
        health = unreachable(&client);

    enum exit_code code = json_get_bool(health, "healthy") ? EXIT_OK : EXIT_NO_ANSWER;

    if (command_flag(command, "--json"))
        code = worse(code, print_json(health));
    else if (code == EXIT_OK)
        puts("ok");
    else
        complain(code, "%s", field(health, "reason"));
    json_object_put(health);
    json_object_put(status);
    client_close(&client);
    return code;
}

const struct verb verb_health = {
    .name = "health",
    .arguments = "",
    .summary = "Exit with 0 if docd can answer, or else with 3 and the reason",
    .help = "Checks that docd runs, that its listeners are open, that it can store its OSCORE\n"
            "state, and that an upstream is up. Only if none is does docd send a question.\n",
    .flag_groups = FLAGS_JSON,
    .run = run,
};
