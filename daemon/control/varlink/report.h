/* What io.docd tells of the daemon: its status, its counters and its cache. */
#ifndef DOCD_CONTROL_VARLINK_REPORT_H
#define DOCD_CONTROL_VARLINK_REPORT_H

#include "daemon/listen/listener.h"
#include "daemon/text/json.h"

json_object *report_status(const struct service *service);
/* Only a privileged caller is told of names. */
json_object *report_statistics(const struct service *service, bool privileged);
/* One page of the cache. The first has cursor 0. */
json_object *report_cache(const struct resolver *resolver, uint32_t cursor);

json_object *report_names(const struct names *names);

#endif
