/* User=: giving up root, once the listeners are open. */
#ifndef DOCD_SYSTEM_PRIVILEGES_H
#define DOCD_SYSTEM_PRIVILEGES_H

#include "daemon/config/config.h"

/* Gives the user the folders that docd writes to, and becomes it. Without User= it does nothing. */
bool privileges_drop(const struct config *config, struct error *error);

#endif
