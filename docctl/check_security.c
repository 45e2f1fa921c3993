/* What keys depend on: the clock, their files' permissions, and the OSCORE state. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "daemon/system/files.h"
#include "docctl/checks.h"
#include "docctl/instance.h"

#define EARLIEST_TIME 1735689600 /* 2025-01-01, before this program was written */

enum { KEY_FINDINGS_MAX = 8 };

/* Those of the upstreams, then of the listeners; NULL past the last. */
static const struct security *get_security(const struct config *config, size_t index)
{
    if (!config || index >= config->upstream_count + config->listener_count)
        return NULL;
    return index < config->upstream_count
               ? &config->upstreams[index].security
               : &config->listeners[index - config->upstream_count].security;
}

static bool checks_certificates(const struct config *config)
{
    const struct security *security;

    for (size_t i = 0; (security = get_security(config, i)); i++) {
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

    for (size_t i = 0; (security = get_security(config, i)); i++) {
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

void check_keys(struct doctor *doctor)
{
    struct key_audit audit = { .doctor = doctor };
    const struct security *security;

    for (size_t i = 0; (security = get_security(doctor->config, i)); i++) {
        for (size_t k = 0; k < security->oscore.count; k++)
            audit_key(&audit, security->oscore.items[k].path);
        for (size_t k = 0; k < security->edhoc.count; k++)
            audit_key(&audit, security->edhoc.items[k].path);
        for (size_t k = 0; k < security->group.count; k++)
            audit_key(&audit, security->group.items[k].sender.path);
        for (size_t k = 0; k < security->psk.count; k++)
            audit_key(&audit, security->psk.items[k].path);
        audit_key(&audit, security->credentials.private_key_path);
    }
    if (!doctor->config)
        finding(doctor, VERDICT_SKIPPED, NULL, "the configuration could not be read");
    else if (audit.exposed > KEY_FINDINGS_MAX)
        finding(doctor, VERDICT_PROBLEM, "the same for each", "and %zu more such keys",
                audit.exposed - KEY_FINDINGS_MAX);
    else if (audit.exposed == 0)
        finding(doctor, VERDICT_OK, NULL, "no key file is open to all users (%zu checked)",
                audit.files);
}

static bool has_oscore_key(const struct config *config, bool only_on_disk)
{
    const struct security *security;

    for (size_t i = 0; (security = get_security(config, i)); i++) {
        for (size_t k = 0; k < security->oscore.count; k++)
            if (!only_on_disk || !security->oscore.items[k].is_volatile)
                return true;
        /* In a group, only the gateway counts its messages. */
        for (size_t k = 0; k < security->group.count && !security->group.for_upstream; k++)
            if (!only_on_disk || !security->group.items[k].sender.is_volatile)
                return true;
    }
    return false;
}

static bool uses_oscore(const struct doctor *doctor)
{
    json_object *upstreams = json_get(doctor->daemon.status, "upstreams");

    for (size_t i = 0; i < json_count(upstreams); i++)
        if (strncmp(field(json_at(upstreams, i), "protection"), "OSCORE", strlen("OSCORE")) == 0)
            return true;
    return has_oscore_key(doctor->config, false);
}

/* A running daemon answers for itself: it has another user, and its own view of the mounts. */
static void judge_state(struct doctor *doctor, const char *directory, json_object *from_daemon)
{
    if (from_daemon ? !json_object_get_boolean(from_daemon) : !can_write_folder(directory)) {
        if (!from_daemon && errno == EACCES)
            finding(doctor, VERDICT_SKIPPED, "run this as root", "cannot try %s", directory);
        else
            finding(
                doctor, VERDICT_PROBLEM, "give it to docd's user on a writable disk, or use EDHOC=",
                "docd cannot write its OSCORE state in %s, so it will not use the keys", directory);
    } else if (path_is_in_memory(directory) && has_oscore_key(doctor->config, true)) {
        finding(doctor, VERDICT_PROBLEM, "put StateDirectory= on a disk, or use EDHOC=",
                "%s is lost at a reboot, so docd will not use the OSCORE keys", directory);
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
