/* The methods of io.docd that concern links. */
#ifndef DOCD_CONTROL_VARLINK_LINKS_H
#define DOCD_CONTROL_VARLINK_LINKS_H

#include "daemon/control/varlink/call.h"

void method_get_links(struct varlink_call *call);
void method_set_link(struct varlink_call *call);
void method_revert_link(struct varlink_call *call);
void method_set_unprotected(struct varlink_call *call);

/* Adds what the network has changed to a reply: `unprotected` and `nat64Prefix`. */
void report_network(json_object *out, const struct service *service);

#endif
