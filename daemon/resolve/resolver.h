/* Answers a question from local names, the cache or an upstream. */
#ifndef DOCD_RESOLVER_H
#define DOCD_RESOLVER_H

#include "daemon/format/ede.h"
#include "daemon/upstream/upstream.h"
#include "src/dns/message.h"

enum answer_source { SOURCE_LOCAL, SOURCE_HOSTS, SOURCE_CACHE, SOURCE_STALE, SOURCE_UPSTREAM };

/* Where an answer came from. The strings are valid during the callback only. */
struct provenance {
    enum answer_source source;
    const char *upstream;   /* its URI; NULL for local answers */
    const char *protection; /* likewise */
    bool revalidated;
    bool timed_out;
    bool is_cached_failure; /* the question failed a moment ago, and was not asked again */
    enum failure failure;   /* FAILURE_NONE with a DNS answer, whatever its RCODE */
    const char *reason;     /* for a failure, in plain words */
    const char *withheld;   /* for a denial by docd itself: the rule, and its setting */
    struct ede ede;         /* an upstream's own, or why the answer is stale */
};

/* A timeout has the code of its cause, where that is known. */
static inline bool provenance_is_timeout(const struct provenance *from)
{
    return from->timed_out || from->failure == FAILURE_TIMEOUT;
}

/* What a client is told: from->ede, or else that of the failure. It may be none. */
struct ede provenance_ede(const struct provenance *from);

/* Valid during the callback only. */
struct answer {
    /*
     * Always a valid response, SERVFAIL after a failure: ID 0, the question in lower case, QR, RD
     * and RA set, AD only where it can be trusted, TTLs as they stand now, and no OPT record.
     */
    const uint8_t *message;
    size_t len;
    struct provenance from;
};

struct query {
    struct doc_dns_question question; /* in any letter case */
    bool dnssec_ok, checking_disabled;
    bool for_device; /* from an encrypted listener: no MinTTL=, no Families=, no shuffling */
    bool refresh;    /* ask the upstream even if the cached answer is fresh */
    bool for_dns64;  /* asked on behalf of DNS64=, which does not apply to it; nor does Families= */
    /*
     * Who asks, so that nobody takes all the room for open lookups: any number that stands for a
     * user, an address or a key. The port, unless 0, tells apart the programs of one client.
     */
    uint64_t client;
    uint16_t client_port;
    /* Where the client's listener keeps its settings, which a reload replaces; or NULL. */
    const struct listen_config *const *listener;
    const char *device;        /* its name, or NULL; it must outlive the lookup */
    uint64_t waiting_since_us; /* set by the resolver, if there is no answer at once */
    void (*on_answer)(void *user, const struct answer *answer);
    trace_fn *on_trace;            /* or NULL */
    void (*on_cancel)(void *user); /* or NULL; called by lookup_cancel */
    void *user;
};

struct resolver;
struct lookup;

struct resolver *resolver_new(struct config *config, struct error *error);
/* Keeps the cache and open lookups. Changes nothing when it fails. */
bool resolver_reload(struct resolver *resolver, struct config *config, struct error *error);
/* Loads what SaveCache= kept, and begins to save. For when the process has its final user. */
bool resolver_restore_cache(struct resolver *resolver, struct error *error);
/* Cancel every lookup first. */
void resolver_free(struct resolver *resolver);
const struct config *resolver_get_config(const struct resolver *resolver);

/*
 * Calls on_answer once, within Timeout=, and for a device a fifth sooner. If that has happened by
 * the time it returns, *handle is NULL or the callback has freed it; *handle is never written after
 * the callback starts, and is set to NULL just before. The callback may ask and cancel freely.
 */
void resolver_ask(struct resolver *resolver, const struct query *query, struct lookup **handle);
/* Does nothing if *handle is NULL. */
void lookup_cancel(struct lookup **handle);

#endif
