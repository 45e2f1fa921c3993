/* The present value of each row of the counter table, for varlink and the metrics. */
#ifndef DOCD_CONTROL_STATISTICS_H
#define DOCD_CONTROL_STATISTICS_H

#include "daemon/base/counters.h"
#include "daemon/listen/listener.h"

struct counts statistics_of_daemon(const struct service *service);

/* Of an upstream or a listener: `group` is COUNTERS_UPSTREAM or COUNTERS_LISTENER. */

/* NULL past the last. */
const char *statistics_uri(const struct service *service, enum counter_group group, size_t index);
/* The rows of its group, and those of COUNTERS_TRAFFIC. */
struct counts statistics_of_endpoint(const struct service *service, enum counter_group group,
                                     size_t index);

#endif
