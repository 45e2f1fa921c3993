/*
 * Tries to a server that is down back off, yet a new lookup should find out at once that it is
 * back. This rations such early tries, so that many lookups do not flood the link.
 */
#ifndef DOCD_UPSTREAM_EARLY_RETRY_H
#define DOCD_UPSTREAM_EARLY_RETRY_H

#include "daemon/base/loop.h"

/* Starts as all zeros. */
struct hurry {
    uint64_t last_ms; /* the latest early try, which may be yet to come */
    uint64_t paid_ms; /* when the ration is whole again */
};

/*
 * When a try that is due at `due_ms` may go instead. Early tries are a second apart, or one
 * retransmission timeout if that is longer; after four in a row, four times as far.
 */
uint64_t hurry_advance(struct hurry *hurry, uint32_t timeout_ms, uint64_t due_ms);
/* The same for a timer. One that is stopped is never due. */
void hurry_timer(struct hurry *hurry, uint32_t timeout_ms, struct timer *timer);

#endif
