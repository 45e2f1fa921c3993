/* What is inside struct doc_client and struct doc_lookup. */
#ifndef DOC_CLIENT_STATE_H
#define DOC_CLIENT_STATE_H

#include "src/client/cache.h"
#include "src/client/features.h"
#include "src/client/sequence.h"
#include "src/coap/retransmit.h"

enum doc_request_phase {
    DOC_REQUEST_UNWRITTEN, /* the next poll writes and sends it */
    DOC_REQUEST_SENT,      /* at due_ms the same bytes go out again */
    DOC_REQUEST_SPENT,     /* repeating it would not help: at due_ms a new one takes its place */
};

/*
 * The caller's buffer holds the query, then as much of the body as has come, then the request that
 * is in flight. The response that overwrites that request also makes it needless.
 */
struct doc_lookup_state {
    struct doc_lookup_state *next;
    uint8_t status;     /* of the exchange; the answer is judged when it is read */
    uint8_t last_error; /* the status to report if time runs out */
    uint8_t phase;
    uint8_t empty_acks;
    struct doc_coap_header header;
    uint16_t datagram_len;
    struct doc_retransmit timer;
    uint32_t due_ms, end_ms; /* by the low 32 bits of the clock, which may have no more */
    struct doc_exchange exchange;
    struct doc_attempt attempt;
};

struct doc_client_state {
    uint64_t now_ms;                  /* as the caller last gave it */
    struct doc_lookup_state *lookups; /* those that are running, oldest first */
    bool ready, cbor;
    bool asks_singly; /* the server does not answer both families at once */
    bool reply_is_due;
    uint8_t reply[4]; /* the last empty ACK or RST */
    bool has_acked;
    uint16_t acked_id;
    uint16_t next_id, next_tag;
    uint16_t ack_timeout_ms;
    uint16_t wraps; /* how often now_ms went back */
    uint32_t timeout_ms;
    struct doc_slots sequence;
    struct doc_port port;
    bool (*on_refusal)(void *user, enum doc_status cause);
    struct doc_endpoint endpoint;
    struct doc_client_cache cache;
    struct doc_oscore_context oscore;
#if DOC_WITH_EDHOC
    struct doc_client_edhoc *edhoc; /* or NULL */
#endif
};

_Static_assert(sizeof(struct doc_lookup_state) <= sizeof(struct doc_lookup),
               "doc_lookup is too small");
_Static_assert(sizeof(struct doc_client_state) <= sizeof(struct doc_client),
               "doc_client is too small");

/* Every call that is given the time starts here. */
struct doc_client_state *doc_client_enter(struct doc_client *client, uint64_t now_ms);

/* A clock that does not wrap, for what outlasts a lookup. */
static inline uint64_t doc_client_uptime_ms(const struct doc_client_state *c)
{
    return c->now_ms + ((uint64_t)c->wraps << 32);
}

static inline void doc_lookup_wait(const struct doc_client_state *c, struct doc_lookup_state *l,
                                   uint32_t wait_ms)
{
    l->due_ms = (uint32_t)c->now_ms + wait_ms;
}

/* Starts a lookup whose query was written to the start of buf, unless that gave an error. */
enum doc_status doc_lookup_begin(struct doc_client_state *c, struct doc_lookup *lookup,
                                 enum doc_status written, const struct doc_payload *query,
                                 void *buf, size_t cap);
/* Drives the client until the lookup has a result. */
enum doc_status doc_lookup_await(struct doc_client *client, const struct doc_link *link,
                                 const struct doc_lookup *lookup, struct doc_answer *answer);
/* Takes a running lookup off the list, with that status. */
void doc_lookup_end(struct doc_client_state *c, struct doc_lookup_state *l, enum doc_status status);
/* Acts on what the exchange made of a response that it did not ignore. */
void doc_lookup_advance(struct doc_client_state *c, struct doc_lookup_state *l,
                        enum doc_status status);

#endif
