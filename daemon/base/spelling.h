/* Finds the word that was probably meant. */
#ifndef DOCD_SPELLING_H
#define DOCD_SPELLING_H

/* Set `typed`, zero the rest, and offer each candidate. */
struct spelling {
    const char *typed;
    const char *best; /* NULL while nothing is close */
    unsigned distance;
};

void spelling_offer(struct spelling *spelling, const char *candidate);

#endif
