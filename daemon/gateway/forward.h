/*
 * Between a client and the proxy. An origin sees all clients as one peer and could mix up their
 * transfers, so each request is made whole here first: Block1 is collected, and a Block2 follow-up
 * gets its body back.
 */
#ifndef DOCD_GATEWAY_FORWARD_H
#define DOCD_GATEWAY_FORWARD_H

#include "daemon/gateway/call.h"

/* Ends the call, now or later. */
void forward_serve(struct call *call, struct doc_request *request);

#endif
