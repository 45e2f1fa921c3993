/* The listener's own resources: DoC (RFC 9953), and /.well-known/core. */
#ifndef DOCD_GATEWAY_RESOURCE_H
#define DOCD_GATEWAY_RESOURCE_H

#include "daemon/gateway/call.h"

bool resource_is_discovery(const struct doc_request *request);

/* Ends the call, now or later. */
void resource_serve(struct call *call, struct doc_request *request);

#endif
