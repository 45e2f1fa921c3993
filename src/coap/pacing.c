#include "src/coap/pacing.h"

#define SAMPLE_MAX_US UINT32_C(120000000)
#define MARGIN_MIN_US UINT32_C(10000)
#define RTO_MAX_MS UINT32_C(60000)
#define SILENCE_MAX_MS (FAILOVER_TIMEOUTS * RTO_MAX_MS)

#define LOSS_ALL UINT32_C(65536)
#define LOSS_CONGESTED (LOSS_ALL / 4 * 3)
#define LOSS_UNLIKELY (LOSS_ALL / 1024)
#define LOSS_MEMORY UINT32_C(32) /* tries */

enum { STANDING_QUEUE_SAMPLES = 8, NEW_ROUTE_SAMPLES = 128 };
enum { FAILOVER_MIN_MS = 1000, FAILOVER_TIMEOUTS = 3, SILENCE_DOUBLINGS_MAX = 3 };

static uint32_t larger(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

void doc_pacing_init(struct doc_pacing *p)
{
    *p = (struct doc_pacing){ .window = DOC_PACING_FIRST_WINDOW };
}

static void watch_for_queue(struct doc_pacing *p, uint32_t sample_us)
{
    if (p->floor_us == 0 || sample_us < p->floor_us || p->queued == NEW_ROUTE_SAMPLES)
        p->floor_us = sample_us;
    p->queued =
        sample_us - p->floor_us > larger(p->floor_us / 4, MARGIN_MIN_US) ? p->queued + 1 : 0;
}

/* RFC 6298 section 2. */
void doc_pacing_answered(struct doc_pacing *p, uint64_t round_trip_us)
{
    /* No link is this slow: the machine slept while the answer waited. */
    if (round_trip_us > SAMPLE_MAX_US)
        return;
    uint32_t sample = larger((uint32_t)round_trip_us, 1);

    /* An answer this late says that the timeouts came from a queue or a slow server. */
    p->loss -= p->loss / (sample / 1000 > 2 * doc_pacing_timeout_ms(p) ? 2 : LOSS_MEMORY);
    watch_for_queue(p, sample);
    if (p->smoothed_us == 0) {
        p->smoothed_us = sample;
        p->variation_us = sample / 2;
    } else {
        uint32_t error =
            sample > p->smoothed_us ? sample - p->smoothed_us : p->smoothed_us - sample;

        p->variation_us = (3 * p->variation_us + error) / 4;
        p->smoothed_us = (7 * p->smoothed_us + sample) / 8;
    }
    if (p->window < DOC_PACING_MAX_WINDOW)
        p->window++;
}

/* Losses within one timeout of each other are one sign of congestion. */
void doc_pacing_timed_out(struct doc_pacing *p, uint64_t now_ms)
{
    if (p->smoothed_us != 0)
        p->loss += (LOSS_ALL - p->loss) / LOSS_MEMORY;
    if (now_ms - p->shrunk_ms < doc_pacing_timeout_ms(p))
        return;
    p->shrunk_ms = now_ms;
    p->window = (unsigned)larger(p->window / 2, DOC_PACING_MIN_WINDOW);
}

uint32_t doc_pacing_timeout_ms(const struct doc_pacing *p)
{
    if (p->smoothed_us == 0)
        return DOC_PACING_FIRST_RTO_MS;
    /* On a steady link the variation fades, and the least jitter would look like a loss. */
    uint32_t margin_us = larger(4 * p->variation_us, larger(p->smoothed_us / 8, MARGIN_MIN_US));
    uint32_t timeout_ms = larger((p->smoothed_us + margin_us) / 1000, DOC_PACING_MIN_RTO_MS);

    return timeout_ms < RTO_MAX_MS ? timeout_ms : RTO_MAX_MS;
}

/*
 * A noisy radio loses several tries in a row by chance, and waiting longer does not help. But a
 * standing queue, or more loss than noise accounts for, means congestion.
 */
bool doc_pacing_is_noise(const struct doc_pacing *p, unsigned lost)
{
    uint32_t chance = LOSS_ALL;

    if (lost > DOC_PACING_NOISE_RUN_MAX || p->queued >= STANDING_QUEUE_SAMPLES ||
        p->loss >= LOSS_CONGESTED)
        return false;
    for (unsigned i = 0; i < lost; i++)
        chance = chance * p->loss / LOSS_ALL;
    return chance > LOSS_UNLIKELY;
}

/* One loss on a radio link says little about congestion, so backing off starts with the second. */
uint32_t doc_pacing_wait_ms(const struct doc_pacing *p, unsigned try_number, uint8_t random)
{
    uint32_t wait_ms = doc_pacing_timeout_ms(p);
    uint32_t cap_ms = larger(2 * wait_ms, DOC_PACING_BACKOFF_CAP_MS);

    for (unsigned i = 2; i < try_number && wait_ms < cap_ms; i++)
        wait_ms += wait_ms / 2;
    if (wait_ms > cap_ms)
        wait_ms = cap_ms;
    /* Up to an eighth more, so that devices which lost packets together do not retry together. */
    return try_number > 1 ? wait_ms + wait_ms * random / 2048 : wait_ms;
}

uint32_t doc_pacing_failover_ms(const struct doc_pacing *p, uint32_t extra_ms)
{
    return larger(FAILOVER_TIMEOUTS * doc_pacing_timeout_ms(p) + extra_ms, FAILOVER_MIN_MS);
}

/*
 * The wait grows, so that a link far slower than we thought gets the time to show it. Once this
 * session has shown how slow it is, a longer one would only delay the recovery from an outage.
 */
uint32_t doc_pacing_silence_ms(uint32_t failover_ms, unsigned failures, uint64_t first_reply_ms)
{
    unsigned doublings = failures < SILENCE_DOUBLINGS_MAX ? failures : SILENCE_DOUBLINGS_MAX;
    uint64_t wait_ms = (uint64_t)failover_ms << doublings;

    if (first_reply_ms < wait_ms) {
        uint64_t enough_ms = failover_ms + FAILOVER_TIMEOUTS * first_reply_ms;

        wait_ms = enough_ms < wait_ms ? enough_ms : wait_ms;
    }
    return wait_ms < SILENCE_MAX_MS ? (uint32_t)wait_ms : SILENCE_MAX_MS;
}
