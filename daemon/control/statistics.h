/* The present value of each row of the counter table, for varlink and the metrics. */
#ifndef DOCD_CONTROL_STATISTICS_H
#define DOCD_CONTROL_STATISTICS_H

#include "daemon/base/counters.h"
#include "daemon/listen/listener.h"

/* An upstream or a listener. It has the rows of its own group and of COUNTERS_TRAFFIC. */
struct endpoint_counts {
    const char *uri;
    struct counts counts;
};

struct counts statistics_of_daemon(const struct service *service);
/* `group` is COUNTERS_UPSTREAM or COUNTERS_LISTENER. False past the last. */
bool statistics_of_endpoint(const struct service *service, enum counter_group group, size_t index,
                            struct endpoint_counts *out);

#endif
