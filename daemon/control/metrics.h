/* The counters in Prometheus's text format, version 0.0.4. */
#ifndef DOCD_CONTROL_METRICS_H
#define DOCD_CONTROL_METRICS_H

#include <stdio.h>

#include "daemon/listen/listener.h"

void metrics_write(FILE *out, const struct service *service);

#endif
