/*
 * EDHOC over CoAP (RFC 9528 appendix A.2), and message_3 within the first OSCORE request (RFC
 * 9668).
 *
 * The client POSTs a prefix and message_1 to /.well-known/edhoc, and gets message_2 in a 2.04, or
 * an error message in a 4.00 or 5.00. It exports the context, writes its request as always, with
 * doc_exchange_write, and passes that through doc_edhoc_combine. Responses are plain OSCORE.
 *
 * Until a protected response arrives, the client cannot know whether the server has message_3. So
 * a server must take it again: if the kid names a context that is already exported, split the
 * request, ignore message_3 and open the rest. aiocoap 0.4.17 does not, so a client's retries
 * should go with and without message_3 in turn.
 */
#ifndef DOC_EDHOC_TRANSPORT_H
#define DOC_EDHOC_TRANSPORT_H

#include "src/edhoc/edhoc.h"

#define DOC_EDHOC_PATH "/.well-known/edhoc"

/* Content-Formats, of a response and of a request with its prefix. Both may be left out. */
enum { DOC_FORMAT_EDHOC = 64 };

/* Starts a request's payload: for message_1 with NULL, for a later message with e->peer_id. */
void doc_edhoc_put_prefix(struct doc_writer *w, const struct doc_oscore_field *responder_id);

struct doc_edhoc_request {
    bool is_first;                  /* the message is message_1 */
    struct doc_oscore_field own_id; /* if not: the session for its message_3 or error message */
    struct doc_span message;        /* within the payload */
};

enum doc_status doc_edhoc_read_request(const struct doc_coap_message *m,
                                       struct doc_edhoc_request *request);

/*
 * Writes a protected request again, with the EDHOC option and message_3. `out` is another buffer,
 * or starts at least two bytes more than message_3's length before the request.
 */
enum doc_status doc_edhoc_combine(const struct doc_coap_message *request, struct doc_span message_3,
                                  uint8_t *out, size_t cap, size_t *len);

/*
 * Takes message_3 off the front of m's payload, which leaves a request for doc_oscore_open; its kid
 * is the session's own_id. DOC_AGAIN if m has no EDHOC option. DOC_MALFORMED calls for a 4.00.
 */
enum doc_status doc_edhoc_split(struct doc_coap_message *m, struct doc_span *message_3);

#endif
