#include "daemon/listen/rate_limit.h"

#include <string.h>

#include "daemon/base/counters.h"
#include "daemon/base/log.h"

static const struct rate hold_rate = { RATE_HOLDS_PER_DEVICE,
                                       RATE_HOLD_MS *UINT64_C(1000) / RATE_HOLDS_PER_DEVICE };

static struct rate_table buckets;
static size_t hold_count;

/* Listeners with the same limit share a device's bucket, and a reload that keeps it keeps that. */
static uint64_t key_of(struct rate rate, const struct account *account, const struct address *from)
{
    uint64_t parts[] = { rate.burst, rate.interval_us, (uintptr_t)account, 0, 0 };
    uint8_t address[ADDRESS_KEY_LEN];

    if (!account) {
        address_key(from, address);
        memcpy(&parts[3], address, 2 * sizeof parts[3]);
    }
    return hash_bytes(parts, sizeof parts);
}

static bool has_room(uint64_t key, uint64_t now)
{
    return hold_count < RATE_HOLDS_MAX &&
           rate_take(hold_rate, rate_table_bucket(&buckets, ~key, now), now);
}

static void charge(struct rate_hold *hold, struct rate rate, uint64_t key, uint64_t *bucket,
                   uint64_t now)
{
    rate_charge(rate, bucket, now);
    hold->charged_key = key;
    hold->charged_us = rate.interval_us;
}

static void note_refusal(struct listener *listener, struct account *account,
                         const struct address *from)
{
    char address[ADDRESS_TEXT_MAX];

    listener->refused++;
    account_note_refusal(account);
    counter_add(COUNT_REFUSED_RATE, 1);
    log_limited(LOG_NOTICE, "%s is over RateLimit=",
                account ? account_name(account) : address_format(from, address));
}

enum rate_verdict rate_limit_check(struct rate_hold *hold, struct listener *listener,
                                   struct account *account, const struct address *from,
                                   void (*resume)(void *user), void *user)
{
    struct rate rate = listener->config->rate_limit;

    if (rate.burst == 0)
        return RATE_PASS;

    uint64_t now = now_us(), key = key_of(rate, account, from);
    uint64_t *bucket = rate_table_bucket(&buckets, key, now);
    uint64_t wait_ms = (rate_wait_us(rate, *bucket, now) + 999) / 1000;

    if (wait_ms == 0) {
        charge(hold, rate, key, bucket, now);
        return RATE_PASS;
    }
    hold->turn_ms = now / 1000 + wait_ms;
    hold->verdict = RATE_REFUSE;
    if (has_room(key, now) && timer_init(&hold->timer, resume, user)) {
        hold->verdict = wait_ms <= RATE_HOLD_MS ? RATE_DELAY : RATE_STALL;
        timer_after(&hold->timer, wait_ms <= RATE_HOLD_MS ? wait_ms : RATE_HOLD_MS);
        hold->is_held = true;
        hold_count++;
    }
    if (hold->verdict == RATE_DELAY) {
        charge(hold, rate, key, rate_table_bucket(&buckets, key, now), now);
        counter_add(COUNT_DELAYED_LOOKUPS, 1);
    } else {
        note_refusal(listener, account, from);
    }
    return hold->verdict;
}

uint32_t rate_hold_wait_s(const struct rate_hold *hold)
{
    uint64_t now = now_ms();

    return hold->turn_ms > now ? (uint32_t)((hold->turn_ms - now + 999) / 1000) : 0;
}

void rate_limit_refund(const struct rate_hold *hold)
{
    if (hold->charged_us > 0)
        rate_refund((struct rate){ 1, hold->charged_us },
                    rate_table_bucket(&buckets, hold->charged_key, now_us()));
}

void rate_hold_end(struct rate_hold *hold)
{
    if (!hold->is_held)
        return;
    timer_fini(&hold->timer);
    hold->is_held = false;
    hold_count--;
}

void rate_limits_free(void)
{
    rate_table_fini(&buckets);
}
