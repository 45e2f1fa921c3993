#include "daemon/text/frames.h"

enum {
    FRAME_MAX = 127,
    LINK_HEADER = 21,
    IP_UDP_HEADERS = 42, /* compressed */
    /* RFC 4944 section 5.3: every fragment but the last holds a multiple of eight bytes. */
    FIRST_HEADERS = LINK_HEADER + 4 + IP_UDP_HEADERS,
    LATER_HEADERS = LINK_HEADER + 5,
    FIRST_PAYLOAD = (FRAME_MAX - FIRST_HEADERS) / 8 * 8,
    LAST_PAYLOAD = FRAME_MAX - LATER_HEADERS,
    MIDDLE_PAYLOAD = LAST_PAYLOAD / 8 * 8,
};

struct frames frames_for_payload(size_t udp_payload_len)
{
    size_t whole = LINK_HEADER + IP_UDP_HEADERS + udp_payload_len;
    if (whole <= FRAME_MAX)
        return (struct frames){ 1, whole };

    size_t later = 1;
    for (size_t left = udp_payload_len - FIRST_PAYLOAD; left > LAST_PAYLOAD; left -= MIDDLE_PAYLOAD)
        later++;
    return (struct frames){ 1 + later, FIRST_HEADERS + later * LATER_HEADERS + udp_payload_len };
}
