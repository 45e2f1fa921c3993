#include "daemon/upstream/pacing.h"

#include <sys/param.h>

enum {
    SAMPLE_MAX_US = 120000000,
    MARGIN_MIN_US = 10000,
    RTO_MAX_MS = 60000,

    LOSS_ALL = 65536,
    LOSS_CONGESTED = LOSS_ALL / 4 * 3,
    LOSS_UNLIKELY = LOSS_ALL / 1024,
    LOSS_MEMORY = 32, /* outcomes */
    LOSS_PRIOR = 4,   /* a new path counts as having delivered this many */

    OVERLAP_AFTER = 3, /* unanswered tries */

    STANDING_QUEUE_SAMPLES = 8,
    NEW_ROUTE_SAMPLES = 128,

    /* Most names that are not cached take a resolver less than a second. */
    BACKOFF_MIN_MS = 1200,
    SILENCE_MIN_MS = 1300,
    PING_MIN_MS = 700,
    BACKOFF_LOSSY_MAX_MS = 4000,
    BACKOFF_MAX_MS = 8000,

    PROBE_GAP_MAX_MS = 120000,
    EARLY_GAP_MS = 1000,
    EARLY_BURST = 4,
    EARLY_PRICE_MIN_MS = 4000,
    EARLY_PRICE_MAX_MS = 28000,
    EARLY_PRICE_AGE_SHARE = 32,
    EARLY_PROBES_PER_LOOKUP = 2,
};

void pacing_init(struct pacing *p)
{
    *p = (struct pacing){ .window = PACING_FIRST_WINDOW, .outcomes = LOSS_PRIOR };
}

static void watch_for_queue(struct pacing *p, uint32_t sample_us)
{
    if (p->floor_us == 0 || sample_us < p->floor_us || p->queued == NEW_ROUTE_SAMPLES)
        p->floor_us = sample_us;
    p->queued = sample_us - p->floor_us > MAX(p->floor_us / 4, MARGIN_MIN_US) ? p->queued + 1 : 0;
}

/* RFC 6298 section 2. */
void pacing_sample(struct pacing *p, uint64_t round_trip_us)
{
    /* No link is this slow: the machine slept while the answer waited. */
    if (round_trip_us > SAMPLE_MAX_US)
        return;
    uint32_t sample = MAX((uint32_t)round_trip_us, 1);

    p->latest_us = sample;
    watch_for_queue(p, sample);
    if (p->smoothed_us == 0) {
        p->smoothed_us = sample;
        p->variation_us = sample / 2;
        return;
    }
    uint32_t error = sample > p->smoothed_us ? sample - p->smoothed_us : p->smoothed_us - sample;

    p->variation_us = (3 * p->variation_us + error) / 4;
    p->smoothed_us = (7 * p->smoothed_us + sample) / 8;
}

void pacing_delivered(struct pacing *p, unsigned lost)
{
    for (unsigned i = 0; i <= lost; i++) {
        p->outcomes += p->outcomes < LOSS_MEMORY;
        if (i < lost)
            p->loss += (LOSS_ALL - p->loss) / p->outcomes;
        else
            p->loss -= (p->loss + p->outcomes - 1) / p->outcomes;
    }
    p->window += p->window < PACING_MAX_WINDOW;
}

void pacing_shrink(struct pacing *p, uint64_t now_ms)
{
    if (now_ms - p->shrunk_ms < pacing_timeout_ms(p))
        return;
    p->shrunk_ms = now_ms;
    p->window = MAX(p->window / 2, PACING_MIN_WINDOW);
}

uint32_t pacing_timeout_ms(const struct pacing *p)
{
    if (p->smoothed_us == 0)
        return PACING_FIRST_RTO_MS;
    /* On a steady link the variation fades, and the least jitter would look like a loss. */
    uint32_t margin_us = MAX(4 * p->variation_us, MAX(p->smoothed_us / 8, MARGIN_MIN_US));

    return MIN(MAX((p->smoothed_us + margin_us) / 1000, PACING_MIN_RTO_MS), RTO_MAX_MS);
}

/*
 * A noisy radio loses several tries in a row by chance, and waiting longer does not help. But a
 * standing queue, or more loss than noise accounts for, means congestion.
 */
