/* Answers in the caller's bytes, newest first. One that has expired stays for its ETag. */
#ifndef DOC_CLIENT_CACHE_H
#define DOC_CLIENT_CACHE_H

#include "src/exchange/exchange.h"

struct doc_client_cache {
    uint8_t *bytes;
    size_t cap, len;
};

/*
 * DOC_OK: x has its result, with the Max-Age that is left; or DOC_NO_SPACE for it.
 * DOC_AGAIN: x must ask the server, and has the ETag to offer if there is one.
 */
enum doc_status doc_client_cache_get(const struct doc_client_cache *cache, struct doc_exchange *x,
                                     uint64_t now_ms);
/* After 2.03 Valid: fills in the body. DOC_AGAIN if that answer has been dropped meanwhile. */
enum doc_status doc_client_cache_revive(const struct doc_client_cache *cache,
                                        struct doc_exchange *x);
/* Keeps x's result in place of any older one, and drops the oldest answers to make room. */
void doc_client_cache_put(struct doc_client_cache *cache, const struct doc_exchange *x,
                          uint64_t now_ms);

#endif
