/*
 * Block-wise transfers in progress (RFC 7959). A block that does not repeat the question is matched
 * by client, Request-Tag and position. If it could belong to two different bodies, both end.
 */
#ifndef DOCD_GATEWAY_TRANSFERS_H
#define DOCD_GATEWAY_TRANSFERS_H

#include <sys/queue.h>

#include "daemon/base/table.h"
#include "src/server/response.h"

/* Past the first three bounds the transfer that has been idle the longest is dropped. */
enum {
    TRANSFERS_MAX = 4096,
    TRANSFERS_PER_CLIENT_MAX = 512,
    TRANSFER_BYTES_MAX = 4 << 20,
    TRANSFER_IDLE_MS = 60000,
    QUERY_MAX = 1024,
};

struct transfers {
    struct table table;
    TAILQ_HEAD(transfer_queue, transfer) idlest_first;
    size_t bytes;
    uint64_t started;
};

/* The numbers are keyed hashes. */
struct transfer_key {
    uint64_t client;
    uint64_t operation; /* the method, the resource and the Request-Tags */
    bool tagged;
    uint64_t question; /* 0 when a follow-up does not say */
};

void transfers_init(struct transfers *transfers);
void transfers_fini(struct transfers *transfers);

struct transfer_key transfer_key_of(uint64_t client, const struct doc_request *request);
void transfer_key_set_question(struct transfer_key *key, const uint8_t *body, size_t len,
                               uint32_t variant);

/*
 * Takes a request's body or one block of it. True when the body is whole: then the request's
 * payload is all of it, until the next call here. Otherwise `response` is what to answer.
 */
bool transfers_upload(struct transfers *transfers, const struct transfer_key *key,
                      struct doc_request *request, struct doc_response *response);

/* Keeps a copy of what later blocks will be made from, once `sent` has gone out. */
void transfers_begin_download(struct transfers *transfers, const struct transfer_key *key,
                              const struct doc_representation *content,
                              const struct doc_coap_block *sent);
/* The download that `wanted` belongs to; NULL for none. Valid until the next call that adds one. */
struct transfer *transfers_find_download(struct transfers *transfers,
                                         const struct transfer_key *key,
                                         const struct doc_coap_block *wanted);
/* With Max-Age as it stands now. */
struct doc_representation transfer_content(const struct transfer *transfer);
void transfers_advance(struct transfers *transfers, struct transfer *transfer,
                       const struct doc_coap_block *sent);

#endif