bool pacing_is_noise(const struct pacing *p, unsigned unanswered)
{
    uint32_t chance = LOSS_ALL;

    if (unanswered > PACING_NOISE_RUN_MAX || p->queued >= STANDING_QUEUE_SAMPLES ||
        p->loss >= LOSS_CONGESTED)
        return false;
    for (unsigned i = 0; i < unanswered; i++)
        chance = chance * p->loss / LOSS_ALL;
    return chance > LOSS_UNLIKELY;
}

/*
 * Few lookups lose two tries in a row, so it costs little to follow their third with a fourth
 * before it is overdue. Under heavy loss the slowest tenth need that one.
 */
uint32_t pacing_retry_ms(const struct pacing *p, unsigned unanswered)
{
    bool overlaps = unanswered == OVERLAP_AFTER && pacing_is_noise(p, unanswered + 2);

    return pacing_timeout_ms(p) / (overlaps ? 2 : 1);
}

/* Where hardly anything is lost, the answer will come without being asked for again. */
uint32_t pacing_backoff_ms(const struct pacing *p, unsigned backoffs)
{
    bool is_lossy = pacing_is_noise(p, 2);
    uint32_t first_ms = MAX(BACKOFF_MIN_MS, pacing_timeout_ms(p) / 5 * 6);
    uint32_t cap_ms = is_lossy ? BACKOFF_LOSSY_MAX_MS : BACKOFF_MAX_MS;

    return MAX(first_ms, MIN(first_ms << MIN(backoffs, 2) * (is_lossy ? 1 : 2), cap_ms));
}

/* Less than the timeout may be: a needless ping or handshake costs little, and a late one much. */
static uint32_t usual_round_trip_ms(const struct pacing *p)
{
    return p->smoothed_us
               ? MIN(pacing_timeout_ms(p), MAX(p->smoothed_us, p->latest_us) / 1000 * 11 / 8)
               : PACING_FIRST_RTO_MS;
}

uint32_t pacing_silence_ms(const struct pacing *p)
{
    return MAX(usual_round_trip_ms(p), SILENCE_MIN_MS);
}

uint32_t pacing_ping_ms(const struct pacing *p)
{
    return MAX(usual_round_trip_ms(p), PING_MIN_MS);
}

static uint64_t age_ms(const struct outage *o)
{
    return o->probed_ms - o->since_ms;
}

static uint64_t early_price_ms(const struct outage *o)
{
    return MIN(MAX(age_ms(o) / EARLY_PRICE_AGE_SHARE, EARLY_PRICE_MIN_MS), EARLY_PRICE_MAX_MS);
}

void outage_probe_early(struct outage *o)
{
    o->early_probes_wanted = EARLY_PROBES_PER_LOOKUP;
}

/*
 * The longer an outage has lasted, the longer it will. Early probes come from a bucket that fills
 * ever more slowly, and a lookup's second one leaves the bucket's last to the next lookup.
 */
uint64_t outage_probe_due_ms(const struct outage *o, uint32_t gap_min_ms)
{
    if (o->probed_ms == 0)
        return 0;
    uint64_t due_ms = o->probed_ms + MAX(MIN(age_ms(o) / 2, PROBE_GAP_MAX_MS), gap_min_ms);

    if (o->early_probes_wanted == 0)
        return due_ms;
    uint64_t spare = EARLY_BURST - 1 - (EARLY_PROBES_PER_LOOKUP - o->early_probes_wanted);
    uint64_t affordable_ms = o->paid_ms - MIN(o->paid_ms, spare * early_price_ms(o));

    return MIN(due_ms, MAX(o->probed_ms + MAX(gap_min_ms, EARLY_GAP_MS), affordable_ms));
}

void outage_probed(struct outage *o, uint64_t now_ms)
{
    bool is_early =
        o->probed_ms != 0 && now_ms < o->probed_ms + MIN(age_ms(o) / 2, PROBE_GAP_MAX_MS);

    o->probed_ms = now_ms;
    if (is_early)
        o->paid_ms = MAX(o->paid_ms, now_ms) + early_price_ms(o);
    o->early_probes_wanted -= o->early_probes_wanted > 0;
}
