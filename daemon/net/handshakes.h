/*
 * A server's unfinished handshakes, of any protocol. Each has cost it curve arithmetic and memory,
 * for a peer that has not yet shown a key. So each host, and each of its ports, may leave only so
 * many unfinished in a given time, and displaces only its own. One that ends with a known client is
 * free: a whole fleet may return through one NAT. An IPv6 host is a /64.
 */
#ifndef DOCD_NET_HANDSHAKES_H
#define DOCD_NET_HANDSHAKES_H

#include "daemon/base/address.h"
#include "daemon/base/rate.h"

enum {
    HANDSHAKES_HOST_BURST = 2048,
    HANDSHAKES_HOST_PER_S = 100,
    HANDSHAKES_PORT_BURST = 256, /* a proxy's clients share a port */
    HANDSHAKES_PORT_PER_S = 10,
    HANDSHAKES_CROWD = 16,       /* a host with this many open gives way to others */
    HANDSHAKE_GRACE_MS = 10000,  /* any other handshake is left this long to finish */
    HANDSHAKES_HOST_SLOTS = 4096 /* hosts that meet in a slot are counted as one */
};

/* Lives inside its owner. */
struct handshake {
    TAILQ_ENTRY(handshake) link;
    uint64_t host, port; /* keyed hashes */
    uint64_t began_us;
};

struct handshakes {
    TAILQ_HEAD(, handshake) oldest_first;
    size_t count, max;
    struct rate_table buckets;
    uint16_t by_host[HANDSHAKES_HOST_SLOTS];
};

/* For zeroed memory. */
void handshakes_init(struct handshakes *all, size_t max);
/* Remove each handshake first. */
void handshakes_fini(struct handshakes *all);

struct handshake handshake_from(const struct address *address, uint64_t now_us);

/*
 * Whether one more may begin, for a peer that has proved its address. If not, it is counted, and
 * the peer is to get no reply, so that it backs off. If *displaced is set, end that one first.
 */
bool handshakes_admit(struct handshakes *all, const struct handshake *newcomer,
                      struct handshake **displaced);
void handshakes_add(struct handshakes *all, struct handshake *handshake);
void handshakes_remove(struct handshakes *all, struct handshake *handshake, bool is_known);

/* The rates alone, for a server that keeps its handshakes itself. */
bool handshake_rate_take(struct rate_table *buckets, const struct handshake *newcomer);
void handshake_rate_refund(struct rate_table *buckets, const struct handshake *handshake);

#endif
