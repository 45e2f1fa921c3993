/* What io.docd tells of a gateway's devices. */
#ifndef DOCD_CONTROL_VARLINK_DEVICES_H
#define DOCD_CONTROL_VARLINK_DEVICES_H

#include "daemon/config/config.h"
#include "daemon/text/json.h"

/* One page of those that have a key or have been heard. The first has cursor 0. */
json_object *report_devices(const struct config *config, size_t cursor);

#endif
