/* Sockets that the service manager passed. They stay open, so that a reload can take them again. */
#ifndef DOCD_SYSTEM_ACTIVATION_H
#define DOCD_SYSTEM_ACTIVATION_H

#include "daemon/base/address.h"

bool activation_init(struct error *error);
void activation_fini(void);

/* These put a copy of the matching socket in *fd, or -1 with errno. False if none matches. */
bool activation_take(const struct address *address, int type, int *fd);
bool activation_take_unix(const char *path, int *fd);

/* Turns away the clients of each socket that has no open copy, who would otherwise wait in vain. */
void activation_refuse_unused(void);

#endif
