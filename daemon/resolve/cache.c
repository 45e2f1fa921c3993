#include "daemon/resolve/cache.h"

#include <string.h>

enum {
    BUCKET_SHARE = 2 * sizeof(void *), /* the most that the table takes for a block */
    TYPE_AND_CLASS_LEN = 4,
    TTL_BITS = 22, /* 48 days */
    SLOT_TTL_MAX_S = (1 << TTL_BITS) - 1,
};

/* Slots count time from this long before the boot. */
#define EPOCH_MS (UINT64_C(1000) << 30)

enum { SLOT_OTHER, SLOT_AAAA, SLOT_COUNT };

/* Describes one answer. Its bytes are the DNS header, whose ID holds ede_code, the records and the
 * ETag. */
struct slot {
    uint32_t stored_s;
    unsigned stored_ms : 10, ttl_s : TTL_BITS;
    uint16_t records_len;
    uint8_t origin;
    unsigned etag_len : 4;
    bool has_bytes : 1, is_live : 1; /* a removed answer's bytes stay until the block is remade */
    bool dnssec_ok : 1, checking_disabled : 1;
};

/*
 * Programs ask for A and AAAA together, and the name and the links outweigh an address. So the two
 * share a block, whose question has type A. Any other type has a block to itself.
 */
struct cache_block {
    struct table_node node;
    TAILQ_ENTRY(cache_block) link;
    struct slot slots[SLOT_COUNT];
    uint8_t bytes[]; /* the question, then those of each slot */
};

static size_t slot_of(const struct cache_key *key)
{
    return key->question.type == DOC_DNS_AAAA ? SLOT_AAAA : SLOT_OTHER;
}

static size_t question_len(const uint8_t *name)
{
    return doc_dns_name_len(name) + TYPE_AND_CLASS_LEN;
}

/* The question of the key's block, in wire form. */
static size_t write_question(const struct cache_key *key, uint8_t *out)
{
    size_t len = doc_dns_name_len(key->question.name);

    memcpy(out, key->question.name, len);
    doc_store_u16(out + len, slot_of(key) == SLOT_AAAA ? DOC_DNS_A : key->question.type);
    doc_store_u16(out + len + 2, key->question.rclass);
    return len + TYPE_AND_CLASS_LEN;
}

void cache_key_init(struct cache_key *key, const struct doc_dns_question *question, bool dnssec_ok,
                    bool checking_disabled)
{
    uint8_t hashed[DOC_DNS_NAME_MAX + TYPE_AND_CLASS_LEN + 1];

    memcpy(key->question.name, question->name, doc_dns_name_len(question->name));
    doc_dns_name_lower(key->question.name);
    key->question.type = question->type;
    key->question.rclass = question->rclass;
    key->dnssec_ok = dnssec_ok;
    key->checking_disabled = checking_disabled;

    size_t len = write_question(key, hashed);

    hashed[len] = (uint8_t)(dnssec_ok | checking_disabled << 1);
    key->hash = hash_bytes(hashed, len + 1);
}

bool cache_key_equal(const struct cache_key *a, const struct cache_key *b)
{
    return a->question.type == b->question.type && a->question.rclass == b->question.rclass &&
           a->dnssec_ok == b->dnssec_ok && a->checking_disabled == b->checking_disabled &&
           doc_dns_name_equal(a->question.name, b->question.name);
}

static size_t slot_len(const struct slot *slot)
{
    return slot->has_bytes ? (size_t)DOC_DNS_HEADER_LEN + slot->records_len + slot->etag_len : 0;
}

static size_t slot_pos(const struct cache_block *block, size_t index)
{
    return question_len(block->bytes) +
           (index == SLOT_AAAA ? slot_len(&block->slots[SLOT_OTHER]) : 0);
}

static size_t block_size(const uint8_t *name, const struct slot slots[SLOT_COUNT])
{
    return sizeof(struct cache_block) + question_len(name) + slot_len(&slots[0]) +
           slot_len(&slots[1]);
}

static size_t cost_of(size_t size)
{
    return pool_cost(size) + BUCKET_SHARE;
}

static struct cache_block *find(const struct cache *cache, const struct cache_key *key)
{
    uint8_t question[DOC_DNS_NAME_MAX + TYPE_AND_CLASS_LEN];
    size_t len = write_question(key, question);

    for (struct table_node *node = table_first(&cache->table, key->hash); node;
         node = table_next(node)) {
        struct cache_block *block = CONTAINER_OF(node, struct cache_block, node);
        const struct slot *live = &block->slots[block->slots[0].is_live ? 0 : 1];

        if (question_len(block->bytes) == len && memcmp(block->bytes, question, len) == 0 &&
            live->dnssec_ok == key->dnssec_ok && live->checking_disabled == key->checking_disabled)
            return block;
    }
    return NULL;
}

