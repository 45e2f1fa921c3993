/* What keys depend on: the clock, their files, and the OSCORE state. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "daemon/config/audit.h"
#include "daemon/system/files.h"
#include "docctl/checks.h"
#include "docctl/instance.h"
#include "docctl/setup.h"

#define EARLIEST_TIME 1735689600 /* 2025-01-01, before this program was written */

enum { KEY_FINDINGS_MAX = 8 };

static bool checks_certificates(const struct config *config)
{
    const struct security *security;

    for (size_t i = 0; (security = config_security(config, i)); i++) {
        bool is_tls_client =
            i < config->upstream_count &&
            (scheme_traits(upstream_config_next_hop(&config->upstreams[i])->scheme) & TRAIT_TLS);
        if (security->credentials.authorities || (is_tls_client && security->psk.count == 0))
            return true;
    }
    return false;
}

static bool has_certificate_out_of_date(const struct config *config)
{
    const struct security *security;

    for (size_t i = 0; (security = config_security(config, i)); i++) {
        const X509 *own = sk_X509_value(security->credentials.chain, 0);
        if (own && (X509_cmp_current_time(X509_get0_notBefore(own)) > 0 ||
                    X509_cmp_current_time(X509_get0_notAfter(own)) < 0))
            return true;
    }
    return false;
}

void check_clock(struct doctor *doctor)
{
    static const char fix[] = "set the clock, and give the time server as an address, not a name";
    time_t now = time(NULL);
    char date[32] = "";
    struct tm fields;

    if (gmtime_r(&now, &fields))
        strftime(date, sizeof date, "%Y-%m-%d", &fields);
    if (now < EARLIEST_TIME && checks_certificates(doctor->config))
        finding(doctor, VERDICT_PROBLEM, fix, "the clock says %s, so certificates are refused",
                date);
    else if (now < EARLIEST_TIME)
        finding(doctor, VERDICT_WARNING, fix,
                "the clock says %s; OSCORE, EDHOC and PSK work, but certificates would not", date);
    else if (has_certificate_out_of_date(doctor->config))
        finding(doctor, VERDICT_PROBLEM, "renew the certificate, or set the clock",
                "the clock says %s, when docd's own Certificate= is not valid", date);
    else
        finding(doctor, VERDICT_OK, NULL, "the clock says %s", date);
}

struct key_audit {
    struct doctor *doctor;
    const char *last_path;
    size_t files, exposed;
};

static void audit_key(struct key_audit *audit, const char *path)
{
    char fix[PATH_MAX + 64];
    struct stat file;

    if (!path || (audit->last_path && strcmp(path, audit->last_path) == 0))
        return;
    audit->last_path = path;
    audit->files++;
    if (stat(path, &file) != 0 || !(file.st_mode & (S_IROTH | S_IWOTH)) ||
        ++audit->exposed > KEY_FINDINGS_MAX)
        return;
    text_format(fix, sizeof fix, "chown root:docd and chmod 640 %s", path);
    finding(audit->doctor, VERDICT_PROBLEM, fix, "by its mode, every user can %s the key %s",
            file.st_mode & S_IROTH ? "read" : "change", path);
}

static void audit_modes(struct key_audit *audit)
{
    const struct security *security;

    for (size_t i = 0; (security = config_security(audit->doctor->config, i)); i++) {
        for (size_t kind = 0; kind < SECURITY_SETS; kind++) {
            const struct key_set *set = security_set(security, kind);

            for (size_t k = 0; k < set->count; k++)
                audit_key(audit, key_set_path(set, k));
        }
        for (size_t k = 0; k < security->edhoc.own_count; k++)
            if (security->edhoc.own[k].has_own_file)
                audit_key(audit, security->edhoc.own[k].key.path);
        audit_key(audit, security->credentials.private_key_path);
    }
    if (audit->exposed > KEY_FINDINGS_MAX)
        finding(audit->doctor, VERDICT_PROBLEM, "the same for each", "and %zu more such keys",
                audit->exposed - KEY_FINDINGS_MAX);
}

static void audit_gateway_keys(struct doctor *doctor)
{
    for (size_t i = 0; i < doctor->config->listener_count; i++) {
        const struct edhoc_keys *keys = &doctor->config->listeners[i].security.edhoc;

        if (keys->own_count > 0 && !keys->own[0].has_own_file &&
            keys->own[0].key.flags.is_skippable)
            finding(doctor, VERDICT_WARNING,
                    "run \"docctl gateway-key\" to give it a file of its own",
                    "the gateway's EDHOC key is only in devices' files, such as %s, and goes "
                    "with the last of them",
                    keys->own[0].key.path);
    }
}

