/* OSCORE sequence numbers that survive a loss of power (RFC 8613 appendix B.1.1). */
#ifndef DOC_CLIENT_SEQUENCE_H
#define DOC_CLIENT_SEQUENCE_H

#include <doc/doc.h>

/* Short runs waste few numbers, which keeps requests small, and long runs write seldom. */
enum { DOC_SEQUENCE_FIRST_STEP = 256, DOC_SEQUENCE_LAST_STEP = 16384 };

struct doc_slots {
    uint32_t next, limit;          /* the numbers below the limit are ours to use */
    struct doc_retained *retained; /* or NULL */
    uint16_t step;
    uint8_t slot; /* the one to write first: the other holds a limit that is at least as good */
};

enum doc_status doc_slots_load(struct doc_slots *s, const struct doc_port *port,
                               struct doc_retained *retained);
/* After DOC_STORAGE_FAILED the next call tries again. 32 bits outlast any flash. */
enum doc_status doc_slots_take(struct doc_slots *s, const struct doc_port *port, uint32_t *number);

#endif
