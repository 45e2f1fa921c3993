/* A server's CoAP message layer (RFC 7252 section 4), over UDP or DTLS. */
#ifndef DOCD_GATEWAY_MESSAGES_H
#define DOCD_GATEWAY_MESSAGES_H

#include "daemon/net/udp.h"
#include "src/coap/message.h"

/*
 * Past the first bound the oldest answered request is forgotten; authenticated clients have that
 * many to themselves. Past the second a message is sent once and not repeated.
 */
enum { EXCHANGES_MAX = 8192, CONFIRMATIONS_MAX = 2048 };
enum { MESSAGE_MAX = 1400 };

struct peer {
    struct udp_peer udp;
    uint64_t session;        /* of DTLS; 0 over plain UDP */
    bool authenticated;      /* by DTLS */
    struct account *account; /* of that key or certificate, or NULL */
    uint8_t record_overhead; /* of DTLS */
};

/* A request that is not a duplicate. Valid during the callback only. */
struct inbound {
    const struct peer *peer;
    struct doc_coap_message message;
    size_t len;
    uint64_t fingerprint;
};

struct message_layer_ops {
    void (*send)(void *user, const struct peer *peer, const uint8_t *message, size_t len);
    void (*on_request)(void *user, const struct inbound *request);
};

struct message_layer;
struct exchange;
struct confirmation;

/* The same for all messages of one address, port and session, and not to be guessed. */
uint64_t peer_id(const struct peer *peer);

struct message_layer *message_layer_new(const struct message_layer_ops *ops,
                                        struct traffic *traffic, void *user);
/* Finish every exchange and cancel every confirmation that has a handle first. */
void message_layer_free(struct message_layer *layer);
void message_layer_receive(struct message_layer *layer, const struct peer *peer, uint8_t *message,
                           size_t len);

/* Those that send a whole message set its type and ID in place. */

/* Answers and keeps nothing, so that strangers cannot fill the table. */
void message_layer_refuse(struct message_layer *layer, const struct inbound *request,
                          uint8_t *response, size_t len);

/* From now on, duplicates of the request are dealt with here. NULL when out of memory. */
struct exchange *exchange_open(struct message_layer *layer, const struct inbound *request,
                               bool authenticated);
/*
 * The response will take a while: let an empty ACK go first. The separate response is repeated
 * until it is acknowledged, so this is for verified addresses only.
 */
void exchange_allow_separate(struct exchange *exchange);
/* The response will go to another address of the same client. */
void exchange_redirect(struct exchange *exchange, const struct peer *peer);
/*
 * Sends the response, and ends the caller's use of the exchange. If len is 0 there is none, and a
 * duplicate of the request will count as a new one.
 */
void exchange_finish(struct exchange *exchange, uint8_t *response, size_t len);

/*
 * Sends a confirmable message. *handle is set to NULL before on_end, which comes from the loop and
 * says whether it was acknowledged. *handle stays NULL if there was no room to repeat the message.
 */
void confirmation_start(struct message_layer *layer, const struct peer *peer, uint8_t *message,
                        size_t len, void (*on_end)(void *user, bool acknowledged), void *user,
                        struct confirmation **handle);
/* Does nothing if *handle is NULL. */
void confirmation_cancel(struct confirmation **handle);

#endif
