/*
 * The client's side of one DoC exchange (RFC 9953): what to send next, and what a response means.
 * It covers the method, OSCORE, Echo, ETag, Observe, a proxy and both kinds of block. Bodies are
 * opaque here. Message IDs, tokens, timers and sequence numbers belong to whatever carries it.
 *
 * The DOC_WITH_* switches, each 0 or 1, leave features out of a firmware build.
 */
#ifndef DOC_EXCHANGE_H
#define DOC_EXCHANGE_H

#include "src/oscore/oscore.h"

#ifndef DOC_WITH_OSCORE
#define DOC_WITH_OSCORE 1
#endif
#ifndef DOC_WITH_BLOCKS
#define DOC_WITH_BLOCKS 1
#endif
#ifndef DOC_WITH_PROXY
#define DOC_WITH_PROXY 1
#endif
#ifndef DOC_WITH_CACHE
#define DOC_WITH_CACHE 1
#endif
#ifndef DOC_WITH_GET
#define DOC_WITH_GET 1
#endif
#ifndef DOC_WITH_OBSERVE
#define DOC_WITH_OBSERVE 1
#endif
/* For a carrier that sends each retry as a new request. */
#ifndef DOC_WITH_DEFERRAL
#define DOC_WITH_DEFERRAL DOC_WITH_OBSERVE
#endif
#ifndef DOC_WITH_PADDING
#define DOC_WITH_PADDING DOC_WITH_GROUP
#endif
/* These two need curves from the crypto back end. */
#ifndef DOC_WITH_EDHOC
#define DOC_WITH_EDHOC 0
#endif
#ifndef DOC_WITH_GROUP
#define DOC_WITH_GROUP 0
#endif

#if DOC_WITH_GROUP
#include "src/group/group.h"
#endif
#if DOC_WITH_PADDING
#include "src/coap/padding.h"
#endif

/* A DoC server, shared by all exchanges with it. Strings and the context are borrowed. */
struct doc_endpoint {
    const char *path;         /* as in a URI, such as "/dns?a=b"; NULL or "/" for the root */
    const char *host;         /* Uri-Host, or NULL */
    const char *proxy_scheme; /* Proxy-Scheme, or NULL when there is no proxy */
    uint16_t port;            /* Uri-Port, or 0 */
    uint8_t method;           /* FETCH, POST or GET, which adds the query as "dns=" */
    uint16_t block_size;      /* 16 to 1024, or 0 to leave it to the server */
    const struct doc_oscore_context *oscore; /* or NULL */
#if DOC_WITH_GROUP
    const struct doc_group *group; /* in place of that, with FETCH or GET; or NULL */
#endif

    /* The server's last Echo value, repeated until a request gets through with it. */
    uint8_t echo_len;
    bool echo_is_outer;
#if DOC_WITH_PADDING
    struct doc_padding padding; /* may change between writes */
#endif
    uint8_t echo[DOC_COAP_ECHO_MAX];
};

struct doc_etag {
    uint8_t len; /* 0 for none */
    uint8_t bytes[DOC_COAP_ETAG_MAX];
};

/* Zero it, then fill in the request. Both buffers must outlive the exchange. */
struct doc_exchange {
    /* Progress. It comes first because Thumb code reaches these small fields in fewer bytes. */
    size_t request_pos;
    uint16_t step;
    uint16_t block1_size, block2_size; /* as the server wants them; 0 until it says */
    uint16_t payload_len;              /* of the last response read */
    uint8_t echoes, restarts;
#if DOC_WITH_EDHOC
    uint8_t unconfirmed_tries;
#endif

    /* The request. */
    struct doc_endpoint *endpoint;
    const uint8_t *request;
    size_t request_len;
    uint16_t request_format; /* with GET: the format to ask for; the request is classic */
    uint16_t request_tag;    /* differs between concurrent exchanges; sent only where needed */
    struct doc_etag cached;  /* of an answer that the caller holds */
    bool observe;
#if DOC_WITH_DEFERRAL
    bool is_retry;  /* set before a write: the server may answer this try with "not yet" */
    uint8_t wait_s; /* what it then asks for, or 0 */
#endif
    uint8_t *body;
    size_t body_cap;

    /* The result, after DOC_OK. The code is also set after DOC_REFUSED and DOC_UNPROTECTED. */
    uint8_t code; /* DOC_COAP_VALID: the cached answer holds, and the body is empty */
    size_t body_len;
    uint16_t body_format;
    uint32_t max_age;
    struct doc_etag etag;
    bool observing; /* the server will send more */
#if DOC_WITH_OBSERVE
    uint16_t notification_source; /* the token that `notification` counts under */
    uint64_t notification;        /* orders notifications; 0 before the first */
#endif
};

/* What the carrier keeps beside the token of each request that it sent. */
struct doc_attempt {
    union {
        struct {
            struct doc_oscore_binding binding;
#if DOC_WITH_EDHOC
            uint16_t handshake; /* the one that it belongs to, or that made its context */
#endif
        };
#if DOC_WITH_GROUP
        struct doc_group_binding group_binding;
#endif
    };
    uint16_t step;
    uint16_t payload_len; /* how much of the DNS query it carried */
    uint8_t echoes;
    bool echoed;
    bool registers; /* it asked to observe, so notifications come under its token */
#if DOC_WITH_EDHOC
    uint8_t edhoc_message; /* the one that it carried: 1, 3, or 0 for none */
#endif
};

/*
 * Writes the request for the present step. The header's code is ignored; `sequence` is a fresh
 * OSCORE sequence number. Call it again for each retry that is to be protected afresh.
 */
enum doc_status doc_exchange_write(const struct doc_exchange *x,
                                   const struct doc_coap_header *header, uint64_t sequence,
                                   uint8_t *out, size_t cap, size_t *len,
                                   struct doc_attempt *attempt);

/* Writes an option unless the text is NULL. */
void doc_exchange_put_text(struct doc_coap_writer *w, uint16_t number, const char *text);

/*
 * Takes a response whose token is that of `attempt`; under OSCORE it is decrypted in place.
 *   DOC_OK      the result is complete
 *   DOC_AGAIN   the exchange moved on: write and send the next request now
 *   DOC_UNPROTECTED, DOC_FORGED, DOC_REPLAYED
 *               the response is ignored and the exchange goes on
 * Any other status ends the exchange. Between calls the body may move to a larger buffer.
 */
enum doc_status doc_exchange_read(struct doc_exchange *x, const struct doc_attempt *attempt,
                                  const struct doc_coap_message *response);

#if DOC_WITH_DEFERRAL
/* After DOC_REFUSED: whether that only says "not yet", so that the exchange goes on. */
static inline bool doc_exchange_is_deferred(const struct doc_exchange *x,
                                            const struct doc_attempt *attempt)
{
    return x->is_retry && attempt->step == x->step &&
           (x->code == DOC_COAP_UNAVAILABLE || x->code == DOC_COAP_TOO_MANY_REQUESTS);
}
#endif

/*
 * Turns a classic body into the answer: checks that it is valid and for this query, and adds
 * Max-Age to its TTLs (RFC 9953 section 4.3.2). Its ID is not checked, since the token matched.
 */
enum doc_status doc_exchange_accept_answer(uint8_t *answer, size_t len, const uint8_t *query,
                                           size_t query_len, uint32_t max_age);

#endif
