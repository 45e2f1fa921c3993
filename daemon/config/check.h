/* Mistakes that lie between settings, or between sections. */
#ifndef DOCD_CONFIG_CHECK_H
#define DOCD_CONFIG_CHECK_H

#include "daemon/config/source.h"

/* Listeners past those of the source are defaults. */
bool config_check(const struct config *config, const struct source *source, struct error *error);

/* Whether plain DNS to this address would come back to docd. */
bool config_is_own_listener(const struct config *config, const struct address *address);

#endif
