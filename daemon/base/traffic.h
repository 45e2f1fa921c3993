/* What listeners and upstreams report about their use of the link. */
#ifndef DOCD_TRAFFIC_H
#define DOCD_TRAFFIC_H

#include "daemon/base/base.h"

/* Bytes are UDP or TCP payload. Over TCP each message counts as a datagram. */
struct traffic {
    uint64_t bytes_sent, bytes_received;
    uint64_t datagrams_sent, datagrams_received;
    uint64_t handshakes, retransmissions;
};

/* One datagram, with its bytes split by layer. */
struct trace {
    bool sent;
    size_t dtls, quic, coap, oscore, dns; /* dtls stands for TLS too */
    const char *summary;                  /* such as "NON FETCH" or "DTLS handshake" */
};

typedef void trace_fn(void *user, const struct trace *datagram);

#endif