static void report_skipped(struct doctor *doctor, const struct config *config, const char *as)
{
    static const char fix[] = "correct or remove the file, and reload; for a lack of permission, "
                              "chgrp it to docd's group and chmod 640 it";
    size_t count = config_count_skipped(config);

    for (size_t i = 0; i < count && i < KEY_FINDINGS_MAX; i++)
        finding(doctor, VERDICT_PROBLEM, fix, "%s skips %s", as, config_skipped(config, i));
    if (count > KEY_FINDINGS_MAX)
        finding(doctor, VERDICT_PROBLEM, "the same for each", "and %zu more",
                count - KEY_FINDINGS_MAX);
}

/* Root can read every file, so it has to try again as docd's user. */
static void audit_loading(struct doctor *doctor)
{
    struct user user;
    struct error error;
    char as[sizeof user.name + 32];

    if (!(setup_get_reader(json_get(doctor->daemon.status, "keys"), &user) ||
          config_find_reader(doctor->config, &user)) ||
        !user_assume(&user)) {
        report_skipped(doctor, doctor->config, "docd");
        return;
    }
    struct config *config = instance_load_config(doctor->config_file, &error);

    user_resume();
    text_format(as, sizeof as, "as the user %s, docd", user.name);
    if (config)
        report_skipped(doctor, config, as);
    else
        finding(doctor, doctor->config->resolver.user ? VERDICT_WARNING : VERDICT_PROBLEM,
                "chgrp the file to docd's group, and chmod 640 it", "%s cannot %s: %s", as,
                doctor->config->resolver.user ? "reload" : "start or reload", error.text);
    config_unref(config);
}

void check_keys(struct doctor *doctor)
{
    struct key_audit audit = { .doctor = doctor };
    size_t findings_before = doctor->finding_count;
    struct error error;

    if (!doctor->config) {
        finding(doctor, VERDICT_SKIPPED, NULL, "the configuration could not be read");
        return;
    }
    audit_loading(doctor);
    audit_modes(&audit);
    audit_gateway_keys(doctor);
    if (!config_check_secret_lengths(doctor->config, &error))
        finding(doctor, VERDICT_WARNING, "make a new key with \"docctl keygen\"", "%s", error.text);
    if (doctor->finding_count == findings_before)
        finding(doctor, VERDICT_OK, NULL, "no key file is open to all users (%zu checked)",
                audit.files);
}

static bool uses_oscore(const struct doctor *doctor)
{
    json_object *upstreams = json_get(doctor->daemon.status, "upstreams");

    for (size_t i = 0; i < json_count(upstreams); i++)
        if (strncmp(field(json_at(upstreams, i), "protection"), "OSCORE", strlen("OSCORE")) == 0)
            return true;
    return config_find_counted_key(doctor->config, false) ||
           config_find_counted_key(doctor->config, true);
}

/* A running daemon answers for itself: it has another user, and its own view of the mounts. */
static void judge_state(struct doctor *doctor, const char *directory, json_object *from_daemon)
{
    struct error error;

    if (from_daemon ? !json_object_get_boolean(from_daemon) : !can_write_folder(directory)) {
        if (!from_daemon && errno == EACCES)
            finding(doctor, VERDICT_SKIPPED, "run this as root", "cannot try %s", directory);
        else
            finding(
                doctor, VERDICT_PROBLEM, "give it to docd's user on a writable disk, or use EDHOC=",
                "docd cannot write its OSCORE state in %s, so it will not use the keys", directory);
    } else if (path_is_in_memory(directory) && config_find_counted_key(doctor->config, false)) {
        finding(doctor, VERDICT_PROBLEM, "put StateDirectory= on a disk, or use EDHOC=",
                "%s is lost at a reboot, so docd will not use the OSCORE keys", directory);
    } else if (doctor->config && !config_check_state_lasts(doctor->config, &error)) {
        finding(doctor, VERDICT_PROBLEM, "use EDHOC=, or put StateDirectory= on a disk", "%s",
                error.text);
    } else {
        finding(doctor, VERDICT_OK, NULL, "OSCORE state can be written in %s", directory);
    }
}

void check_state(struct doctor *doctor)
{
    json_object *state = json_get(doctor->daemon.status, "oscoreState");

    if (!uses_oscore(doctor) && doctor->config)
        finding(doctor, VERDICT_OK, NULL, "no key needs OSCORE state");
    else if (!uses_oscore(doctor))
        finding(doctor, VERDICT_SKIPPED, NULL, "the configuration could not be read");
    else if (state)
        judge_state(doctor, field(state, "directory"), json_get(state, "writable"));
    else if (doctor->config)
        judge_state(doctor, doctor->config->resolver.state.directory, NULL);
}
