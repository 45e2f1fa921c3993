/* A saved cache, given its checksum. What is read from it survives being saved and read again. */
#include <stdlib.h>
#include <string.h>

#include "daemon/resolve/cache_file.h"
#include "src/hash/siphash.h"
#include "tests/fuzz/messages.h"

enum { CHECKSUM_LEN = 8 };

static const struct cache_file_context now = { { 1 }, 5000, 1000, 1, { { 7 } } };

static void restore(void *user, struct saved_answer *answer)
{
    cache_store(user, &answer->key, &answer->item, answer->stored_ms);

    const struct cache_entry *entry = cache_find(user, &answer->key);

    CHECK(entry && entry->item.len == answer->item.len);
    CHECK(memcmp(entry->item.message, answer->item.message, entry->item.len) == 0);
    CHECK(entry->stored_ms == answer->stored_ms);
    CHECK(cache_entry_predates_boot(entry) || entry->stored_ms <= now.uptime_ms);
}

static void run(struct doc_reader *input)
{
    struct piece body = take_rest(input);
    uint64_t checksum =
        doc_siphash((const uint8_t[DOC_SIPHASH_KEY_LEN]){ 0 }, body.bytes, body.len);
    struct doc_writer file = message_writer();
    struct cache first, second;
    struct error error;
    size_t len;

    doc_writer_bytes(&file, body.bytes, body.len);
    doc_writer_u32(&file, (uint32_t)(checksum >> 32));
    doc_writer_u32(&file, (uint32_t)checksum);
    cache_init(&first, SIZE_MAX);
    cache_init(&second, SIZE_MAX);
    if (cache_file_read(piece_of(file.buf, file.len).bytes, file.len, &now, restore, &first,
                        &error)) {
        uint8_t *again = cache_file_write(&first, &now, &len);

        CHECK(again && cache_file_read(again, len, &now, restore, &second, &error));
        CHECK(second.entry_count == first.entry_count);
        free(again);
    }
    cache_clear(&first);
    cache_clear(&second);
}

static void make_seeds(void)
{
    struct cache cache;

    cache_init(&cache, 1024);
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        struct doc_dns_question question = sample_question(i);
        struct piece message = sample_response(i);
        struct cache_item item = { message.bytes, message.len, 60, .etag = { 6, "ageTag" } };
        struct cache_key key;
        size_t len;

        cache_key_init(&key, &question, i % 2, false);
        cache_store(&cache, &key, &item, 1000);

        uint8_t *file = cache_file_write(&cache, &now, &len);

        CHECK(file);
        doc_writer_bytes(&seed, file, len - CHECKSUM_LEN);
        seed_save();
        free(file);
    }
    cache_clear(&cache);
}

FUZZ_TARGET(saved_cache, run, make_seeds)
