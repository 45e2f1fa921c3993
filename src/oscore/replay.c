#include "src/oscore/replay.h"

#include <string.h>

/* `seen` is a ring: a number's bit is reused by the number one window later. */
static uint8_t *byte_of(struct doc_replay *window, uint64_t sequence)
{
    return &window->seen[sequence % DOC_REPLAY_WINDOW / 8];
}

static uint8_t bit_of(uint64_t sequence)
{
    return (uint8_t)(1U << sequence % 8);
}

static void advance(struct doc_replay *window, uint64_t sequence)
{
    if (sequence - window->highest >= DOC_REPLAY_WINDOW) {
        memset(window->seen, 0, sizeof window->seen);
    } else {
        for (uint64_t n = window->highest + 1; n <= sequence; n++)
            *byte_of(window, n) &= (uint8_t)~bit_of(n);
    }
    window->highest = sequence;
}

bool doc_replay_accept(struct doc_replay *window, uint64_t sequence)
{
    if (!window->known)
        return false;
    if (sequence > window->highest)
        advance(window, sequence);
    if (window->highest - sequence >= DOC_REPLAY_WINDOW ||
        (*byte_of(window, sequence) & bit_of(sequence)))
        return false;
    *byte_of(window, sequence) |= bit_of(sequence);
    return true;
}
