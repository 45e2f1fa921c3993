/* A blocking varlink client for the daemon's io.docd. */
#ifndef DOCD_DOCCTL_CLIENT_H
#define DOCD_DOCCTL_CLIENT_H

#include "docctl/output.h"

enum { CLIENT_TIMEOUT_MS = 30000 };

/* A zeroed client connects when it is first used. */
struct docd_client {
    FILE *in;
    uint64_t extra_wait_ms; /* for calls that wait for the network */
    bool more;              /* calls ask for several replies, and wait for ever */

    /* After a failure: */
    struct error error;
    enum exit_code code;
    bool absent; /* there is no daemon */
};

/* Takes over the parameters. Returns those of the reply, for the caller to put; or NULL. */
json_object *client_call(struct docd_client *client, const char *method, json_object *parameters);
json_object *client_next_reply(struct docd_client *client);
void client_close(struct docd_client *client);

/* One call on a connection of its own. It complains of a failure, and sets *code either way. */
json_object *client_ask(const char *method, json_object *parameters, enum exit_code *code);
/* The same for a call without parameters, whose reply goes to `print`. */
enum exit_code client_show(const char *method, enum exit_code (*print)(json_object *reply));
/* The same for a call with pages. `visit` gets each item of their array `key`, until it fails. */
enum exit_code client_each(const char *method, const char *key,
                           enum exit_code (*visit)(void *user, json_object *item), void *user);
/* The same for a call whose reply is empty. */
enum exit_code client_order(const char *method, json_object *parameters);

#endif
