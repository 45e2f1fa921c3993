#include "src/coap/retransmit.h"

void doc_retransmit_start(struct doc_retransmit *r, uint32_t ack_timeout_ms, uint8_t random)
{
    r->wait_ms = ack_timeout_ms + ack_timeout_ms * random / 512;
    r->left = DOC_COAP_MAX_RETRANSMIT;
}

bool doc_retransmit_next(struct doc_retransmit *r)
{
    if (r->left == 0)
        return false;
    r->left--;
    r->wait_ms *= 2;
    return true;
}
