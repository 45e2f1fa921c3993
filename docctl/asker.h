/* Runs io.docd.Query in the daemon, or on a resolver in this process, with the same replies. */
#ifndef DOCD_DOCCTL_ASKER_H
#define DOCD_DOCCTL_ASKER_H

#include "docctl/client.h"
#include "docctl/settings.h"

/* Start from a zeroed one. */
struct asker {
    struct docd_client client;
    json_object *status; /* the daemon's */
    struct resolver *resolver;
};

/* These complain of a failure. Close the asker either way. */
enum exit_code asker_open_daemon(struct asker *asker);
enum exit_code asker_open_direct(struct asker *asker, const struct settings *settings,
                                 const char *uri);
void asker_close(struct asker *asker);

/* Takes over the parameters, and returns the Answer for the caller to put; or complains. */
json_object *asker_ask(struct asker *asker, json_object *parameters);

#endif
