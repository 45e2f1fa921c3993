/* A varlink call as a method sees it, and the tables that describe an interface. */
#ifndef DOCD_CONTROL_VARLINK_CALL_H
#define DOCD_CONTROL_VARLINK_CALL_H

#include "daemon/listen/listener.h"
#include "daemon/net/stream.h"
#include "daemon/text/json.h"

enum { VARLINK_OUTPUT_MAX = 2 * 1024 * 1024, VARLINK_PARAMETERS_MAX = 8 };

/* A connection has one of these, and so one open call at most. */
struct varlink_call {
    struct service *service;
    struct listener *listener;
    struct stream *stream;
    uint64_t client; /* as in struct query */
    bool privileged; /* the peer is root or our own user */

    json_object *message;    /* NULL between calls */
    json_object *parameters; /* checked against the method's table; may be NULL */
    bool oneway, more;

    /* From call_defer. */
    void (*cancel)(struct varlink_call *call);
    void *pending;
};

struct parameter {
    const char *name;
    json_type type;
    bool required;
};

struct method {
    const char *name;
    void (*run)(struct varlink_call *call);
    bool privileged;
    struct parameter parameters[VARLINK_PARAMETERS_MAX];
};

struct interface {
    const char *name;
    const char *description;
    const struct method *methods;
    size_t method_count;
};

extern const struct interface service_interface, resolve_interface, docd_interface;

/* Runs the method that call->message names, or refuses the call. */
void call_dispatch(struct varlink_call *call, const char *method);

/*
 * For a method that answers later: zeroed memory, which is also in call->pending and the method's
 * to free. `cancel` runs if the connection ends before the call. NULL: the call has failed.
 */
void *call_defer(struct varlink_call *call, size_t size, void (*cancel)(struct varlink_call *call));

/* All of these take over `parameters`, and all but the first end the call. */
void call_reply_more(struct varlink_call *call, json_object *parameters);
void call_reply(struct varlink_call *call, json_object *parameters);
void call_fail(struct varlink_call *call, const char *error, json_object *parameters);
/* An error with one string as its parameter, or with none if `key` is NULL. */
void call_fail_text(struct varlink_call *call, const char *error, const char *key,
                    const char *text);
void call_fail_parameter(struct varlink_call *call, const char *name);
void call_fail_memory(struct varlink_call *call);

#endif
