#include "daemon/gateway/proxy/cache.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/loop.h"

bool proxy_key_equal(const struct proxy_key *a, const struct proxy_key *b)
{
    return a->origin == b->origin && a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}

static struct proxy_entry *find(const struct proxy_cache *cache, const struct proxy_key *key)
{
    for (struct table_node *node = table_first(&cache->table, hash_bytes(key->bytes, key->len));
         node; node = table_next(node)) {
        struct proxy_entry *entry = CONTAINER_OF(node, struct proxy_entry, node);

        if (proxy_key_equal(&entry->key, key))
            return entry;
    }
    return NULL;
}

static void drop(struct proxy_cache *cache, struct proxy_entry *entry)
{
    cache->bytes -= entry->size;
    table_remove(&cache->table, &entry->node);
    TAILQ_REMOVE(&cache->least_used_first, entry, link);
    free(entry);
}

static void trim(struct proxy_cache *cache, size_t bytes_max)
{
    struct proxy_entry *next;

    for (struct proxy_entry *entry = TAILQ_FIRST(&cache->least_used_first);
         entry && cache->bytes > bytes_max; entry = next) {
        next = TAILQ_NEXT(entry, link);
        drop(cache, entry);
    }
}

static uint8_t *append(struct doc_writer *w, const uint8_t *bytes, size_t len)
{
    uint8_t *start = w->buf + w->len;

    doc_writer_bytes(w, bytes, len);
    return start;
}

static struct proxy_entry *entry_new(const struct proxy_key *key,
                                     const struct doc_coap_message *response)
{
    size_t len = key->len + response->options_len + response->payload_len;
    struct proxy_entry *entry = malloc(sizeof *entry + len);

    if (!entry)
        return NULL;
    *entry = (struct proxy_entry){ .key = *key, .response = *response };
    entry->size = sizeof *entry + len;

    struct doc_writer w = { .buf = entry->bytes, .cap = len };

    entry->key.bytes = append(&w, key->bytes, key->len);
    entry->response.options = append(&w, response->options, response->options_len);
    entry->response.payload = append(&w, response->payload, response->payload_len);
    return entry;
}

void proxy_cache_store(struct proxy_cache *cache, const struct proxy_key *key,
                       const struct doc_coap_message *response, uint32_t max_age)
{
    struct proxy_entry *entry = entry_new(key, response);
    struct proxy_entry *old = find(cache, key);

    if (old)
        drop(cache, old);
    if (!entry || !table_insert(&cache->table, &entry->node, hash_bytes(key->bytes, key->len))) {
        free(entry);
        return;
    }
    entry->expires_ms = now_ms() + max_age * UINT64_C(1000);
    TAILQ_INSERT_TAIL(&cache->least_used_first, entry, link);
    cache->bytes += entry->size;
    trim(cache, PROXY_CACHE_BYTES_MAX);
}

const struct proxy_entry *proxy_cache_find(struct proxy_cache *cache, const struct proxy_key *key)
{
    struct proxy_entry *entry = find(cache, key);

    if (entry) {
        TAILQ_REMOVE(&cache->least_used_first, entry, link);
        TAILQ_INSERT_TAIL(&cache->least_used_first, entry, link);
    }
    return entry;
}

void proxy_cache_init(struct proxy_cache *cache)
{
    *cache = (struct proxy_cache){ 0 };
    TAILQ_INIT(&cache->least_used_first);
}

void proxy_cache_fini(struct proxy_cache *cache)
{
    trim(cache, 0);
    table_fini(&cache->table);
}
