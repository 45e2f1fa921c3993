/* The way through the candidates of a search, after glibc: when it goes on, and what it reports. */
#ifndef DOCD_RESOLVE_HOST_WALK_H
#define DOCD_RESOLVE_HOST_WALK_H

#include "daemon/resolve/host_chain.h"
#include "daemon/resolve/host_search.h"

struct host_walk {
    struct candidates candidates;
    size_t at, name_len;
    int rank;             /* of the miss that speaks for the search so far */
    char withheld[512];   /* a rule of ours that kept something from being asked, or empty */
    bool withheld_domain; /* it was a whole search domain */
};

/* False when out of memory. Finish it even then; that is safe on a zeroed one. */
bool host_walk_init(struct host_walk *walk, const struct search *search, const uint8_t *name);
void host_walk_fini(struct host_walk *walk);

/* The name to ask now; NULL once the search is over. */
const uint8_t *host_walk_name(const struct host_walk *walk);
/* Whether this outcome lets a search go on. */
bool host_walk_is_miss(const struct host_chain *chain, const struct provenance *from);
/* Goes past a miss. True if that is the one to report, should no later name be found. */
bool host_walk_pass(struct host_walk *walk, const struct host_chain *chain,
                    const struct provenance *from);

#endif
