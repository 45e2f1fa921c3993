/*
 * What is known of a path, and the waits that follow from it. After CoCoA (draft-ietf-core-cocoa),
 * but every transmission has its own token or ID, so every sample is a strong one.
 */
#ifndef DOCD_UPSTREAM_PACING_H
#define DOCD_UPSTREAM_PACING_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PACING_FIRST_RTO_MS = 1000,
    PACING_MIN_RTO_MS = 50,
    PACING_NOISE_RUN_MAX = 9,
    PACING_MIN_WINDOW = 8,
    PACING_FIRST_WINDOW = 16,
    PACING_MAX_WINDOW = 128,
};

struct pacing {
    uint32_t smoothed_us, variation_us; /* both 0 before the first sample */
    uint32_t latest_us;
    unsigned window;   /* transmissions that may be younger than one timeout */
    uint32_t loss;     /* share of recent ones that were lost, of 65536 */
    unsigned outcomes; /* that went into `loss`, up to its memory */
    uint32_t floor_us; /* the round trip when no queue adds to it */
    unsigned queued;   /* samples in a row that were well above floor_us */
    uint64_t shrunk_ms;
};

void pacing_init(struct pacing *p);

void pacing_sample(struct pacing *p, uint64_t round_trip_us);
/* One transmission was answered, after `lost` of its request's that are known to be lost. */
void pacing_delivered(struct pacing *p, unsigned lost);
/* A sign of congestion. Those within one timeout of each other count as one. */
void pacing_shrink(struct pacing *p, uint64_t now_ms);

/* The retransmission timeout: how long an answer that the server has at hand takes at most. */
uint32_t pacing_timeout_ms(const struct pacing *p);
/* Whether the path's usual loss explains that many unanswered transmissions in a row. */
bool pacing_is_noise(const struct pacing *p, unsigned unanswered);
/* The wait after that many, while it does. */
uint32_t pacing_retry_ms(const struct pacing *p, unsigned unanswered);
/* The wait once loss no longer explains a silence, after `backoffs` such waits. */
uint32_t pacing_backoff_ms(const struct pacing *p, unsigned backoffs);
/* How long a silence may last before a ping, and how long that may then take. */
uint32_t pacing_silence_ms(const struct pacing *p);
uint32_t pacing_ping_ms(const struct pacing *p);

/* The ration of probes to a server that is down. Times are on one clock. */
struct outage {
    uint64_t since_ms;
    uint64_t probed_ms; /* 0 before the first probe */
    uint64_t paid_ms;   /* when the ration of early probes is whole again */
    unsigned early_probes_wanted;
};

/* A client has begun to wait, and should find out at once if the server is back. */
void outage_probe_early(struct outage *outage);
/* Probes are at least gap_min_ms apart. */
uint64_t outage_probe_due_ms(const struct outage *outage, uint32_t gap_min_ms);
void outage_probed(struct outage *outage, uint64_t now_ms);

#endif
