#include "daemon/upstream/early_retry.h"

#include <sys/param.h>

enum {
    GAP_MIN_MS = 1000,
    GAPS_PER_TRY = 4,
    SPARE_TRIES = 3,
    TOGETHER_MS = 20, /* as A and AAAA come: one try does for both */
};

uint64_t hurry_advance(struct hurry *hurry, uint32_t timeout_ms, uint64_t due_ms)
{
    uint64_t now = now_ms(), gap_ms = MAX(timeout_ms, GAP_MIN_MS), price_ms = GAPS_PER_TRY * gap_ms;

    if (now < hurry->last_ms)
        return MIN(due_ms, hurry->last_ms);
    if (now < hurry->last_ms + TOGETHER_MS)
        return due_ms;
    uint64_t when_ms = MAX(now, hurry->last_ms + gap_ms);

    if (hurry->paid_ms > when_ms + SPARE_TRIES * price_ms)
        when_ms = hurry->paid_ms - SPARE_TRIES * price_ms;
    if (when_ms >= due_ms)
        return due_ms;
    hurry->last_ms = when_ms;
    hurry->paid_ms = MAX(hurry->paid_ms, when_ms) + price_ms;
    return when_ms;
}

void hurry_timer(struct hurry *hurry, uint32_t timeout_ms, struct timer *timer)
{
    uint64_t due_ms = timer_is_set(timer) ? timer->when_ms : UINT64_MAX;
    uint64_t when_ms = hurry_advance(hurry, timeout_ms, due_ms);

    if (when_ms < due_ms)
        timer_at(timer, when_ms);
}
