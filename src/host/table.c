#include "src/host/table.h"

#include <string.h>

#include "src/hash/siphash.h"

#define MAGIC UINT32_C(0x646f6331)
#define OWNER_ID_MASK UINT32_C(0x3fffffff) /* FUTEX_TID_MASK */

/*
 * An index slot is 0, or a tag above the entry's place in the ring. An entry is 64-bit blocks: the
 * check value, and then struct doc_host_entry, masked, as far as the record goes.
 */
enum {
    PLACE_BITS = 18,
    PLACE_MASK = (1 << PLACE_BITS) - 1,
    BLOCK_LEN = 8,
    BLOCK_WORDS = 2,
    ENTRY_HEAD_LEN = offsetof(struct doc_host_entry, record),
    ENTRY_WORDS_MAX = BLOCK_WORDS + sizeof(struct doc_host_entry) / 4,
};

_Static_assert(sizeof(struct doc_host_table) == DOC_HOST_TABLE_SIZE &&
                   offsetof(struct doc_host_table, index) == DOC_HOST_TABLE_HEADER_SIZE &&
                   ENTRY_HEAD_LEN == 16 && sizeof(struct doc_host_entry) == 1024,
               "the layout is the same for every word size");
_Static_assert(DOC_HOST_TABLE_RING_WORDS <= 1 << PLACE_BITS, "a slot can name every place");

struct key {
    uint8_t bytes[DOC_SIPHASH_KEY_LEN];
    uint32_t bucket, tag;
};

