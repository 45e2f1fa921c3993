/* The two ends of a UDP datagram's way. */
#ifndef DOCD_NET_UDP_PEER_H
#define DOCD_NET_UDP_PEER_H

#include "daemon/base/address.h"

enum { UDP_DATAGRAM_MAX = 4096 }; /* longer ones are dropped */

struct udp_peer {
    struct address remote;
    struct address local; /* without a port */
    unsigned interface;
};

#endif
