/* Whether docd is a gateway, and whether devices get through to it. */
#include <string.h>

#include "docctl/checks.h"

enum { QUIET_AFTER_S = 600, REFUSAL_RECENT_S = 3600 };

static bool is_for_devices(const struct uri *uri)
{
    return scheme_traits(uri->scheme) & (TRAIT_COAP | TRAIT_TLS);
}

static bool asks_a_gateway(const struct doctor *doctor)
{
    json_object *upstreams = json_get(doctor->daemon.status, "upstreams");

    for (size_t i = 0; i < json_count(upstreams); i++)
        if (strncasecmp(field(json_at(upstreams, i), "uri"), "coap", strlen("coap")) == 0)
            return true;
    for (size_t i = 0; doctor->config && i < doctor->config->upstream_count; i++)
        if (scheme_traits(doctor->config->upstreams[i].uri.scheme) & TRAIT_COAP)
            return true;
    return false;
}

bool doctor_sees_only_a_gateway(const struct doctor *doctor)
{
    bool serves_devices = false;
    struct uri uri;

    for (size_t i = 0; doctor_get_listener(doctor, i, &uri); i++) {
        if (uri.scheme == SCHEME_DNS && uri.port == scheme_default_port(SCHEME_DNS))
            return false;
        serves_devices |= is_for_devices(&uri);
    }
    return serves_devices && !asks_a_gateway(doctor);
}

static void check_has_keys(struct doctor *doctor, const struct listen_config *listener)
{
    bool is_configured = false;

    for (size_t i = 0; i < SECURITY_SETS; i++) {
        if (security_set(&listener->security, i)->count > 0)
            return;
        is_configured |= security_set(&listener->security, i)->configured;
    }
    if (is_configured)
        finding(doctor, VERDICT_WARNING, "run \"docctl device add NAME\"", "%s has no device yet",
                listener->uri.text);
}

static const char *advice_on_refusal(const char *refusal)
{
    if (strstr(refusal, "EDHOC") && strstr(refusal, "from outside"))
        return "if that is one of your devices, add its network to HandshakeFrom=";
    if (strstr(refusal, "from outside"))
        return "if that is one of your devices, add its network to Allow=";
    return "if that is one of your devices, compare its key with \"docctl devices\", or give it a "
           "new one";
}

static json_object *find_counts(json_object *statistics, const char *uri)
{
    json_object *listeners = json_get(statistics, "listeners");

    for (size_t i = 0; i < json_count(listeners); i++)
        if (json_text_is(json_at(listeners, i), "uri", uri))
            return json_at(listeners, i);
    return NULL;
}

static void check_traffic(struct doctor *doctor, json_object *listener, json_object *counts)
{
    const char *uri = field(listener, "uri"), *refusal = json_get_text(listener, "lastError");
    int64_t age = json_get_int(listener, "lastErrorAgeSeconds");
    int64_t uptime = json_get_int(doctor->daemon.status, "uptimeSeconds");
    char time[DURATION_TEXT_MAX];

    if (refusal && age < REFUSAL_RECENT_S)
        finding(doctor, VERDICT_WARNING, advice_on_refusal(refusal), "%s, %s ago: %s", uri,
                duration_text(age, time), refusal);
    else if (json_get_int(json_get(counts, "traffic"), "bytesReceived") == 0 &&
             uptime >= QUIET_AFTER_S)
        finding(doctor, VERDICT_WARNING,
                "if devices are trying, check their URI= and the firewalls on the way",
                "nothing has arrived at %s in %s", uri, duration_text(uptime, time));
    else
        finding(doctor, VERDICT_OK, NULL, "%s has had %" PRId64 " requests, and refused %" PRId64,
                uri, json_get_int(counts, "requests"), json_get_int(counts, "refused"));
}

void check_gateway(struct doctor *doctor)
{
    json_object *running = json_get(doctor->daemon.status, "listeners");
    json_object *statistics =
        running ? client_call(&doctor->daemon.client, "GetStatistics", json_object_new_object())
                : NULL;
    struct uri uri;

    for (size_t i = 0; doctor->config && i < doctor->config->listener_count; i++)
        check_has_keys(doctor, &doctor->config->listeners[i]);
    for (size_t i = 0; running && doctor_get_listener(doctor, i, &uri); i++) {
        json_object *listener = json_at(running, i);
        json_object *counts = find_counts(statistics, field(listener, "uri"));

        if (counts && is_for_devices(&uri))
            check_traffic(doctor, listener, counts);
    }
    json_object_put(statistics);
}
