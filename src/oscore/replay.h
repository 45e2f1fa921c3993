/* A server's replay window (RFC 8613 section 7.4). A zeroed one is unknown, as after a start. */
#ifndef DOC_OSCORE_REPLAY_H
#define DOC_OSCORE_REPLAY_H

#include <stdbool.h>
#include <stdint.h>

/* Wider than all the tries that a stub can have in flight. */
enum { DOC_REPLAY_WINDOW = 1024 };

struct doc_replay {
    bool known; /* set once an Echo has proved a request fresh (Appendix B.1.2) */
    uint64_t highest;
    uint8_t seen[DOC_REPLAY_WINDOW / 8];
};

/* For an authenticated request: true, once, for a new number. Never while the window is unknown. */
bool doc_replay_accept(struct doc_replay *window, uint64_t sequence);

#endif
