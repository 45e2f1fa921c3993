/*
 * Sends the A and the AAAA query for one name as one (RFC 10029), and gives each its own reply. It
 * stands between upstream_start and the transport, so neither side knows of it.
 */
#ifndef DOCD_UPSTREAM_PAIRS_H
#define DOCD_UPSTREAM_PAIRS_H

#include "daemon/base/table.h"

struct upstream;
struct upstream_query;
struct upstream_request;

/* What is known of one server. Starts as all zeros. */
struct pairing {
    enum { PAIRING_UNKNOWN, PAIRING_WORKS, PAIRING_LACKING } support;
    uint64_t lacking_ms; /* since when */
    unsigned strikes;    /* pairs that failed where a query of its own did not */
    unsigned hedges;     /* pairs whose second query has also been sent by itself */
    bool is_probing;

    struct table held; /* queries that wait for the other family's */
    unsigned singles_in_a_row;
    struct {
        uint64_t hash, at_ms;
        uint16_t type;
    } last; /* address query */
};

/* As upstream_start, but NULL means that the query is to be sent as it is. */
struct upstream_request *pairs_start(struct upstream *upstream, const struct upstream_query *query);
void pairs_cancel(struct upstream_request *request);
void pairs_probe_early(struct upstream_request *request);
/* Cancel every request first. */
void pairing_fini(struct pairing *pairing);

#endif
