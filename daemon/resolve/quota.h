/*
 * Room for open lookups. A client may hold no more than is still free, so whatever it does, others
 * find room; the same goes for each port within a client's allowance.
 */
#ifndef DOCD_RESOLVE_QUOTA_H
#define DOCD_RESOLVE_QUOTA_H

#include "daemon/base/base.h"

/* A lookup takes one unit, and so does the exchange that it starts, which may outlive it. */
enum { QUOTA_UNITS = 4096, QUOTA_SLOTS = 1024 };

/*
 * A device that joins a pending query starts no exchange, and draws on a quota of its own: a whole
 * fleet may wait for one dead name, and must leave room for other names.
 */
enum { QUOTA_JOINED_UNITS = 32768 };

/* Clients are counted by a keyed hash; the few that meet in a slot share an allowance. */
struct quota {
    unsigned used;
    uint16_t by_client[QUOTA_SLOTS], by_port[QUOTA_SLOTS];
};

struct quota_holder {
    uint16_t client_slot, port_slot;
    bool has_port;
};

struct quota_holder quota_holder(uint64_t client, uint16_t port);
bool quota_allows(const struct quota *quota, unsigned size, struct quota_holder holder,
                  unsigned units);
/* One unit. */
void quota_take(struct quota *quota, struct quota_holder holder);
void quota_release(struct quota *quota, struct quota_holder holder);

#endif
