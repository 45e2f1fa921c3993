#include "daemon/control/varlink/report.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/control/statistics.h"
#include "daemon/control/varlink/answer.h"
#include "daemon/control/varlink/key_report.h"
#include "daemon/text/types.h"

enum { COSTLIEST_SHOWN = 10, CACHE_PAGE_BYTES = 16 * 1024 };

/* The client has another working directory. */
static void add_path(json_object *out, const char *key, const char *path)
{
    char directory[PATH_MAX];
    char absolute[2 * PATH_MAX];

    if (path && path[0] != '/' && getcwd(directory, sizeof directory)) {
        text_format(absolute, sizeof absolute, "%s/%s", directory, path);
        path = absolute;
    }
    json_add_text(out, key, path);
}

json_object *report_names(const struct names *names)
{
    json_object *out = json_object_new_array();
    char text[DOC_DNS_NAME_TEXT_MAX];

    for (size_t i = 0; i < names->count; i++) {
        doc_dns_name_to_text(text, names->items[i]);
        json_add_text(out, NULL, text);
    }
    return out;
}

static void add_last_error(json_object *out, const struct error *error, uint64_t when_ms)
{
    if (!error->text[0])
        return;
    json_add_text(out, "lastError", error->text);
    json_add_int(out, "lastErrorAgeSeconds", (now_ms() - when_ms) / 1000);
}

static json_object *describe_upstream(const struct upstream_status *status)
{
    static const char *const states[] = {
        [UPSTREAM_UNUSED] = "unused", [UPSTREAM_UP] = "up", [UPSTREAM_DOWN] = "down"
    };
    const struct upstream *upstream = status->upstream;
    json_object *out = json_object_new_object();

    json_add_text(out, "uri", upstream->config->uri.text);
    if (upstream->config->proxy)
        json_add_text(out, "proxy", upstream->config->proxy->text);
    json_add_text(out, "link", upstream->config->link[0] ? upstream->config->link : NULL);
    json_add(out, "domains", report_names(&upstream->config->domains));
    json_add_text(out, "protection", upstream->protection);
    json_add_text(out, "state", states[status->state]);
    if (upstream->rtt_ms)
        json_add_int(out, "rttMs", upstream->rtt_ms);
    add_last_error(out, &upstream->last_error, upstream->last_error_ms);
    if (upstream->last_failure != FAILURE_NONE)
        json_add_text(out, "lastErrorCode", failure_info(upstream->last_failure)->name);
    return out;
}

static json_object *each_upstream(const struct resolver *resolver,
                                  json_object *(*describe)(const struct upstream_status *status))
{
    json_object *out = json_object_new_array();
    struct upstream_status status;

    for (size_t i = 0; resolver_get_upstream(resolver, i, &status); i++)
        json_add(out, NULL, describe(&status));
    return out;
}

static const struct listener *find_listener(const struct service *service,
                                            const struct listen_config *config)
{
    const struct listener *listener;

    for (size_t i = 0; (listener = service->get_listener(service, i)); i++)
        if (listener->config == config)
            return listener;
    return NULL;
}

static json_object *describe_listeners(const struct service *service, const struct config *config)
{
    json_object *out = json_object_new_array();

    for (size_t i = 0; i < config->listener_count; i++) {
        json_object *listener = json_object_new_object();
        const struct listener *open = find_listener(service, &config->listeners[i]);
        json_add_text(listener, "uri", config->listeners[i].uri.text);
        json_add_bool(listener, "listening", open != NULL);
        if (open)
            add_last_error(listener, &open->last_error, open->last_error_ms);
        json_add(out, NULL, listener);
    }
    return out;
}

static json_object *describe_state(const struct sequence_settings *state)
{
    json_object *out = json_object_new_object();

    add_path(out, "directory", state->directory);
    if (access(state->directory, W_OK | X_OK) == 0)
        json_add_bool(out, "writable", true);
    else if (errno != ENOENT)
        json_add_bool(out, "writable", false);
    json_add_int(out, "instance", state->instance);
    json_add_int(out, "instanceCount", state->instance_count);
    return out;
}

