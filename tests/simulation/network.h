/*
 * A device's link to its server, on the fake clock. The server is the real gateway, or for dns://
 * the model in dns_server.h, which the gateway too asks, without delay or loss.
 */
#ifndef TESTS_SIMULATION_NETWORK_H
#define TESTS_SIMULATION_NETWORK_H

#include "daemon/base/base.h"

#define SERVER "192.0.2.9"
#define GATEWAYS_DNS "192.0.2.53"

enum outage { OUTAGE_NONE, OUTAGE_SILENT, OUTAGE_CLOSED_PORT, OUTAGE_NO_ROUTE, OUTAGE_KINDS };

/* Change it at any time. 0 turns each thing off. */
extern struct link {
    uint32_t round_trip_ms;
    unsigned loss_percent, burst_percent; /* the latter: that a loss is followed by another */
    uint32_t bits_per_s, queue_ms;        /* a longer queue drops */
    uint32_t wake_ms;                     /* for a radio that has been idle for 5 s */
    uint32_t nat_timeout_ms;
    size_t mtu;

    /* What the device has sent, and what was sent to it, with IPv4 and UDP headers. */
    uint64_t datagrams, bytes;
} link_state;

void network_reset(uint64_t run);
/* Checks that no socket is left open. */
void network_end(void);
uint32_t draw(uint32_t bound);

void link_set_outage(enum outage outage);
/* The NAT forgets its mappings; or the device gets another address, and netlink says so. */
void link_rebind(void);
void link_renumber(void);

#endif
