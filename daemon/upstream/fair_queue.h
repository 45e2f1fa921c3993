/*
 * Lets the clients that wait for a link take turns, and the ports of one client among themselves,
 * so that a long queue of one delays nobody else.
 */
#ifndef DOCD_UPSTREAM_FAIR_QUEUE_H
#define DOCD_UPSTREAM_FAIR_QUEUE_H

#include <stdint.h>

enum { TURN_SLOTS = 256 };

/* Keyed hashes; the few that meet in a slot share their turns. */
struct turn_taker {
    uint16_t client, port;
};

/* Starts as all zeros. */
struct turns {
    uint32_t count;
    uint32_t client_last[TURN_SLOTS], port_last[TURN_SLOTS];
};

/* The next turn belongs to the highest claim. */
static inline uint64_t turns_claim(const struct turns *turns, struct turn_taker taker)
{
    uint32_t client_wait = turns->count - turns->client_last[taker.client % TURN_SLOTS];
    uint32_t port_wait = turns->count - turns->port_last[taker.port % TURN_SLOTS];

    return (uint64_t)client_wait << 32 | port_wait;
}

static inline void turns_take(struct turns *turns, struct turn_taker taker)
{
    turns->count++;
    turns->client_last[taker.client % TURN_SLOTS] = turns->count;
    turns->port_last[taker.port % TURN_SLOTS] = turns->count;
}

#endif
