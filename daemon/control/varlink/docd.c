/* io.docd: lookups with their provenance, status and control. */
#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/control/health.h"
#include "daemon/control/varlink/answer.h"
#include "daemon/control/varlink/call.h"
#include "daemon/control/varlink/devices.h"
#include "daemon/control/varlink/docd_description.h"
#include "daemon/control/varlink/inquiry.h"
#include "daemon/control/varlink/links.h"
#include "daemon/control/varlink/report.h"
#include "daemon/text/types.h"

static void on_query_reply(void *user, json_object *reply)
{
    struct varlink_call *call = user;

    free(call->pending);
    call_reply(call, reply);
}

static void cancel_query(struct varlink_call *call)
{
    inquiry_cancel(call->pending);
    free(call->pending);
}

static void run_query(struct varlink_call *call)
{
    struct inquiry *inquiry = call_defer(call, sizeof *inquiry, cancel_query);
    if (!inquiry)
        return;
    inquiry->on_reply = on_query_reply;
    inquiry->user = call;
    inquiry->client = call->client;

    const char *invalid = inquiry_start(inquiry, call->service->resolver, call->parameters);
    if (invalid) {
        free(inquiry);
        call_fail_parameter(call, invalid);
    }
}

static void get_status(struct varlink_call *call)
{
    json_object *status = report_status(call->service);

    report_network(status, call->service);
    call_reply(call, status);
}

static void get_statistics(struct varlink_call *call)
{
    call_reply(call, report_statistics(call->service, call->privileged));
}

static void dump_cache(struct varlink_call *call)
{
    int64_t cursor = json_get_int(call->parameters, "cursor");

    if (cursor < 0 || cursor > UINT32_MAX)
        call_fail_parameter(call, "cursor");
    else
        call_reply(call, report_cache(call->service->resolver, (uint32_t)cursor));
}

static void list_devices(struct varlink_call *call)
{
    int64_t cursor = json_get_int(call->parameters, "cursor");

    if (cursor < 0 || cursor > INT32_MAX)
        call_fail_parameter(call, "cursor");
    else
        call_reply(call,
                   report_devices(resolver_get_config(call->service->resolver), (size_t)cursor));
}

static void on_health(void *user, const char *problem)
{
    struct varlink_call *call = user;
    json_object *out = json_object_new_object();

    json_add_bool(out, "healthy", problem == NULL);
    json_add_text(out, "reason", problem);
    free(call->pending);
    call_reply(call, out);
}

static void cancel_health(struct varlink_call *call)
{
    health_check_cancel(call->pending);
    free(call->pending);
}

static void check_health(struct varlink_call *call)
{
    struct health_check *check = call_defer(call, sizeof *check, cancel_health);

    if (!check)
        return;
    *check = (struct health_check){ .service = call->service, .done = on_health, .user = call };
    health_check_start(check);
}

static void flush_caches(struct varlink_call *call)
{
    resolver_flush(call->service->resolver);
    log_line(LOG_INFO, "flushed the cache on request");
    call_reply(call, json_object_new_object());
}

static void set_log_level(struct varlink_call *call)
{
    int level = log_level_from_text(json_get_text(call->parameters, "level"));

    if (level < 0) {
        call_fail_parameter(call, "level");
        return;
    }
    log_set_level(level);
    call_reply(call, json_object_new_object());
}

static void on_monitored_answer(void *user, const struct query *query, const struct answer *answer)
{
    json_object *out = json_object_new_object();

    answer_describe_question(out, &query->question);
    json_add_text(out, "device", query->device);
    answer_describe(out, answer);
    call_reply_more(user, json_wrap("answer", out));
}

static void cancel_monitor(struct varlink_call *call)
{
    resolver_unsubscribe(call->pending);
    free(call->pending);
}

static void monitor(struct varlink_call *call)
{
    if (!call->more || call->oneway) {
        call_fail_text(call, "org.varlink.service.ExpectedMore", NULL, NULL);
        return;
    }
    struct resolver_subscriber *subscriber = call_defer(call, sizeof *subscriber, cancel_monitor);
    if (!subscriber)
        return;
    subscriber->on_answer = on_monitored_answer;
    subscriber->user = call;
    resolver_subscribe(call->service->resolver, subscriber);
    call_reply_more(call, json_object_new_object());
}

/* A reload may close the very socket that asked for it, so it runs outside that one's callbacks. */
struct reload {
    struct reload_waiter waiter;
    struct timer timer;
    struct service *service;
    struct varlink_call *call; /* NULL once the connection has ended */
};

/* It goes ahead even so: a oneway caller does not wait. */
static void forget_caller(struct varlink_call *call)
{
    struct reload *reload = call->pending;

    reload->call = NULL;
}

static void on_reloaded(struct reload_waiter *waiter, const struct error *failure)
{
    struct reload *reload = CONTAINER_OF(waiter, struct reload, waiter);

    if (reload->call && failure)
        call_fail_text(reload->call, "io.docd.ReloadFailed", "reason", failure->text);
    else if (reload->call)
        call_reply(reload->call, json_object_new_object());
    timer_fini(&reload->timer);
    free(reload);
}

static void run_reload(void *user)
{
    struct reload *reload = user;

    reload->waiter.done = on_reloaded;
    reload->service->reload(reload->service, &reload->waiter);
}

static void start_reload(struct varlink_call *call)
{
    struct reload *reload = call_defer(call, sizeof *reload, forget_caller);
    if (!reload)
        return;
    reload->service = call->service;
    reload->call = call;
    if (timer_init(&reload->timer, run_reload, reload)) {
        timer_after(&reload->timer, 0);
    } else {
        free(reload);
        call_fail_memory(call);
    }
}

static const struct method methods[] = {
    { .name = "Query",
      .run = run_query,
      .parameters = { { "name", json_type_string, true },
                      { "type", json_type_string, false },
                      { "family", json_type_string, false },
                      { "search", json_type_boolean, false },
                      { "dnssec", json_type_boolean, false },
                      { "trace", json_type_boolean, false } } },
    { .name = "GetStatus", .run = get_status },
    { .name = "GetStatistics", .run = get_statistics },
    { .name = "CheckHealth", .run = check_health },
    { .name = "ListDevices",
      .run = list_devices,
      .privileged = true,
      .parameters = { { "cursor", json_type_int, false } } },
    { .name = "DumpCache",
      .run = dump_cache,
      .privileged = true,
      .parameters = { { "cursor", json_type_int, false } } },
    { .name = "FlushCaches", .run = flush_caches, .privileged = true },
    { .name = "Monitor", .run = monitor, .privileged = true },
    { .name = "SetLogLevel",
      .run = set_log_level,
      .privileged = true,
      .parameters = { { "level", json_type_string, true } } },
    { .name = "GetLinks", .run = method_get_links },
    { .name = "SetLink",
      .run = method_set_link,
      .privileged = true,
      .parameters = { { "interface", json_type_string, true },
                      { "program", json_type_string, false },
                      { "servers", json_type_array, false },
                      { "domains", json_type_array, false },
                      { "metric", json_type_int, false } } },
    { .name = "RevertLink",
      .run = method_revert_link,
      .privileged = true,
      .parameters = { { "interface", json_type_string, true },
                      { "program", json_type_string, false } } },
    { .name = "SetLinkUnprotected",
      .run = method_set_unprotected,
      .privileged = true,
      .parameters = { { "interface", json_type_string, true },
                      { "seconds", json_type_int, true } } },
    { .name = "Reload", .run = start_reload, .privileged = true },
};

const struct interface docd_interface = { "io.docd", docd_description, methods, COUNT_OF(methods) };
