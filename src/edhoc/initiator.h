/*
 * A DoC client's use of EDHOC: when to shake hands, and which OSCORE context a request goes under.
 * Its write and read stand in for the exchange's, so a handshake travels as the first tries of a
 * lookup, and is repeated by whatever repeats those.
 *
 * An unprotected error can prompt a handshake and nothing more. A context that has worked is kept
 * until a newer one has, or until it is too old.
 */
#ifndef DOC_EDHOC_INITIATOR_H
#define DOC_EDHOC_INITIATOR_H

#include "src/edhoc/transport.h"
#include "src/exchange/exchange.h"

/* Past either bound a context protects no more requests, and a handshake comes first. */
#define DOC_INITIATOR_AGE_MAX_MS UINT32_C(86400000)
#define DOC_INITIATOR_USES_MAX UINT32_C(65536)

/* The pause after a prompted handshake doubles from the first to the last while none succeeds. */
enum { DOC_INITIATOR_FIRST_PAUSE_MS = 250, DOC_INITIATOR_LAST_PAUSE_MS = 8000 };

struct doc_initiator_context {
    struct doc_oscore_context oscore;
    uint64_t born_ms;
    uint32_t sequence;
    uint16_t serial; /* of the handshake that made it; 0 for an empty place */
    bool confirmed;  /* a protected response has come */
    bool refused;    /* instead, an error has come in response to its message_3 */
};

/* Zero it, then fill in the first group of fields, which are borrowed. End with doc_crypto_wipe. */
struct doc_initiator {
    struct doc_edhoc_identity own;
    const struct doc_credential *responder;
    bool (*random)(void *user, uint8_t *out, size_t len);
    void *user;

    /* After a read. */
    bool has_new_context;         /* every open lookup should be sent now */
    enum doc_edhoc_result result; /* why message_2 gave DOC_FORGED */

    struct doc_initiator_context newest, older;
    uint8_t message_3[DOC_EDHOC_MESSAGE_MAX], message_3_len;

    /* The running handshake, if message_1_len is not 0. */
    struct doc_edhoc session;
    uint8_t message_1[DOC_EDHOC_MESSAGE_MAX], message_1_len;
    uint8_t echo[DOC_COAP_ECHO_MAX], echo_len, echoes;
    uint16_t serial;
    const struct doc_exchange *carrier; /* others wait for this one while there is no context */

    bool is_prompted;
    uint16_t pause_ms;
    uint64_t paused_until_ms;
};

/* As doc_exchange_write. DOC_AGAIN: wait for has_new_context, or for another lookup to end. */
enum doc_status doc_initiator_write(struct doc_initiator *i, struct doc_exchange *x,
                                    const struct doc_coap_header *header, uint64_t now_ms,
                                    struct doc_writer *out, struct doc_attempt *attempt);
/* As doc_exchange_read. No response to a handshake message ends the exchange. */
enum doc_status doc_initiator_read(struct doc_initiator *i, struct doc_exchange *x,
                                   const struct doc_attempt *attempt,
                                   const struct doc_coap_message *response, uint64_t now_ms);

/* For every exchange that ends. True if others may have been waiting for it. */
bool doc_initiator_leave(struct doc_initiator *i, const struct doc_exchange *x);
/* For a long silence, which is how some servers meet a context that they have forgotten. */
void doc_initiator_prompt(struct doc_initiator *i);
/* Wipes contexts that are too old, and returns when the next will be; UINT64_MAX for never. */
uint64_t doc_initiator_expire(struct doc_initiator *i, uint64_t now_ms);

#endif
