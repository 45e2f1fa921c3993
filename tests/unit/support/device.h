/* A device client on a fake clock, and a server that a test drives one datagram at a time. */
#ifndef TESTS_SUPPORT_DEVICE_H
#define TESTS_SUPPORT_DEVICE_H

#include "tests/unit/support/support.h"

#include <doc/doc.h>

#include "src/oscore/oscore.h"

struct device {
    struct doc_config config;
    struct doc_client client;
    struct doc_lookup lookup;
    struct doc_answer answer;
    uint8_t buffer[512];
    uint64_t now_ms, seed;
    uint8_t slots[2][DOC_SLOT_LEN];
    bool cannot_save, has_no_entropy;
    struct doc_oscore_context server;
};

/* A request as the server sees it. */
struct device_request {
    struct bytes sent, opened;
    struct doc_coap_message outer, inner;
    struct doc_oscore_binding binding;
};

/* Zero means a piggybacked 2.05 with one address for the name asked, and Max-Age 0. */
struct device_reply {
    bool separate, unprotected;
    uint8_t code, etag, echo;
    uint32_t max_age;
    unsigned addresses;
    uint8_t rcode;
    const struct bytes *query; /* in place of the request's payload */
};

/* Fills in a configuration with a key, and boots. */
void device_set_up(struct device *d);
void device_boot(struct device *d);
void device_start(struct device *d, const char *name);
enum doc_status device_result(struct device *d);

/* Empty if nothing is due. */
struct bytes device_poll(struct device *d);
/* Moves the clock to the deadline. */
void device_sleep(struct device *d);
enum doc_status device_receive(struct device *d, struct bytes datagram);

/* Polls for a request, which must come. */
void device_take_request(struct device *d, struct device_request *request);
/* Keeps to the request's Block2 option, and acknowledges its Block1 option. */
struct bytes device_respond(struct device *d, const struct device_request *request,
                            struct device_reply reply);
/* Takes a request and delivers the response. */
void device_serve(struct device *d, struct device_reply reply);

#endif
