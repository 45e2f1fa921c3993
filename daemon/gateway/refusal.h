/* Unprotected responses that leave no state, and are never much larger than their request. */
#ifndef DOCD_GATEWAY_REFUSAL_H
#define DOCD_GATEWAY_REFUSAL_H

#include "daemon/gateway/gateway.h"

void respond_statelessly(struct gateway *gateway, const struct inbound *request,
                         struct doc_response response);
/* Also counts and logs it. */
void turn_away(struct gateway *gateway, const struct inbound *request, uint8_t code,
               const char *diagnostic);
/* Records why a client was refused, for `docctl status`, and logs it within bounds. */
void note_refusal(struct gateway *gateway, const struct inbound *request, const char *format, ...)
    PRINTF_LIKE(3);

#endif