json_object *report_status(const struct service *service)
{
    const struct config *config = resolver_get_config(service->resolver);
    json_object *out = json_object_new_object();
    struct user user;

    user_get_own(&user);
    json_add_text(out, "version", DOCD_VERSION);
    json_add_int(out, "pid", (uint64_t)getpid());
    json_add_int(out, "uptimeSeconds", (now_ms() - service->started_ms) / 1000);
    add_path(out, "configFile", config->path);
    json_add_text(out, "logLevel", log_level_to_text(log_get_level()));
    json_add_int(out, "timeoutMs", config->resolver.timeout_ms);
    json_add(out, "keys", key_report(config, &user));
    json_add(out, "oscoreState", describe_state(&config->resolver.state));
    json_add(out, "upstreams", each_upstream(service->resolver, describe_upstream));
    json_add(out, "listeners", describe_listeners(service, config));
    return out;
}

static json_object *add_counts(json_object *out, enum counter_group group,
                               const struct counts *counts)
{
    for (size_t i = 0; i < COUNTER_ROWS; i++)
        if (counter_rows[i].group == group)
            json_add_int(out, counter_rows[i].key, counts->of[i]);
    return out;
}

static void add_group(json_object *out, enum counter_group group, const struct counts *counts)
{
    json_add(out, counter_groups[group].key, add_counts(json_object_new_object(), group, counts));
}

static void add_endpoints(json_object *out, const struct service *service, enum counter_group group)
{
    json_object *all = json_object_new_array();

    for (size_t i = 0; statistics_uri(service, group, i); i++) {
        struct counts counts = statistics_of_endpoint(service, group, i);
        json_object *one = json_object_new_object();

        json_add_text(one, "uri", statistics_uri(service, group, i));
        add_counts(one, group, &counts);
        add_group(one, COUNTERS_TRAFFIC, &counts);
        json_add(all, NULL, one);
    }
    json_add(out, counter_groups[group].key, all);
}

static json_object *describe_costs(const struct costs *costs)
{
    json_object *all = json_object_new_array();
    struct name_cost ranked[COSTS_MAX];
    size_t count = costs_rank(costs, ranked);
    char name[DOC_DNS_NAME_TEXT_MAX];

    for (size_t i = 0; i < count && i < COSTLIEST_SHOWN; i++) {
        json_object *one = json_object_new_object();

        doc_dns_name_to_text(name, ranked[i].name);
        json_add_text(one, "name", name);
        json_add_int(one, "lookups", ranked[i].lookups);
        json_add_int(one, "bytes", ranked[i].bytes);
        json_add(all, NULL, one);
    }
    return all;
}

json_object *report_statistics(const struct service *service, bool privileged)
{
    struct counts counts = statistics_of_daemon(service);
    json_object *out = json_object_new_object();

    for (enum counter_group group = 0; group < COUNTERS_DAEMON_END; group++)
        add_group(out, group, &counts);
    add_endpoints(out, service, COUNTERS_UPSTREAM);
    add_endpoints(out, service, COUNTERS_LISTENER);
    if (privileged)
        json_add(out, "costliestNames", describe_costs(resolver_get_costs(service->resolver)));
    return out;
}

struct page {
    json_object *entries;
    size_t bytes;
};

static void add_to_page(void *user, const struct cached_answer *entry)
{
    struct page *page = user;

    json_add(page->entries, NULL, answer_describe_cached(entry));
    page->bytes += entry->len;
}

json_object *report_cache(const struct resolver *resolver, uint32_t cursor)
{
    struct page page = { json_object_new_array(), 0 };

    do
        cursor = resolver_scan_cache(resolver, cursor, add_to_page, &page);
    while (cursor != 0 && page.bytes < CACHE_PAGE_BYTES);

    json_object *out = json_wrap("entries", page.entries);

    if (cursor != 0)
        json_add_int(out, "nextCursor", cursor);
    return out;
}
