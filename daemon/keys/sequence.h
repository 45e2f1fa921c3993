/*
 * OSCORE sender sequence numbers that survive a crash (RFC 8613 Appendix B.1.1). Numbers are
 * reserved ahead in a state file, under a lock, by a worker thread: no call here waits for the
 * disk, except that freeing the process's last sequence lets a write finish. All sequences of one
 * sender key draw from one counter.
 */
#ifndef DOCD_SEQUENCE_H
#define DOCD_SEQUENCE_H

#include "daemon/keys/keys.h"

enum { SEQUENCE_INSTANCES_MAX = 64 };

struct sequence_settings {
    const char *directory;
    unsigned instance, instance_count; /* instance i of n, from 1, has its own range */
    bool short_lived;                  /* docctl: reserve few numbers */
};

enum sequence_result {
    SEQUENCE_OK,
    SEQUENCE_WAIT,   /* a reservation is being written; `ready` is called when it ends */
    SEQUENCE_FAILED, /* the key must not be used for now; later calls try again */
};

struct sequence;

/* Copies what it needs, and touches no file until a number is wanted. NULL when out of memory. */
struct sequence *sequence_new(const struct sequence_settings *settings,
                              const struct oscore_key *key, void (*ready)(void *user), void *user);
/* `ready` is not called afterwards. */
void sequence_free(struct sequence *sequence);

enum sequence_result sequence_next(struct sequence *sequence, uint64_t *number,
                                   struct error *error);

/*
 * For when the peer may be taking our numbers for replays. If another process has reserved numbers
 * since we did, moves past them and calls `ready`. Writes nothing otherwise.
 */
void sequence_catch_up(struct sequence *sequence);

/*
 * For when the peer has sent an Echo value. It takes every number above the one that answers for
 * new (RFC 8613 Appendix B.1.2), so later numbers are above all that any process has used by now.
 */
void sequence_take_lead(struct sequence *sequence);

#endif
