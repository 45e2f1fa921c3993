#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "docctl/checks.h"
#include "docctl/instance.h"
#include "docctl/verbs.h"

static const struct {
    const char *name;
    enum style style;
    enum exit_code code;
} verdicts[] = {
    [VERDICT_OK] = { "ok", STYLE_GOOD, EXIT_OK },
    [VERDICT_SKIPPED] = { "skipped", STYLE_DIM, EXIT_OK },
    [VERDICT_WARNING] = { "warning", STYLE_WARNING, EXIT_OK },
    [VERDICT_PROBLEM] = { "problem", STYLE_BAD, EXIT_USAGE },
    [VERDICT_OUTAGE] = { "problem", STYLE_BAD, EXIT_NO_ANSWER },
};

static void print_finding(json_object *out, enum style colour)
{
    printf("%s%-8s%s %-12s %s\n", style(colour), field(out, "verdict"), style(STYLE_PLAIN),
           field(out, "check"), field(out, "message"));
    if (json_get(out, "fix"))
        printf("%21s %sFix:%s %s\n", "", style(STYLE_BOLD), style(STYLE_PLAIN), field(out, "fix"));
}

void finding(struct doctor *doctor, enum verdict verdict, const char *fix, const char *format, ...)
{
    json_object *out = json_object_new_object();
    char message[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_add_text(out, "check", doctor->check);
    json_add_text(out, "verdict", verdicts[verdict].name);
    json_add_text(out, "message", message);
    json_add_text(out, "fix", fix);
    doctor->finding_count++;
    doctor->code = worse(doctor->code, verdicts[verdict].code);
    if (doctor->as_json)
        doctor->code = worse(doctor->code, print_json(out));
    else
        print_finding(out, verdicts[verdict].style);
    json_object_put(out);
    fflush(stdout);
}

bool doctor_get_listener(const struct doctor *doctor, size_t index, struct uri *uri)
{
    json_object *listener = json_at(json_get(doctor->daemon.status, "listeners"), index);
    struct error error;

    if (listener && !uri_parse(uri, field(listener, "uri"), &error))
        *uri = (struct uri){ .scheme = SCHEME_VARLINK }; /* its interface has gone */
    if (doctor->daemon.status)
        return listener != NULL;
    if (!doctor->config || index >= doctor->config->listener_count)
        return false;
    *uri = doctor->config->listeners[index].uri;
    return true;
}

static void check_daemon(struct doctor *doctor)
{
    struct asker *daemon = &doctor->daemon;
    const char *unit = instance_get()->unit;
    char fix[320];

    daemon->status = client_call(&daemon->client, "GetStatus", json_object_new_object());
    if (daemon->status) {
        daemon->client.extra_wait_ms = (uint64_t)json_get_int(daemon->status, "timeoutMs");
        doctor->config_file = field(daemon->status, "configFile");
        finding(doctor, VERDICT_OK, NULL, "%s %s is running", unit,
                field(daemon->status, "version"));
        return;
    }
    text_format(fix, sizeof fix,
                "run \"systemctl enable --now %s\"; if that fails, see "
                "\"journalctl -u %s\"",
                unit, unit);
    if (daemon->client.absent)
        finding(doctor, VERDICT_OUTAGE, fix, "%s is not running: nothing listens at %s", unit,
                instance_get()->socket);
    else
        finding(doctor, VERDICT_OUTAGE, fix, "%s", daemon->client.error.text);
}

static void check_config(struct doctor *doctor)
{
    struct error error;

    doctor->config = instance_load_config(doctor->config_file, &error);
    client_close(&doctor->daemon.client); /* docd ends it while many keys are read */
    if (doctor->config)
        finding(doctor, VERDICT_OK, NULL, "%s has no mistakes", doctor->config_file);
    else if (geteuid() != 0 && strstr(error.text, "Permission denied"))
        finding(doctor, VERDICT_SKIPPED, "run this as root to check the keys too", "%s",
                error.text);
    else if (strstr(error.text, "CREDENTIALS_DIRECTORY"))
        finding(doctor, VERDICT_SKIPPED, NULL, "only the service can read its systemd credentials");
    else
        finding(doctor, VERDICT_PROBLEM, "correct that, or docd will neither start nor reload",
                "%s", error.text);
}

static enum exit_code run(const struct command *command)
{
    static const struct {
        const char *name;
        void (*run)(struct doctor *doctor);
        bool is_for_the_machine; /* and so not for a gateway, or a second instance */
    } checks[] = {
        { "daemon", check_daemon, false },       { "config", check_config, false },
        { "nsswitch", check_nsswitch, true },    { "resolv_conf", check_resolv_conf, true },
        { "search", check_search, true },        { "listeners", check_listeners, false },
        { "clock", check_clock, false },         { "keys", check_keys, false },
        { "state", check_state, false },         { "gateway", check_gateway, false },
        { "upstreams", check_upstreams, false },
    };
    struct doctor doctor = { .as_json = command_flag(command, "--json"),
                             .config_file = instance_get()->config_file };

    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        doctor.check = checks[i].name;
        if (!checks[i].is_for_the_machine ||
            !(instance_get()->is_named || doctor_sees_only_a_gateway(&doctor)))
            checks[i].run(&doctor);
    }
    asker_close(&doctor.daemon);
    config_unref(doctor.config);
    return doctor.code;
}

const struct verb verb_doctor = {
    .name = "doctor",
    .arguments = "",
    .summary = "Find what leaks or breaks lookups, and say the fix",
    .help = "Checks the daemon, its configuration, nsswitch.conf, resolv.conf, port 53, the\n"
            "clock, key permissions, the OSCORE state and the upstreams, to which it sends a\n"
            "question; on a gateway, whether devices get through.\n"
            "It changes nothing. Run it as root to have the keys checked too.\n"
            "It exits 2 for a problem in the set-up, and 3 if docd or an upstream is down.\n",
    .flag_groups = FLAGS_JSON,
    .run = run,
};
