/*
 * What a UDP datagram costs on IEEE 802.15.4 with 6LoWPAN, under the header sizes that Lenders et
 * al. measured (CoNEXT 2023). Other addressing modes, or link-layer security, move the limits.
 *
 * One frame counts as holding 127 - 63 = 64 bytes. Their data leaves 60 to 64 in doubt: 59 bytes
 * took one frame, but a 63-byte ServerHello took two, as it would if their sizes omit the checksum.
 */
#ifndef DOCD_TEXT_FRAMES_H
#define DOCD_TEXT_FRAMES_H

#include <stddef.h>

struct frames {
    size_t count;
    size_t bytes; /* of all frames, with their headers */
};

struct frames frames_for_payload(size_t udp_payload_len);

#endif
