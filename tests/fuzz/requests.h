/* CoAP requests for seeds, and the one OSCORE key of all targets. */
#ifndef TESTS_FUZZ_REQUESTS_H
#define TESTS_FUZZ_REQUESTS_H

#include "src/server/response.h"
#include "tests/fuzz/fuzz.h"

enum { REQUEST_COUNT = 48, DATAGRAM_MAX = 1500 };

/* Unprotected requests for "/", with each method and format, Observe, blocks and a proxy. */
struct piece sample_request(size_t index);

#define GATEWAY_KEY_FILE                                                                           \
    "master_secret,ascii,\"0123456789abcdef\"\nsender_id,hex,\"\"\nrecipient_id,hex,\"01\"\n"
#define DEVICE_KEY_FILE                                                                            \
    "master_secret,ascii,\"0123456789abcdef\"\nsender_id,hex,\"01\"\nrecipient_id,hex,\"\"\n"

const struct doc_oscore_context *device_context(void);
const struct doc_oscore_context *gateway_context(void);

/*
 * Ends the outer message, and adds the code and all that follows the token of `plain` as its
 * ciphertext, whether or not that is well-formed. Empty if `plain` has no whole header.
 */
struct piece protect(struct doc_coap_writer *w, struct piece plain,
                     const struct doc_oscore_context *context,
                     const struct doc_oscore_binding *binding);
/* The same for a whole request from the device, with the header of `plain`. */
struct piece protect_request(struct piece plain, uint64_t sequence,
                             struct doc_oscore_binding *binding);

/* A copy, in which each two bytes of `changes` give a place and the bits to flip there. */
struct piece changed(struct piece datagram, struct piece changes);
void check_same_body(const struct doc_coap_message *a, const struct doc_coap_message *b);

/* The response with the request's ID and token, or as it is if either is malformed. */
struct piece addressed_to(struct piece request, struct piece response);
/* As a piece. */
void seed_coap_response(struct doc_response response);

#endif