static struct cache_entry *unpack(const struct cache_block *block, size_t index)
{
    static uint8_t message[DOC_DNS_MESSAGE_MAX];
    static struct cache_entry entry;
    const struct slot *slot = &block->slots[index];
    const uint8_t *header = block->bytes + slot_pos(block, index);
    const uint8_t *records = header + DOC_DNS_HEADER_LEN;
    size_t records_pos = DOC_DNS_HEADER_LEN + question_len(block->bytes);

    memcpy(message, header, DOC_DNS_HEADER_LEN);
    doc_store_u16(message, 0);
    memcpy(message + DOC_DNS_HEADER_LEN, block->bytes, records_pos - DOC_DNS_HEADER_LEN);
    if (index == SLOT_AAAA)
        doc_store_u16(message + records_pos - TYPE_AND_CLASS_LEN, DOC_DNS_AAAA);
    memcpy(message + records_pos, records, slot->records_len);
    entry = (struct cache_entry){
        .item = { message, records_pos + slot->records_len, slot->ttl_s, slot->origin,
                  .etag.len = slot->etag_len, .ede_code = doc_load_u16(header) },
        .stored_ms = (uint64_t)slot->stored_s * 1000 + slot->stored_ms - EPOCH_MS,
        .dnssec_ok = slot->dnssec_ok,
        .checking_disabled = slot->checking_disabled,
    };
    memcpy(entry.item.etag.bytes, records + slot->records_len, slot->etag_len);
    return &entry;
}

static struct slot describe(const struct cache_key *key, const struct cache_item *item,
                            uint64_t now_ms)
{
    return (struct slot){
        .stored_s = (uint32_t)((EPOCH_MS + now_ms) / 1000),
        .stored_ms = ((EPOCH_MS + now_ms) % 1000) & 0x3ff,
        .ttl_s = (item->ttl_s < SLOT_TTL_MAX_S ? item->ttl_s : SLOT_TTL_MAX_S) & SLOT_TTL_MAX_S,
        .records_len =
            (uint16_t)(item->len - DOC_DNS_HEADER_LEN - question_len(key->question.name)),
        .origin = item->origin,
        .etag_len = item->etag.len & 0xfU,
        .has_bytes = true,
        .is_live = true,
        .dnssec_ok = key->dnssec_ok,
        .checking_disabled = key->checking_disabled,
    };
}

static void pack(struct cache_block *block, size_t index, const struct cache_item *item)
{
    uint8_t *header = block->bytes + slot_pos(block, index);
    uint8_t *records = header + DOC_DNS_HEADER_LEN;
    size_t records_len = block->slots[index].records_len;

    memcpy(header, item->message, DOC_DNS_HEADER_LEN);
    doc_store_u16(header, item->ede_code);
    memcpy(records, item->message + item->len - records_len, records_len);
    memcpy(records + records_len, item->etag.bytes, item->etag.len);
}

static size_t live_count(const struct cache_block *block)
{
    return (size_t)block->slots[0].is_live + block->slots[1].is_live;
}

static void on_moved(void *user, void *from, void *to)
{
    struct cache *cache = user;
    struct cache_block *old = from, *block = to;

    table_replace(&cache->table, &old->node, &block->node);
    TAILQ_INSERT_BEFORE(old, block, link);
    TAILQ_REMOVE(&cache->blocks, old, link);
}

/* Any other block may move. */
static void drop(struct cache *cache, struct cache_block *block)
{
    size_t size = block_size(block->bytes, block->slots);

    cache->bytes -= cost_of(size);
    cache->entry_count -= live_count(block);
    table_remove(&cache->table, &block->node);
    TAILQ_REMOVE(&cache->blocks, block, link);
    pool_give_back(&cache->pool, block, size, on_moved, cache);
}

static struct cache_block *add_block(struct cache *cache, const struct cache_key *key,
                                     const struct slot slots[SLOT_COUNT])
{
    size_t size = block_size(key->question.name, slots);
    struct cache_block *block =
        cost_of(size) <= cache->bytes_max ? pool_take(&cache->pool, size) : NULL;

    if (!block)
        return NULL;
    if (!table_insert(&cache->table, &block->node, key->hash)) {
        pool_give_back(&cache->pool, block, size, on_moved, cache);
        return NULL;
    }
    memcpy(block->slots, slots, sizeof block->slots);
    write_question(key, block->bytes);
    TAILQ_INSERT_TAIL(&cache->blocks, block, link);
    cache->bytes += cost_of(size);
    cache->entry_count += live_count(block);
    return block;
}

