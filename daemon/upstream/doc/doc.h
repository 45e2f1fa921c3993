/* What the parts of the DNS over CoAP upstream share. */
#ifndef DOCD_UPSTREAM_DOC_H
#define DOCD_UPSTREAM_DOC_H

#include "daemon/upstream/coap/channel.h"
#include "daemon/upstream/doc/protection.h"
#include "daemon/upstream/upstream.h"

struct doc_upstream {
    struct upstream upstream;
    struct doc_endpoint endpoint;
    struct channel *channel;
    struct protection protection;
    uint64_t cbor_refused_ms; /* 0 if it has not been */
    uint16_t next_request_tag;
    char host[258]; /* for Uri-Host, with brackets around an IPv6 address */
    char protection_text[48];
};

struct upstream_request *doc_request_start(struct upstream *upstream,
                                           const struct upstream_query *query, struct error *error);
void doc_request_cancel(struct upstream_request *request);
void doc_request_probe_early(struct upstream_request *request);

/* Why an exchange ended or a response was ignored, in plain words. `code` is the CoAP one. */
void doc_explain(enum doc_status status, uint8_t code, struct error *why);
/* Whether it is a docd's word that we are outside its Allow= or HandshakeFrom=. */
bool doc_is_network_refused(const struct doc_coap_message *response);
void doc_explain_message_2(enum doc_edhoc_result result, struct error *why);
/* For an unprotected response to EDHOC's message 1 or 3. */
void doc_explain_handshake_error(unsigned message, const struct doc_coap_message *response,
                                 struct error *why);
void doc_explain_for_group(enum doc_status status, const struct doc_coap_message *response,
                           struct error *why);

#endif
