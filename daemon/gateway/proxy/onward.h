/* From a request to the proxy to the request for its origin (RFC 7252 section 5.7.2). */
#ifndef DOCD_GATEWAY_PROXY_ONWARD_H
#define DOCD_GATEWAY_PROXY_ONWARD_H

#include "daemon/upstream/coap/channel.h"

/* Leaves room for a token and an ETag. */
enum { ONWARD_MAX = CHANNEL_MESSAGE_MAX - 32 };

struct onward {
    struct uri target;
    bool cacheable; /* otherwise it has effects, or OSCORE would take a second copy for a replay */
    size_t len, key_len;
    uint8_t message[ONWARD_MAX]; /* without a token */
    uint8_t key[ONWARD_MAX];     /* if cacheable: the method, cache-key options and body */
};

/* 0, or the CoAP error to answer with. */
uint8_t onward_make(struct onward *onward, const struct doc_coap_message *request);

/* Whether it has an option that a proxy must understand (section 5.4.2), and we do not. */
bool onward_has_unknown_unsafe_option(const struct doc_coap_message *m);

#endif