/* The check value, not the order of accesses, tells a whole entry from a torn one. */
static uint32_t load(const _Atomic uint32_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

static void store(_Atomic uint32_t *word, uint32_t value)
{
    atomic_store_explicit(word, value, memory_order_relaxed);
}

static uint64_t load_block(const _Atomic uint32_t *words)
{
    return (uint64_t)load(words) << 32 | load(words + 1);
}

static void store_block(_Atomic uint32_t *words, uint64_t block)
{
    store(words, (uint32_t)(block >> 32));
    store(words + 1, (uint32_t)block);
}

static struct key make_key(const struct doc_host_table *table,
                           const struct doc_host_request *request)
{
    uint32_t salt[DOC_HOST_TABLE_SALT_WORDS];
    uint64_t halves[2];
    struct key key;

    for (size_t i = 0; i < DOC_HOST_TABLE_SALT_WORDS; i++)
        salt[i] = load(&table->salt[i]);
    for (size_t i = 0; i < 2; i++)
        halves[i] = doc_siphash((const uint8_t *)salt + i * DOC_SIPHASH_KEY_LEN, request,
                                doc_host_request_len(request));
    memcpy(key.bytes, halves, sizeof key.bytes);

    /* The index is public, so it shows a hash of the key and no part of it. */
    uint64_t hash = doc_siphash(key.bytes, "", 0);
    key.bucket = (uint32_t)(hash >> 32) % DOC_HOST_TABLE_BUCKETS;
    key.tag = (uint32_t)hash >> PLACE_BITS | 1;
    return key;
}

/* The check value is the nonce, so two entries for one name do not share a mask. */
static uint64_t mask_for(const struct key *key, uint64_t check, uint32_t block)
{
    uint32_t input[3] = { (uint32_t)(check >> 32), (uint32_t)check, block };

    return doc_siphash(key->bytes, input, sizeof input);
}

static uint64_t check_of(const struct key *key, const struct doc_host_entry *entry)
{
    return doc_siphash(key->bytes, entry, ENTRY_HEAD_LEN + (size_t)entry->len);
}

static uint32_t blocks_for(uint32_t record_len)
{
    return (ENTRY_HEAD_LEN + record_len + BLOCK_LEN - 1) / BLOCK_LEN;
}

static uint32_t words_for(uint32_t record_len)
{
    return BLOCK_WORDS * (1 + blocks_for(record_len));
}

static bool is_backed(const struct doc_host_table *table, uint32_t ring_words)
{
    return ring_words <= DOC_HOST_TABLE_RING_WORDS &&
           DOC_HOST_TABLE_RING_START + 4 * ring_words <= load(&table->backed);
}

static void unmask_block(const struct key *key, const _Atomic uint32_t *words, uint64_t check,
                         size_t block, struct doc_host_entry *entry)
{
    uint64_t plain =
        load_block(words + BLOCK_WORDS * (1 + block)) ^ mask_for(key, check, (uint32_t)block);

    memcpy((uint8_t *)entry + block * BLOCK_LEN, &plain, BLOCK_LEN);
}

static bool read_entry(const struct doc_host_table *table, const struct key *key, uint32_t slot,
                       struct doc_host_entry *entry)
{
    uint32_t place = slot & PLACE_MASK;

    if (slot >> PLACE_BITS != key->tag || !is_backed(table, place + words_for(0)))
        return false;
    const _Atomic uint32_t *words = &table->ring[place];
    uint64_t check = load_block(words);

    unmask_block(key, words, check, 0, entry);
    if (entry->len > sizeof entry->record || !is_backed(table, place + words_for(entry->len)))
        return false;
    for (size_t block = 1; block < blocks_for(entry->len); block++)
        unmask_block(key, words, check, block, entry);
    return check_of(key, entry) == check;
}

/* Returns the way that holds the key's entry, or DOC_HOST_TABLE_WAYS. */
static size_t find_entry(const struct doc_host_table *table, const struct key *key,
                         struct doc_host_entry *entry)
{
    size_t way = 0;

    while (way < DOC_HOST_TABLE_WAYS &&
           !read_entry(table, key, load(&table->index[key->bucket][way]), entry))
        way++;
    return way;
}

bool doc_host_table_is_live(const struct doc_host_table *table)
{
    return (atomic_load(&table->owner) & OWNER_ID_MASK) != 0 && load(&table->magic) == MAGIC;
}

uint32_t doc_host_table_wait_ms(const struct doc_host_table *table)
{
    return load(&table->magic) == MAGIC ? load(&table->wait_ms) : 0;
}

bool doc_host_table_get(const struct doc_host_table *table, const struct doc_host_request *request,
                        uint64_t now_ms, struct doc_host_entry *entry)
{
    if (!doc_host_table_is_live(table) || !is_backed(table, 0))
        return false;
    struct key key = make_key(table, request);

    return find_entry(table, &key, entry) < DOC_HOST_TABLE_WAYS && now_ms >= entry->since_ms &&
           now_ms - entry->since_ms < (uint64_t)entry->lifetime_s * 1000;
}

void doc_host_table_void(struct doc_host_table *table)
{
    atomic_store(&table->owner, 0);
}

void doc_host_table_reset(struct doc_host_table_writer *writer, uint32_t owner, uint32_t wait_ms,
                          const uint32_t salt[DOC_HOST_TABLE_SALT_WORDS])
{
    struct doc_host_table *table = writer->table;

    for (size_t i = 0; i < DOC_HOST_TABLE_SALT_WORDS; i++)
        store(&table->salt[i], salt[i]);
    if (is_backed(table, 0))
        for (size_t bucket = 0; bucket < DOC_HOST_TABLE_BUCKETS; bucket++)
            for (size_t way = 0; way < DOC_HOST_TABLE_WAYS; way++)
                store(&table->index[bucket][way], 0);
    writer->head = 0;
    store(&table->wait_ms, wait_ms);
    store(&table->magic, MAGIC);
    atomic_store(&table->owner, owner);
}

size_t doc_host_table_needs(const struct doc_host_table_writer *writer)
{
    return DOC_HOST_TABLE_RING_START + 4 * ((size_t)writer->head + ENTRY_WORDS_MAX);
}

/* An empty way, or else the one that the ring's head will reach first. */
static size_t choose_way(const struct doc_host_table_writer *writer, const struct key *key)
{
    uint32_t nearest = UINT32_MAX;
    size_t chosen = 0;

    for (size_t way = 0; way < DOC_HOST_TABLE_WAYS; way++) {
        uint32_t slot = load(&writer->table->index[key->bucket][way]);
        uint32_t ahead = ((slot & PLACE_MASK) - writer->head) & PLACE_MASK;

        if (slot == 0)
            return way;
        if (ahead < nearest) {
            nearest = ahead;
            chosen = way;
        }
    }
    return chosen;
}

static uint32_t claim_place(struct doc_host_table_writer *writer, uint32_t words)
{
    uint32_t place = writer->head;

    writer->head += words;
    if (writer->head > DOC_HOST_TABLE_RING_WORDS - ENTRY_WORDS_MAX)
        writer->head = 0;
    return place;
}

static void write_entry(_Atomic uint32_t *words, const struct key *key,
                        const struct doc_host_entry *entry)
{
    size_t len = ENTRY_HEAD_LEN + (size_t)entry->len;
    uint64_t check = check_of(key, entry);

    store_block(words, check);
    for (size_t block = 0; block < blocks_for(entry->len); block++) {
        size_t left = len - block * BLOCK_LEN;
        uint64_t plain = 0;

        memcpy(&plain, (const uint8_t *)entry + len - left, left < BLOCK_LEN ? left : BLOCK_LEN);
        store_block(words + BLOCK_WORDS * (1 + block),
                    plain ^ mask_for(key, check, (uint32_t)block));
    }
}

void doc_host_table_put(struct doc_host_table_writer *writer,
                        const struct doc_host_request *request, const struct doc_host_entry *entry)
{
    struct doc_host_table *table = writer->table;
    struct doc_host_entry old;

    if (entry->len > sizeof entry->record || !is_backed(table, writer->head + ENTRY_WORDS_MAX))
        return;
    struct key key = make_key(table, request);
    size_t way = find_entry(table, &key, &old);
    /* Renewing in place keeps a device with few names from ever touching most of the ring. */
    bool in_place = way < DOC_HOST_TABLE_WAYS && words_for(entry->len) <= words_for(old.len);

    if (way == DOC_HOST_TABLE_WAYS)
        way = choose_way(writer, &key);
    _Atomic uint32_t *slot = &table->index[key.bucket][way];
    uint32_t place =
        in_place ? load(slot) & PLACE_MASK : claim_place(writer, words_for(entry->len));

    write_entry(&table->ring[place], &key, entry);
    atomic_store(slot, key.tag << PLACE_BITS | place);
}
