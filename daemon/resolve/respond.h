/* Makes the message that a client gets. Each respond_* call that succeeds calls on_answer. */
#ifndef DOCD_RESOLVE_RESPOND_H
#define DOCD_RESOLVE_RESPOND_H

#include "daemon/resolve/state.h"

/* These describe an answer; the message is valid until the next call of any. */
struct answer empty_answer(const struct cache_key *key, enum doc_dns_rcode rcode,
                           struct provenance from);
struct answer special_answer(const struct cache_key *key, const struct special_zone *zone);
bool local_answer(struct resolver *resolver, const struct cache_key *key, bool for_device,
                  struct answer *answer);

struct provenance provenance_of(const struct server *server, enum answer_source source);

/* For how long it is fresh, within MinTTL= (for local clients) and MaxNegativeTTL=. */
uint32_t lifetime_s(const struct resolver *resolver, const struct cache_item *item,
                    bool for_device);
/* The same, but 0 for an answer that was stale at the upstream already, or whose age is unknown. */
uint32_t freshness_s(const struct resolver *resolver, const struct cache_entry *entry,
                     bool for_device);
bool may_serve_stale(const struct resolver *resolver, const struct cache_entry *entry,
                     bool for_device);

/* Passes on a copy, aged and made ready for this client. */
void respond(struct resolver *resolver, const struct query *query, struct answer answer,
             uint32_t age_s);
bool respond_if_fresh(struct resolver *resolver, const struct query *query,
                      const struct cache_entry *entry);
/* For when the upstream does not help: the cached answer if it may stand in, else the RCODE. */
void respond_stale_or(struct resolver *resolver, const struct query *query,
                      const struct cache_key *key, enum doc_dns_rcode rcode,
                      struct provenance from);

#endif
