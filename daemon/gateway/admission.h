/* From a new request to a call: removes OSCORE, turns strangers away, and picks the handler. */
#ifndef DOCD_GATEWAY_ADMISSION_H
#define DOCD_GATEWAY_ADMISSION_H

#include "daemon/gateway/gateway.h"

void admission_receive(struct gateway *gateway, const struct inbound *request);

#endif
