/*
 * What the process knows of each OSCORE key. There is one device for a key, however many listeners
 * and reloads name it, because a second replay window would let a response nonce be used twice.
 */
#ifndef DOCD_GATEWAY_DEVICES_H
#define DOCD_GATEWAY_DEVICES_H

#include <sys/queue.h>

#include "daemon/base/table.h"
#include "daemon/keys/sequence.h"
#include "src/server/guard.h"

/* Someone who waits for a sequence number. */
struct device_waiter {
    TAILQ_ENTRY(device_waiter) link;
    void (*ready)(struct device_waiter *waiter);
    bool waiting;
};

struct device {
    struct table_node node;
    unsigned references;
    uint64_t id; /* random */
    struct oscore_key key;
    struct doc_guard guard;
    struct doc_arrival last_echo;  /* now_ms is 0 if there has been none */
    struct sequence *sequence;     /* NULL until a number is needed */
    bool is_ephemeral, is_retired; /* made by EDHOC; and its session has ended */
    uint64_t next_ephemeral;       /* in place of `sequence` */
    uint64_t unchallenged_from;    /* above every number that was challenged */
    uint64_t replay_bucket;        /* for the numbers that recorded requests can make us spend */
    TAILQ_HEAD(, device_waiter) waiters;
};

/* The device of this key, if it has one already. It takes no reference. */
struct device *device_find(const struct oscore_key *key);
/* The device of this key, which is copied if it is new. NULL when out of memory. */
struct device *device_get(const struct oscore_key *key);
/* For a key that EDHOC has just made, which needs neither saved state nor an Echo. */
struct device *device_get_ephemeral(const struct oscore_key *key);
/* Both take NULL. */
struct device *device_ref(struct device *device);
void device_unref(struct device *device);

/* Whether the device has lately shown, by an Echo, that it is at this address. */
bool device_is_at(const struct device *device, const struct doc_arrival *arrival);

/* A Partial IV of our own. Logs why when it fails. */
enum sequence_result device_next_piv(struct device *device,
                                     const struct sequence_settings *settings,
                                     struct doc_oscore_field *piv);
/* After SEQUENCE_WAIT. The waiter holds a reference to the device, and is called once. */
void device_wait(struct device *device, struct device_waiter *waiter);
void device_stop_waiting(struct device *device, struct device_waiter *waiter);

#endif
