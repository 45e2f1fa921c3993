/* The proxy's stored responses. Stale ones stay, to be revalidated. */
#ifndef DOCD_GATEWAY_PROXY_CACHE_H
#define DOCD_GATEWAY_PROXY_CACHE_H

#include <sys/queue.h>

#include "daemon/base/table.h"
#include "src/coap/message.h"

/* Past this the response that was used the longest ago is dropped. */
enum { PROXY_CACHE_BYTES_MAX = 1 << 20 };

struct proxy_key {
    const void *origin;
    const uint8_t *bytes;
    size_t len;
};

struct proxy_cache {
    struct table table;
    TAILQ_HEAD(, proxy_entry) least_used_first;
    size_t bytes;
};

struct proxy_entry {
    struct table_node node;
    TAILQ_ENTRY(proxy_entry) link;
    struct proxy_key key;
    struct doc_coap_message response;
    uint64_t expires_ms;
    size_t size;
    uint8_t bytes[];
};

bool proxy_key_equal(const struct proxy_key *a, const struct proxy_key *b);

void proxy_cache_init(struct proxy_cache *cache);
void proxy_cache_fini(struct proxy_cache *cache);

/* NULL if there is none. Valid until the next store. */
const struct proxy_entry *proxy_cache_find(struct proxy_cache *cache, const struct proxy_key *key);
/* Copies the response, in place of any other for that key. */
void proxy_cache_store(struct proxy_cache *cache, const struct proxy_key *key,
                       const struct doc_coap_message *response, uint32_t max_age);

#endif
