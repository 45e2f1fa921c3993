#include "daemon/resolve/cache.h"

#include <stdlib.h>
#include <string.h>

/* malloc's header and rounding, and a share of the table's buckets. */
enum { ENTRY_OVERHEAD = 3 * sizeof(void *) + 4 };

void cache_key_init(struct cache_key *key, const struct doc_dns_question *question, bool dnssec_ok,
                    bool checking_disabled)
{
    uint8_t hashed[DOC_DNS_NAME_MAX + 5];
    size_t len = doc_dns_name_len(question->name);

    memcpy(hashed, question->name, len);
    doc_dns_name_lower(hashed);
    doc_store_u16(hashed + len, question->type);
    doc_store_u16(hashed + len + 2, question->rclass);
    hashed[len + 4] = (uint8_t)(dnssec_ok | checking_disabled << 1);

    memcpy(key->question.name, hashed, len);
    key->question.type = question->type;
    key->question.rclass = question->rclass;
    key->dnssec_ok = dnssec_ok;
    key->checking_disabled = checking_disabled;
    key->hash = hash_bytes(hashed, len + 5);
}

bool cache_key_equal(const struct cache_key *a, const struct cache_key *b)
{
    return a->question.type == b->question.type && a->question.rclass == b->question.rclass &&
           a->dnssec_ok == b->dnssec_ok && a->checking_disabled == b->checking_disabled &&
           doc_dns_name_equal(a->question.name, b->question.name);
}

/* An entry spends no bytes on its key: the question in its message is one. */
static bool entry_has_key(const struct cache_entry *entry, const struct cache_key *key)
{
    const uint8_t *name = entry->message + DOC_DNS_HEADER_LEN;
    size_t len = doc_dns_name_len(name);

    return len == doc_dns_name_len(key->question.name) &&
           memcmp(name, key->question.name, len) == 0 &&
           doc_load_u16(name + len) == key->question.type &&
           doc_load_u16(name + len + 2) == key->question.rclass &&
           entry->dnssec_ok == key->dnssec_ok && entry->checking_disabled == key->checking_disabled;
}

static struct cache_entry *find(const struct cache *cache, const struct cache_key *key)
{
    struct table_node *node = table_first(&cache->table, key->hash);

    while (node && !entry_has_key(CONTAINER_OF(node, struct cache_entry, node), key))
        node = table_next(node);
    return node ? CONTAINER_OF(node, struct cache_entry, node) : NULL;
}

static size_t entry_size(size_t len, size_t validator_len)
{
    return offsetof(struct cache_entry, message) + len + validator_len;
}

static void drop(struct cache *cache, struct cache_entry *entry)
{
    cache->bytes -= entry_size(entry->len, entry->validator_len) + ENTRY_OVERHEAD;
    table_remove(&cache->table, &entry->node);
    TAILQ_REMOVE(&cache->entries, entry, link);
    free(entry);
}

static void shrink_to(struct cache *cache, size_t bytes)
{
    struct cache_entry *entry = TAILQ_FIRST(&cache->entries);

    for (struct cache_entry *next; entry && cache->bytes > bytes; entry = next) {
        next = TAILQ_NEXT(entry, link);
        drop(cache, entry);
    }
}

void cache_init(struct cache *cache, size_t bytes_max)
{
    *cache = (struct cache){ .bytes_max = bytes_max };
    TAILQ_INIT(&cache->entries);
}

void cache_clear(struct cache *cache)
{
    shrink_to(cache, 0);
    table_fini(&cache->table);
    cache_init(cache, cache->bytes_max);
}

void cache_resize(struct cache *cache, size_t bytes_max)
{
    cache->bytes_max = bytes_max;
    shrink_to(cache, bytes_max);
}

const struct cache_entry *cache_find(struct cache *cache, const struct cache_key *key)
{
    struct cache_entry *entry = find(cache, key);

    if (entry) {
        TAILQ_REMOVE(&cache->entries, entry, link);
        TAILQ_INSERT_TAIL(&cache->entries, entry, link);
    }
    return entry;
}

void cache_remove(struct cache *cache, const struct cache_key *key)
{
    struct cache_entry *entry = find(cache, key);

    if (entry)
        drop(cache, entry);
}

void cache_store(struct cache *cache, const struct cache_key *key, const struct cache_item *item,
                 uint64_t now_ms)
{
    size_t size = entry_size(item->len, item->validator.len);
    size_t cost = size + ENTRY_OVERHEAD;

    cache_remove(cache, key);
    if (cost > cache->bytes_max)
        return;
    shrink_to(cache, cache->bytes_max - cost);

    struct cache_entry *entry = malloc(size);

    if (!entry || !table_insert(&cache->table, &entry->node, key->hash)) {
        free(entry);
        return;
    }
    entry->stored_ms = now_ms;
    entry->ttl_s = item->ttl_s;
    entry->len = (uint16_t)item->len;
    entry->origin = item->origin;
    entry->validator_len = item->validator.len;
    entry->dnssec_ok = key->dnssec_ok;
    entry->checking_disabled = key->checking_disabled;
    memcpy(entry->message, item->message, item->len);
    memcpy(entry->message + item->len, item->validator.bytes, item->validator.len);
    TAILQ_INSERT_TAIL(&cache->entries, entry, link);
    cache->bytes += cost;
}

void cache_prune(struct cache *cache, bool (*keep)(void *user, struct cache_entry *entry),
                 void *user)
{
    for (struct cache_entry *entry = TAILQ_FIRST(&cache->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!keep(user, entry))
            drop(cache, entry);
    }
}

uint32_t cache_entry_age_s(const struct cache_entry *entry, uint64_t now_ms)
{
    return (uint32_t)((now_ms - entry->stored_ms) / 1000);
}

struct validator cache_entry_validator(const struct cache_entry *entry)
{
    struct validator validator = { .len = entry->validator_len };

    memcpy(validator.bytes, entry->message + entry->len, validator.len);
    return validator;
}
