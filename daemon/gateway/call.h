/* One accepted request, until its one response has been protected and sent. */
#ifndef DOCD_GATEWAY_CALL_H
#define DOCD_GATEWAY_CALL_H

#include "daemon/gateway/gateway.h"
#include "daemon/gateway/question.h"
#include "daemon/listen/rate_limit.h"

/*
 * Past these a request gets an unprotected 5.03, and may be sent again as it is. Clients without a
 * key of their own are counted apart, so that they cannot crowd out the others.
 */
enum { CALLS_MAX = 16384, ANONYMOUS_CALLS_MAX = 4096, CALLS_PER_CLIENT_MAX = 512 };

enum { AMPLIFICATION_MAX = 3 };

struct call {
    LIST_ENTRY(call) link;
    struct gateway *gateway;
    struct call_counts *counts;
    struct exchange *exchange;
    struct client client;
    struct config *config; /* held for the sake of client.group; or NULL */
    size_t request_len;
    bool verified;
    bool needs_own_piv;

    struct {
        struct table_node node;
        uint64_t key;      /* 0 unless it is in gateway->pending */
        uint64_t heard_ms; /* when the request came that will get the answer */
        bool is_declared;  /* this request says that it is a retry */
        bool is_proxied;
        bool is_repeated; /* a later request has taken the first one's place */
    } retry;

    /* What the handlers keep while they wait. */
    struct doc_selection selection;
    struct transfer_key transfer;
    struct question question;
    bool observe;
    struct rate_hold rate_hold;
    struct client_lookup lookup;
    struct proxy_wait *forward;
    struct doc_representation forwarded_body; /* owned */

    /* A response that waits for a sequence number, and its own copy of the payload. */
    struct device_waiter waiter;
    struct doc_response held;
    uint8_t *held_payload;
};

/* Clients without a key have their own, so that they cannot displace a device's. */
struct transfers *transfers_of(struct gateway *gateway, const struct client *client);

bool call_has_room(struct gateway *gateway, const struct client *client);
/* NULL when out of memory. */
struct call *call_new(struct gateway *gateway, const struct inbound *request,
                      const struct client *client);
/* The response is not ready yet. Call it before starting what will bring the response. */
void call_postpone(struct call *call);
/* Whether the amplification limit lets this response go out. */
bool call_may_send(const struct call *call, const struct doc_response *response);

/* Each of these ends the call. */

/* Sends a challenge instead if the response is too large for an unverified address. */
void call_respond(struct call *call, const struct doc_response *response);
void call_refuse(struct call *call, uint8_t code, const char *diagnostic);
/* wait_s is 0 for no advice. It does not count as a refusal. */
void call_tell_to_wait(struct call *call, uint8_t code, uint32_t wait_s);
/* 4.29, with the time until the turn of the lookup that `hold` is for (RFC 8516). */
void call_refuse_for_rate(struct call *call, const struct rate_hold *hold);
/* Ends `retry`. `held` goes on, and its response will be for that request, not for its own. */
void call_take_over(struct call *held, struct call *retry);
/* Asks an OSCORE client to repeat its request with an Echo value. */
void call_challenge(struct call *call);
/* Sends a whole message as it is, or nothing if len is 0. */
void call_finish(struct call *call, uint8_t *message, size_t len);

/* Writes a response into MESSAGE_MAX bytes. own_piv may be empty, as in struct doc_protection. */
size_t client_write(const struct client *client, const struct doc_response *response,
                    const struct doc_oscore_field *own_piv, uint8_t *out);

#endif
