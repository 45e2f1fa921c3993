/* The running daemon: the resolver and the listeners that one configuration asks for. */
#ifndef DOCD_SERVICE_H
#define DOCD_SERVICE_H

#include "daemon/listen/listener.h"

/* Opens the sockets, gives up root, and says that it is ready. `path` is what a reload reads. */
struct service *service_start(struct config *config, const char *path, struct error *error);
void service_stop(struct service *service);

#endif
