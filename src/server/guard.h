/*
 * A server's decision on an OSCORE request (RFC 8613 section 8.2), with the Echo recovery of
 * Appendix B.1.2. A key must have only one guard: with two, both could accept a request, and the
 * two responses would share its nonce.
 */
#ifndef DOC_SERVER_GUARD_H
#define DOC_SERVER_GUARD_H

#include "src/hash/siphash.h"
#include "src/oscore/replay.h"
#include "src/server/response.h"

enum { DOC_GUARD_ADDRESS_LEN = 16 };

/* An Echo value is good for between one and two of these. */
#define DOC_GUARD_ECHO_PERIOD_MS UINT32_C(300000)

/* Zero it, then fill `secret` with random bytes. */
struct doc_guard {
    uint8_t secret[DOC_SIPHASH_KEY_LEN];
    bool key_is_new; /* set it for a key that no earlier guard can have seen, as EDHOC's */
    struct doc_replay window;
    uint64_t recovered_at; /* the number of the request that made the window known */
    bool has_challenged;
    uint64_t first_challenged;
};

/* Where and when a request came. An Echo value also proves that the client is at that address. */
struct doc_arrival {
    uint8_t address[DOC_GUARD_ADDRESS_LEN];
    uint64_t now_ms;
};

enum doc_verdict {
    DOC_VERDICT_NEW,      /* serve it; one response may use its nonce */
    DOC_VERDICT_ECHOED,   /* likewise, and it carried a good Echo value */
    DOC_VERDICT_DOUBTFUL, /* it may be old: send a challenge, under an own Partial IV */
    DOC_VERDICT_REPLAYED,
    DOC_VERDICT_FORGED,
};

/* Reads a request's OSCORE option. False if it is malformed, or lacks the kid or Partial IV. */
bool doc_guard_read_option(const struct doc_coap_message *outer, struct doc_oscore_option *option);

/* Decrypts in place, and updates the window. */
enum doc_verdict doc_guard_admit(struct doc_guard *guard, const struct doc_oscore_context *context,
                                 const struct doc_oscore_binding *binding,
                                 const struct doc_arrival *arrival,
                                 const struct doc_coap_message *outer,
                                 struct doc_coap_message *inner);

/* Whether the message has an Echo value that this guard gave to that address, lately. */
bool doc_guard_has_echo(const struct doc_guard *guard, const struct doc_arrival *arrival,
                        const struct doc_coap_message *m);
struct doc_response doc_guard_challenge(const struct doc_guard *guard,
                                        const struct doc_arrival *arrival);

#endif
