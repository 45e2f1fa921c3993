/* Replies to a call. */
#include "daemon/control/varlink/call.h"

#include <stdlib.h>
#include <string.h>

static void send_text(struct varlink_call *call, const char *text)
{
    size_t len = strlen(text) + 1;

    if (call->oneway)
        return;
    call->listener->traffic.bytes_sent += len;
    call->listener->traffic.datagrams_sent++;
    stream_write(call->stream, text, len);
}

/* False if an error had to go in the reply's place. */
static bool send_reply(struct varlink_call *call, json_object *reply)
{
    const char *text = json_format(reply);
    bool fits = text && strlen(text) < VARLINK_OUTPUT_MAX;

    send_text(call, fits ? text : "{\"error\":\"io.docd.OutOfMemory\",\"parameters\":{}}");
    json_object_put(reply);
    return fits;
}

static void end(struct varlink_call *call)
{
    json_object_put(call->message);
    call->message = call->parameters = NULL;
    call->cancel = NULL;
    call->pending = NULL;
    stream_hold(call->stream, false);
    stream_resume(call->stream);
}

void call_reply_more(struct varlink_call *call, json_object *parameters)
{
    json_object *reply = json_wrap("parameters", parameters);

    json_add_bool(reply, "continues", true);
    if (!send_reply(call, reply)) {
        call->oneway = true; /* nothing may follow an error */
        stream_finish(call->stream);
    }
}

void call_reply(struct varlink_call *call, json_object *parameters)
{
    send_reply(call, json_wrap("parameters", parameters));
    end(call);
}

void call_fail(struct varlink_call *call, const char *error, json_object *parameters)
{
    json_object *reply = json_object_new_object();

    json_add_text(reply, "error", error);
    json_add(reply, "parameters", parameters);
    send_reply(call, reply);
    end(call);
}

void call_fail_text(struct varlink_call *call, const char *error, const char *key, const char *text)
{
    json_object *parameters = json_object_new_object();

    if (key)
        json_add_text(parameters, key, text);
    call_fail(call, error, parameters);
}

void call_fail_parameter(struct varlink_call *call, const char *name)
{
    call_fail_text(call, "org.varlink.service.InvalidParameter", "parameter", name);
}

void call_fail_memory(struct varlink_call *call)
{
    call_reply(call, NULL);
}

void *call_defer(struct varlink_call *call, size_t size, void (*cancel)(struct varlink_call *call))
{
    call->pending = calloc(1, size);
    call->cancel = cancel;
    if (!call->pending)
        call_fail_memory(call);
    return call->pending;
}
