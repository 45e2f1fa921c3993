/* The server's reading of a DoC request (RFC 9953 section 4.2), after OSCORE has been removed. */
#ifndef DOC_SERVER_REQUEST_H
#define DOC_SERVER_REQUEST_H

#include "src/coap/message.h"

#define DOC_REQUEST_ABSENT UINT32_MAX

enum { DOC_OBSERVE_REGISTER = 0, DOC_OBSERVE_CANCEL = 1, DOC_REQUEST_PATH_MAX = 512 };

/* Borrows the message's bytes. */
struct doc_request {
    struct doc_coap_message message;
    uint32_t format, accept, observe; /* or DOC_REQUEST_ABSENT */
    bool has_block1, has_block2;
    struct doc_coap_block block1, block2; /* when absent: the first block, of the largest size */
    bool wants_size;
};

/* Functions here that return a code give 0 to go on, or else the CoAP error to answer with. */

uint8_t doc_request_read(struct doc_request *request, const struct doc_coap_message *m);
/* Refuses critical options that an origin server does not know, or that are repeated wrongly. */
uint8_t doc_request_check_options(const struct doc_request *request);
/* Refuses methods and formats that the DoC resource does not have. */
uint8_t doc_request_check_dns(const struct doc_request *request);

bool doc_request_is_for_proxy(const struct doc_coap_message *m);
/* path is as in a URI, and shorter than DOC_REQUEST_PATH_MAX. Any query is ignored. */
bool doc_request_has_path(const struct doc_request *request, const char *path);
bool doc_request_has_etag(const struct doc_coap_message *m, const uint8_t *etag, size_t len);
/* It asks for a later block of a response, and does not say again what the question was. */
bool doc_request_is_bare_follow_up(const struct doc_request *request);

/* The format of the query, and the one that the client would like the answer in. */
uint16_t doc_request_query_format(const struct doc_request *request);
uint16_t doc_request_answer_format(const struct doc_request *request);
/* Decodes the "dns=" variable of a GET request. */
uint8_t doc_request_get_query(const struct doc_request *request, struct doc_writer *out);

size_t doc_block_offset(const struct doc_coap_block *block);

#endif
