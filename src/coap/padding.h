/*
 * Padding inside a message's protection, as Location-Path options of zeros. Recipients ignore them
 * in anything but a 2.01 (RFC 7252 section 5.4), and no option with a number of its own could be as
 * short as one byte.
 */
#ifndef DOC_COAP_PADDING_H
#define DOC_COAP_PADDING_H

#include "src/wire/wire.h"

enum { DOC_COAP_PADDING = 8 };

struct doc_padding {
    bool is_on;
    uint8_t protection_len; /* what tags, signatures and DTLS are yet to add to the message */
};

/* How many more bytes a datagram could hold in as many IEEE 802.15.4 frames. */
size_t doc_padding_slack(size_t datagram_len);

/*
 * Pads a message that is whole but not yet sealed, and whose inner options start at options_pos.
 * One with no option from Uri-Path to Accept stays as it is: it holds no name.
 */
void doc_coap_pad(struct doc_writer *message, size_t options_pos,
                  const struct doc_padding *padding);

#endif
