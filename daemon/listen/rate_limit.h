/*
 * RateLimit=. To most clients an error is a failed lookup, which they try again at once. So a
 * lookup over the limit is held until its turn, and even a refusal is held back for a while.
 */
#ifndef DOCD_LISTEN_RATE_LIMIT_H
#define DOCD_LISTEN_RATE_LIMIT_H

#include "daemon/base/loop.h"
#include "daemon/listen/accounts.h"
#include "daemon/listen/listener.h"

enum {
    RATE_HOLD_MS = 4000,         /* the longest; glibc asks again after 5 s */
    RATE_HOLDS_PER_DEVICE = 128, /* begun within that time */
    RATE_HOLDS_MAX = 2048,
};

enum rate_verdict {
    RATE_PASS,
    RATE_DELAY,  /* `resume` will be called when it is the lookup's turn */
    RATE_STALL,  /* its turn is too far off: `resume` will be called when it is time to refuse it */
    RATE_REFUSE, /* now: there is no room to hold it */
};

/* Lives inside a request, and starts zeroed. */
struct rate_hold {
    enum rate_verdict verdict;
    uint64_t turn_ms;
    struct timer timer;
    bool is_held;
    uint64_t charged_key, charged_us; /* the bucket that paid for the lookup, and how much */
};

/* The device is the account, or the IP address if that is NULL. Refusals are counted. */
enum rate_verdict rate_limit_check(struct rate_hold *hold, struct listener *listener,
                                   struct account *account, const struct address *from,
                                   void (*resume)(void *user), void *user);
/* The time until the lookup's turn, rounded up; 0 once that has come, or if it was never held. */
uint32_t rate_hold_wait_s(const struct rate_hold *hold);
/* For a lookup that has turned out to be the retry of another. */
void rate_limit_refund(const struct rate_hold *hold);
/* Call it when the hold resumes, or when the request ends. */
void rate_hold_end(struct rate_hold *hold);

/* Forgets what every device has used. */
void rate_limits_free(void);

#endif
