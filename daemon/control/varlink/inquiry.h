/* io.docd.Query, from its parameters to its reply. docctl also runs it on a resolver of its own. */
#ifndef DOCD_CONTROL_VARLINK_INQUIRY_H
#define DOCD_CONTROL_VARLINK_INQUIRY_H

#include "daemon/resolve/host.h"
#include "daemon/text/json.h"

/* The caller's memory, which must not move. Zero it and set the first group of fields. */
struct inquiry {
    /* Takes over the reply, which may not be whole. It may free the inquiry. */
    void (*on_reply)(void *user, json_object *reply);
    void *user;
    uint64_t client; /* as in struct query */

    json_object *answer, *trace;
    uint64_t started_us;
    struct doc_dns_question question;
    struct address address; /* for a reverse lookup */
    struct lookup *lookup;
    struct host_lookup *host_lookup;
};

/* Returns the name of an invalid parameter, or NULL: then on_reply is called, perhaps at once. */
const char *inquiry_start(struct inquiry *inquiry, struct resolver *resolver,
                          json_object *parameters);
void inquiry_cancel(struct inquiry *inquiry);

#endif
