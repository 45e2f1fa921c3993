/*
 * Every number that docd reports: its name in C, its group, its key in JSON, and its label.
 * Varlink, `docctl statistics` and the metrics are all drawn from here. A COUNTER only rises, a
 * GAUGE also falls. Keys are public: never change or remove one.
 *
 * Included several times, each with its own COUNTER and GAUGE, so it has no guard.
 */

COUNTER(QUERIES, QUERIES, "total", "Total")
COUNTER(LOCAL_ANSWERS, QUERIES, "local", "Answered locally")
COUNTER(MERGED, QUERIES, "merged", "Merged with another")
COUNTER(FAILED, QUERIES, "failed", "Failed")
GAUGE(IN_FLIGHT, QUERIES, "inFlight", "In flight")

COUNTER(CACHE_HITS, CACHE, "hits", "Hits")
COUNTER(CACHE_MISSES, CACHE, "misses", "Misses")
COUNTER(STALE_ANSWERS, CACHE, "staleAnswers", "Stale answers")
COUNTER(REVALIDATIONS, CACHE, "revalidations", "Revalidations")
GAUGE(CACHE_ENTRIES, CACHE, "entries", "Entries")
GAUGE(CACHE_BYTES, CACHE, "bytes", "Bytes used")
GAUGE(CACHE_MAX_BYTES, CACHE, "maxBytes", "Bytes allowed")

/* Questions that got no answer, by the code of their failure and in the order of the codes. */
#define FAILURE(code, name, ede, summary, advice) COUNTER(FAILED_##code, FAILURES, name, summary)
#include "daemon/base/failure_table.h"
#undef FAILURE

/* Requests turned down on purpose: by a key, an address or a policy. */
COUNTER(REFUSED_UNKNOWN_KEY, REFUSED, "unknownKey", "Unknown OSCORE key")
COUNTER(REFUSED_RATE, REFUSED, "rateLimit", "Over RateLimit=")
COUNTER(REFUSED_REPLAYS, REFUSED, "replays", "Replayed requests")
COUNTER(REFUSED_HANDSHAKES, REFUSED, "handshakes", "Handshakes, too many from one host")

/* Work given up for want of room. */
COUNTER(DROPPED_REQUESTS, DROPPED, "requests", "CoAP requests, too many open")
COUNTER(DROPPED_HANDSHAKES, DROPPED, "handshakes", "Handshakes, too many open")
COUNTER(DROPPED_SESSIONS, DROPPED, "sessions", "DTLS sessions")
COUNTER(DROPPED_TRANSFERS, DROPPED, "transfers", "Block transfers")
COUNTER(DROPPED_RATES, DROPPED, "rates", "Rates of clients")
COUNTER(DROPPED_ACCOUNTS, DROPPED, "accounts", "Accounts of devices")
COUNTER(DROPPED_FAILURES, DROPPED, "cachedFailures", "Cached failures")
COUNTER(DROPPED_UPSTREAM_REQUESTS, DROPPED, "upstreamRequests", "Requests to an upstream")
COUNTER(DROPPED_ANNOUNCEMENTS, DROPPED, "announcements", "Announcements of links")
COUNTER(DROPPED_LOOKUPS, DROPPED, "lookups", "Lookups, too many open")

/* Anything else that is worth counting. */
COUNTER(FAILURE_HITS, EVENTS, "failureCacheHits", "Not asked again after a failure")
COUNTER(DELAYED_LOOKUPS, EVENTS, "delayedLookups", "Lookups delayed by RateLimit=")
COUNTER(RETRIES, EVENTS, "retries", "Retries of pending lookups")
COUNTER(REPEATED_QUERIES, EVENTS, "repeatedQueries", "Repeats of an open DNS query")
COUNTER(PAIRED, EVENTS, "pairedAnswers", "Answers with both families")
COUNTER(CACHE_WRITES, EVENTS, "cacheWrites", "Writes of the saved cache")
COUNTER(FAILED_CACHE_WRITES, EVENTS, "failedCacheWrites", "Failed writes of the saved cache")
COUNTER(RELOADS, EVENTS, "reloads", "Reloads")
COUNTER(FAILED_RELOADS, EVENTS, "failedReloads", "Failed reloads")

/* These are kept by each upstream or listener, and gathered in control/statistics.c. */
COUNTER(UPSTREAM_QUERIES, UPSTREAM, "queries", "Queries")
COUNTER(UPSTREAM_ANSWERS, UPSTREAM, "answers", "Answers")
COUNTER(UPSTREAM_FAILURES, UPSTREAM, "failures", "Failures")

COUNTER(LISTENER_REQUESTS, LISTENER, "requests", "Requests")
COUNTER(LISTENER_REFUSED, LISTENER, "refused", "Refused")

COUNTER(DATAGRAMS_SENT, TRAFFIC, "datagramsSent", "Datagrams sent")
COUNTER(DATAGRAMS_RECEIVED, TRAFFIC, "datagramsReceived", "Datagrams received")
COUNTER(BYTES_SENT, TRAFFIC, "bytesSent", "Bytes sent")
COUNTER(BYTES_RECEIVED, TRAFFIC, "bytesReceived", "Bytes received")
COUNTER(HANDSHAKES, TRAFFIC, "handshakes", "Handshakes")
COUNTER(RETRANSMISSIONS, TRAFFIC, "retransmissions", "Retransmissions")
