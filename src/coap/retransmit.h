/* When to repeat a confirmable message: CoAP's standard timer (RFC 7252 section 4.2). */
#ifndef DOC_COAP_RETRANSMIT_H
#define DOC_COAP_RETRANSMIT_H

#include <stdbool.h>
#include <stdint.h>

enum { DOC_COAP_ACK_TIMEOUT_MS = 2000, DOC_COAP_MAX_RETRANSMIT = 4 };

struct doc_retransmit {
    uint32_t wait_ms; /* from the last transmission to the next step */
    uint8_t left;
};

/* After the first transmission. `random` spreads the wait over 1 to 1.5 ACK timeouts. */
void doc_retransmit_start(struct doc_retransmit *r, uint32_t ack_timeout_ms, uint8_t random);
/* When the wait is over: true to send again and wait anew, false to give up. */
bool doc_retransmit_next(struct doc_retransmit *r);

#endif
