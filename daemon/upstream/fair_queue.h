/*
 * Lets the clients that wait for a link take turns, and the ports of one client among themselves,
 * so that a long queue of one delays nobody else.
 */
#ifndef DOCD_UPSTREAM_FAIR_QUEUE_H
#define DOCD_UPSTREAM_FAIR_QUEUE_H

#include <stdint.h>

enum { FLOW_SLOTS = 256 };

/* Keyed hashes; the few that meet in a slot share their turns. */
struct flow {
    uint16_t client, port;
};

/* Starts as all zeros. */
struct fair_queue {
    uint32_t count;
    uint32_t client_last[FLOW_SLOTS], port_last[FLOW_SLOTS];
};

/* The next turn belongs to the highest claim. */
static inline uint64_t fair_queue_priority(const struct fair_queue *turns, struct flow flow)
{
    uint32_t client_wait = turns->count - turns->client_last[flow.client % FLOW_SLOTS];
    uint32_t port_wait = turns->count - turns->port_last[flow.port % FLOW_SLOTS];

    return (uint64_t)client_wait << 32 | port_wait;
}

static inline void fair_queue_serve(struct fair_queue *turns, struct flow flow)
{
    turns->count++;
    turns->client_last[flow.client % FLOW_SLOTS] = turns->count;
    turns->port_last[flow.port % FLOW_SLOTS] = turns->count;
}

#endif
