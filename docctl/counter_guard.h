/* Keeps "docctl query @URI" from counting beside a daemon that has the same OSCORE key. */
#ifndef DOCD_DOCCTL_COUNTER_GUARD_H
#define DOCD_DOCCTL_COUNTER_GUARD_H

#include "daemon/config/config.h"

/* For a config with one upstream that has such a key. `is_chosen`: by --state-directory. */
bool counter_guard_check(const struct config *config, bool is_chosen, struct error *error);

#endif