static void mark_used(struct cache *cache, struct cache_block *block)
{
    TAILQ_REMOVE(&cache->blocks, block, link);
    TAILQ_INSERT_TAIL(&cache->blocks, block, link);
}

/* Returns the block, or NULL if that was its last answer. */
static struct cache_block *remove_answer(struct cache *cache, struct cache_block *block,
                                         size_t index)
{
    cache->entry_count -= block->slots[index].is_live;
    block->slots[index].is_live = false;
    if (live_count(block) > 0)
        return block;
    drop(cache, block);
    return NULL;
}

static void shrink_to(struct cache *cache, size_t bytes)
{
    while (cache->bytes > bytes)
        drop(cache, TAILQ_FIRST(&cache->blocks));
}

void cache_init(struct cache *cache, size_t bytes_max)
{
    *cache = (struct cache){ .bytes_max = bytes_max };
    TAILQ_INIT(&cache->blocks);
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
    struct cache_block *block = find(cache, key);

    if (!block || !block->slots[slot_of(key)].is_live)
        return NULL;
    mark_used(cache, block);
    return unpack(block, slot_of(key));
}

/* Returns the block that still holds the other family's answer, or NULL. */
static struct cache_block *remove_key(struct cache *cache, const struct cache_key *key)
{
    struct cache_block *block = find(cache, key);

    return block ? remove_answer(cache, block, slot_of(key)) : NULL;
}

void cache_remove(struct cache *cache, const struct cache_key *key)
{
    remove_key(cache, key);
}

void cache_store(struct cache *cache, const struct cache_key *key, const struct cache_item *item,
                 uint64_t now_ms)
{
    size_t own = slot_of(key), other = 1 - own;
    struct cache_block *twin = remove_key(cache, key);
    struct slot slots[SLOT_COUNT];

    slots[own] = describe(key, item, now_ms);
    slots[other] = twin ? twin->slots[other] : (struct slot){ 0 };

    struct cache_block *block = add_block(cache, key, slots);

    if (!block)
        return;
    pack(block, own, item);
    if (twin) {
        memcpy(block->bytes + slot_pos(block, other), twin->bytes + slot_pos(twin, other),
               slot_len(&slots[other]));
        drop(cache, twin);
    }
    shrink_to(cache, cache->bytes_max);
}

void cache_prune(struct cache *cache, bool (*keep)(void *user, struct cache_item *item), void *user)
{
    /* One turn of the whole queue, since no pointer into it outlasts a removal. */
    for (size_t left = cache->table.count; left > 0; left--) {
        struct cache_block *block = TAILQ_FIRST(&cache->blocks);

        mark_used(cache, block);
        for (size_t i = 0; block && i < SLOT_COUNT; i++) {
            struct cache_item *item = block->slots[i].is_live ? &unpack(block, i)->item : NULL;

            if (item && keep(user, item))
                block->slots[i].origin = item->origin;
            else
                block = remove_answer(cache, block, i);
        }
    }
}

struct visitor {
    cache_visit_fn *visit;
    void *user;
};

static void visit_block(void *user, const struct table_node *node)
{
    const struct visitor *visitor = user;
    const struct cache_block *block = CONTAINER_OF(node, struct cache_block, node);

    for (size_t i = 0; i < SLOT_COUNT; i++)
        if (block->slots[i].is_live)
            visitor->visit(visitor->user, unpack(block, i));
}

void cache_each_recent(const struct cache *cache, size_t bytes, cache_visit_fn *visit, void *user)
{
    const struct cache_block *block, *oldest = NULL;

    TAILQ_FOREACH_REVERSE(block, &cache->blocks, cache_blocks, link) {
        size_t cost = cost_of(block_size(block->bytes, block->slots));

        if (cost > bytes)
            break;
        bytes -= cost;
        oldest = block;
    }
    for (block = oldest; block; block = TAILQ_NEXT(block, link))
        visit_block(&(struct visitor){ visit, user }, &block->node);
}

uint32_t cache_scan(const struct cache *cache, uint32_t cursor, cache_visit_fn *visit, void *user)
{
    return table_scan(&cache->table, cursor, visit_block, &(struct visitor){ visit, user });
}

uint32_t cache_entry_age_s(const struct cache_entry *entry, uint64_t now_ms)
{
    return (uint32_t)((now_ms - entry->stored_ms) / 1000);
}
