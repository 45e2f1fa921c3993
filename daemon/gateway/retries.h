/*
 * A stub sends each retry as a new request, with a new token and sequence number. This finds the
 * pending call that it repeats, so that a slow lookup takes one slot and is answered once.
 *
 * A retry with an empty No-Response option (RFC 7967) says that it is one. It gets 5.03 at once,
 * and the answer goes to the request that was held first. Without the option, a retry looks like a
 * separate request for the same thing, and is only taken for one where that is hardly in doubt.
 */
#ifndef DOCD_GATEWAY_RETRIES_H
#define DOCD_GATEWAY_RETRIES_H

#include "daemon/gateway/call.h"

/*
 * For a call whose question has been read. True if it was a retry, and has ended. Otherwise later
 * retries will find it, until it ends or retries_forget is called.
 */
bool retries_absorb(struct call *call);
void retries_forget(struct call *call);

#endif
