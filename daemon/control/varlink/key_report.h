/* What GetStatus says of the keys. docctl makes the same from the files of a stopped daemon. */
#ifndef DOCD_CONTROL_VARLINK_KEY_REPORT_H
#define DOCD_CONTROL_VARLINK_KEY_REPORT_H

#include "daemon/config/config.h"
#include "daemon/system/user.h"
#include "daemon/text/json.h"

/* A KeyStatus. `reader` is who reads the files; NULL if that is not known. */
json_object *key_report(const struct config *config, const struct user *reader);

#endif
