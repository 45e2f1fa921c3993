/* How an upstream's exchanges are protected from end to end: OSCORE=, EDHOC=, Group= or not. */
#ifndef DOCD_UPSTREAM_DOC_PROTECTION_H
#define DOCD_UPSTREAM_DOC_PROTECTION_H

#include "daemon/base/loop.h"
#include "daemon/config/config.h"
#include "src/edhoc/initiator.h"

struct doc_upstream;

struct protection {
    const char *name;                /* NULL for none */
    struct sequence *sequence;       /* with OSCORE= */
    struct doc_initiator *initiator; /* with EDHOC= */
    struct timer expiry;             /* of its contexts */
    unsigned silences;               /* since the last answer */
};

/* Sets the endpoint's keys too. False when out of memory. */
bool protection_init(struct doc_upstream *doc, const struct upstream_config *config);
void protection_fini(struct protection *protection);

/* As doc_exchange_write. DOC_AGAIN: the channel will be resumed. Any failure fills `why`. */
enum doc_status protection_write(struct doc_upstream *doc, struct doc_exchange *x,
                                 const struct doc_coap_header *header, struct doc_writer *out,
                                 struct doc_attempt *attempt, struct error *why);
/* As doc_exchange_read, and notes why a response is ignored. */
enum doc_status protection_read(struct doc_upstream *doc, struct doc_exchange *x,
                                const struct doc_attempt *attempt,
                                const struct doc_coap_message *response);
/* For every exchange that ends. */
void protection_leave(struct doc_upstream *doc, const struct doc_exchange *x);
/* The server has long given no usable answer. */
void protection_on_silence(struct protection *protection);

#endif
