/*
 * When to try a request again, and how many tries may be under way. After CoCoA
 * (draft-ietf-core-cocoa), but every try has its own token, so every sample is a strong one.
 */
#ifndef DOC_COAP_PACING_H
#define DOC_COAP_PACING_H

#include <stdbool.h>
#include <stdint.h>

enum {
    DOC_PACING_FIRST_RTO_MS = 1000,
    DOC_PACING_MIN_RTO_MS = 50,
    DOC_PACING_BACKOFF_CAP_MS = 4000, /* or twice the timeout, if that is longer */
    DOC_PACING_NOISE_RUN_MAX = 9,
    DOC_PACING_MIN_WINDOW = 8,
    DOC_PACING_FIRST_WINDOW = 16,
    DOC_PACING_MAX_WINDOW = 128,
};

struct doc_pacing {
    uint32_t smoothed_us, variation_us; /* both 0 before the first sample */
    unsigned window;                    /* tries that may be younger than one timeout */
    uint32_t loss;                      /* share of recent tries that timed out, of 65536 */
    uint32_t floor_us;                  /* the round trip when no queue adds to it */
    unsigned queued;                    /* samples in a row that were well above floor_us */
    uint64_t shrunk_ms;
};

void doc_pacing_init(struct doc_pacing *p);

/* A try was answered after this long. */
void doc_pacing_answered(struct doc_pacing *p, uint64_t round_trip_us);
/* A try outlived the timeout. */
void doc_pacing_timed_out(struct doc_pacing *p, uint64_t now_ms);

/* How long an answer should take at most. */
uint32_t doc_pacing_timeout_ms(const struct doc_pacing *p);
/* Whether the link's usual loss explains `lost` tries in a row, so that the wait need not grow. */
bool doc_pacing_is_noise(const struct doc_pacing *p, unsigned lost);
/* How long to wait after the given try, counted from 1. Never less than the timeout. */
uint32_t doc_pacing_wait_ms(const struct doc_pacing *p, unsigned try_number, uint8_t random);
/* A longer silence suggests that the server is down. `extra_ms` allows for others' timers. */
uint32_t doc_pacing_failover_ms(const struct doc_pacing *p, uint32_t extra_ms);
/*
 * How long a session may be silent after `failures` others have failed. `first_reply_ms` is how
 * long it took to be heard from, or UINT64_MAX if it has not been.
 */
uint32_t doc_pacing_silence_ms(uint32_t failover_ms, unsigned failures, uint64_t first_reply_ms);

#endif
