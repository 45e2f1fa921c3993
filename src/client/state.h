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
    enum doc_status status;     /* of the exchange; the answer is judged when it is read */
    enum doc_status last_error; /* what to report if time runs out */
    enum doc_request_phase phase;
    uint8_t empty_acks;
    struct doc_coap_header header;
    struct doc_retransmit timer;
    size_t datagram_len;
    uint64_t due_ms, end_ms;
    struct doc_attempt attempt;
    struct doc_exchange exchange;
};

struct doc_client_state {
    struct doc_lookup_state *lookups; /* those that are running, oldest first */
    bool ready, cbor;
    bool reply_is_due;
    uint8_t reply[4]; /* the last empty ACK or RST */
    bool has_acked;
    uint16_t acked_id;
    uint16_t next_id, next_tag;
    uint16_t ack_timeout_ms;
    uint32_t timeout_ms;
    struct doc_port port;
    struct doc_endpoint endpoint;
    struct doc_slots sequence;
    struct doc_client_cache cache;
    struct doc_oscore_context oscore;
#if DOC_WITH_EDHOC
    struct doc_client_edhoc *edhoc; /* or NULL */
#endif
};

#if DOC_WITH_EDHOC
#define DOC_USES_EDHOC(client) ((client)->edhoc != NULL)
#else
#define DOC_USES_EDHOC(client) false
#endif

_Static_assert(sizeof(struct doc_lookup_state) <= sizeof(struct doc_lookup),
               "doc_lookup is too small");
_Static_assert(sizeof(struct doc_client_state) <= sizeof(struct doc_client),
               "doc_client is too small");

/* Takes a running lookup off the list, with that status. */
void doc_lookup_end(struct doc_client_state *c, struct doc_lookup_state *l, enum doc_status status);
/* Acts on what the exchange made of a response that it did not ignore. */
void doc_lookup_advance(struct doc_client_state *c, struct doc_lookup_state *l,
                        enum doc_status status, uint64_t now_ms);

#endif
