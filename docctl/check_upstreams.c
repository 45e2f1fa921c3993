/* Whether the upstreams answer, seen through the daemon, which has the keys and the sessions. */
#include <string.h>

#include "docctl/checks.h"
#include "docctl/diagnosis.h"
#include "docctl/print.h"

/* The root if the upstream is for every name. */
static const char *first_domain(json_object *upstream)
{
    const char *domain = json_object_get_string(json_at(json_get(upstream, "domains"), 0));

    return domain ? domain : ".";
}

static bool serves(json_object *upstream, const char *domain)
{
    json_object *domains = json_get(upstream, "domains");

    for (size_t i = 1; i < json_count(domains); i++)
        if (strcmp(json_object_get_string(json_at(domains, i)), domain) == 0)
            return true;
    return strcmp(first_domain(upstream), domain) == 0;
}

static bool is_first_for_its_domain(json_object *upstreams, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (serves(json_at(upstreams, i), first_domain(json_at(upstreams, index))))
            return false;
    return true;
}

/* A new name each time, since an answer from the cache proves nothing. */
static json_object *probe(struct doctor *doctor, const char *domain)
{
    json_object *parameters = json_object_new_object();
    char name[DOC_DNS_NAME_TEXT_MAX];

    text_format(name, sizeof name, "doctor-%08" PRIx32 ".%s", random_u32(),
                strcmp(domain, ".") == 0 ? "example" : domain);
    json_add_text(parameters, "name", name);
    json_add_text(parameters, "type", "TXT"); /* Families= may keep A or AAAA from the link */
    return asker_ask(&doctor->daemon, parameters);
}

static void judge_answering(struct doctor *doctor, json_object *upstream)
{
    const char *uri = field(upstream, "uri");
    struct error error;
    struct uri parsed;
    bool is_loopback = uri_parse(&parsed, uri, &error) && address_is_loopback(&parsed.address);

    if (!json_text_is(upstream, "protection", "none"))
        finding(doctor, VERDICT_OK, NULL, "%s answers, protected by %s", uri,
                field(upstream, "protection"));
    else if (json_get(upstream, "link") && json_count(json_get(upstream, "domains")) > 0)
        finding(doctor, VERDICT_OK, NULL, "%s answers for the domains of %s", uri,
                field(upstream, "link"));
    else if (json_get(upstream, "link"))
        finding(doctor, VERDICT_WARNING, "end it with \"docctl link unprotected IFACE off\"",
                "all names go to %s on %s, unprotected", uri, field(upstream, "link"));
    else if (is_loopback)
        finding(doctor, VERDICT_OK, NULL, "%s answers", uri);
    else
        finding(doctor, VERDICT_WARNING,
                doctor_sees_only_a_gateway(doctor)
                    ? "unless you trust that network, use tls://, or a resolver on this machine"
                    : "unless you trust that network, use coaps://, or coap:// with OSCORE=",
                "%s answers, but names travel there unprotected", uri);
}

static bool is_from_another(json_object *answer, const char *uri)
{
    return json_get(answer, "upstream") && !json_text_is(answer, "upstream", uri);
}

/* `answer` is that to this upstream's probe, or NULL for one that only stands by. */
static void judge(struct doctor *doctor, json_object *upstream, json_object *counts,
                  json_object *answer)
{
    const char *uri = field(upstream, "uri");
    const char *cause = json_get_text(upstream, "lastError");
    bool has_failed = json_text_is(answer, "outcome", "failed");
    char fix[512];

    /* The answer may be that of another upstream, which stood in. */
    diagnose(upstream, counts, has_failed && !is_from_another(answer, uri) ? answer : NULL, fix,
             sizeof fix);
    if (has_failed)
        finding(doctor, VERDICT_OUTAGE, fix, "%s does not resolve names: %s", uri,
                outcome_text(answer));
    else if (json_text_is(upstream, "state", "down"))
        finding(doctor, VERDICT_OUTAGE, fix, "%s is down: %s", uri,
                cause ? cause : "it does not answer");
    else if (json_text_is(upstream, "state", "up"))
        judge_answering(doctor, upstream);
    else if (answer)
        finding(doctor, VERDICT_OUTAGE, fix, "%s was silent, and another stood in", uri);
    else
        finding(doctor, VERDICT_SKIPPED, NULL, "%s stands by, and has not been needed", uri);
}

static void check_upstream(struct doctor *doctor, json_object *upstreams, size_t index)
{
    struct docd_client *client = &doctor->daemon.client;
    json_object *answer = is_first_for_its_domain(upstreams, index)
                              ? probe(doctor, first_domain(json_at(upstreams, index)))
                              : NULL;
    json_object *status = client_call(client, "GetStatus", json_object_new_object());
    json_object *upstream = json_at(json_get(status, "upstreams"), index);
    json_object *statistics = client_call(client, "GetStatistics", json_object_new_object());

    if (upstream)
        judge(doctor, upstream, json_at(json_get(statistics, "upstreams"), index), answer);
    else
        finding(doctor, VERDICT_OUTAGE, "run this again", "docd stopped or reloaded meanwhile");
    json_object_put(statistics);
    json_object_put(status);
    json_object_put(answer);
}

void check_upstreams(struct doctor *doctor)
{
    json_object *status = doctor->daemon.status;
    json_object *upstreams = json_get(status, "upstreams");

    if (status ? json_count(upstreams) == 0 : doctor->config && doctor->config->upstream_count == 0)
        finding(doctor, VERDICT_PROBLEM,
                doctor_sees_only_a_gateway(doctor)
                    ? "add an [Upstream] section for a DNS server, such as URI=dns://127.0.0.1"
                    : "add an [Upstream] section; \"docctl discover ADDRESS\" prints one",
                "%s names no upstream, so only local names resolve", doctor->config_file);
    else if (!status)
        finding(doctor, VERDICT_SKIPPED, NULL, "only a running docd can try them");
    for (size_t i = 0; i < json_count(upstreams); i++)
        check_upstream(doctor, upstreams, i);
}
