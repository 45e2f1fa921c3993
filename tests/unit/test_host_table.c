#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/hash/siphash.h"
#include "src/host/table.h"
#include "tests/unit/support/support.h"

enum { SINCE_MS = 5000, READERS = 3, BUSY_NAMES = 8 };

static struct doc_host_table table;
static struct doc_host_table_writer writer;

static void reset(uint32_t salt)
{
    uint32_t words[DOC_HOST_TABLE_SALT_WORDS] = { salt, 1, 2, 3, salt, 5, 6, 7 };

    doc_host_table_reset(&writer, 42, 12000, words);
}

static int set_up(void **state)
{
    (void)state;
    memset(&table, 0, sizeof table);
    table.backed = DOC_HOST_TABLE_SIZE;
    writer = (struct doc_host_table_writer){ .table = &table };
    reset(0);
    return 0;
}

static struct doc_host_request request_for(uint32_t name)
{
    struct doc_host_request request;
    char text[32];

    snprintf(text, sizeof text, "name%u.test", (unsigned)name);
    doc_host_request_by_name(&request, text, 0);
    return request;
}

/* The content follows from the name and the version, so a reader can tell a mixture. */
static void fill(uint8_t *record, size_t len, uint32_t name, uint32_t version)
{
    for (size_t i = 0; i < len; i++)
        record[i] = (uint8_t)(name * 31 + version + i);
}

static void put(uint32_t name, uint32_t version, uint32_t len)
{
    struct doc_host_request request = request_for(name);
    struct doc_host_entry entry = { .len = len, .lifetime_s = version, .since_ms = SINCE_MS };

    fill(entry.record, len, name, version);
    doc_host_table_put(&writer, &request, &entry);
}

/* The version; 0 if it is absent, and -1 if it is wrong. */
static int64_t get_at(uint32_t name, uint64_t now_ms)
{
    struct doc_host_request request = request_for(name);
    uint8_t expected[DOC_HOST_TABLE_RECORD_MAX];
    struct doc_host_entry entry;

    if (!doc_host_table_get(&table, &request, now_ms, &entry))
        return 0;
    fill(expected, entry.len, name, entry.lifetime_s);
    return memcmp(expected, entry.record, entry.len) == 0 ? (int64_t)entry.lifetime_s : -1;
}

static int64_t get(uint32_t name)
{
    return get_at(name, SINCE_MS);
}

static void entry_lives_from_its_start_to_its_end(void **state)
{
    (void)state;
    put(1, 60, 40);
    assert_int_equal(get_at(1, SINCE_MS - 1), 0);
    assert_int_equal(get_at(1, SINCE_MS + 59999), 60);
    assert_int_equal(get_at(1, SINCE_MS + 60000), 0);
    assert_int_equal(get_at(1, SINCE_MS + (UINT64_C(1) << 32)), 0);
    assert_int_equal(get(2), 0);
}

static void void_dead_and_reset_tables_are_empty(void **state)
{
    (void)state;
    put(1, 60, 40);
    table.owner = 0x40000000; /* as the kernel leaves it */
    assert_int_equal(get(1), 0);
    doc_host_table_void(&table);
    assert_int_equal(get(1), 0);
    assert_int_equal(doc_host_table_wait_ms(&table), 12000);
    reset(1);
    assert_int_equal(get(1), 0);
}

static void every_length_comes_back(void **state)
{
    (void)state;
    for (uint32_t len = 0; len <= DOC_HOST_TABLE_RECORD_MAX; len++) {
        put(1, len + 1, len);
        assert_int_equal(get(1), len + 1);
    }
}

static void renewal_takes_no_new_room(void **state)
{
    (void)state;
    put(1, 1, 40);
    size_t needs = doc_host_table_needs(&writer);

    put(1, 2, 40);
    assert_int_equal(doc_host_table_needs(&writer), needs);
}

static void nothing_is_written_beyond_what_is_backed(void **state)
{
    (void)state;
    table.backed = (uint32_t)doc_host_table_needs(&writer) - 1;
    put(1, 1, 40);
    assert_int_equal(table.ring[0] | table.ring[1], 0);
    table.backed++;
    put(1, 1, 40);
    assert_int_equal(get(1), 1);
    table.backed = DOC_HOST_TABLE_RING_START + 32;
    assert_int_equal(get(1), 0);
}

static void oldest_entries_make_room(void **state)
{
    enum { NAMES = 30000, RECENT = 5000 };
    int64_t oldest = 0;
    int64_t recent = 0;

    (void)state;
    for (uint32_t name = 0; name < NAMES; name++)
        put(name, 1, 56);
    for (uint32_t i = 0; i < RECENT; i++) {
        oldest |= get(i);
        recent += get(NAMES - 1 - i);
    }
    assert_int_equal(oldest, 0);
    assert_in_range(recent, RECENT * 99 / 100, RECENT);
}

/* As after a death between any two words. */
static void half_written_entry_is_absent(void **state)
{
    enum { WORDS = 16 };
    uint32_t old[WORDS];

    (void)state;
    put(1, 1, 40);
    memcpy(old, table.ring, sizeof old);
    for (size_t written = 1; written < WORDS; written++) {
        memcpy(table.ring, old, sizeof old);
        put(1, 2, 40);
        memcpy(table.ring + written, old + written, (WORDS - written) * sizeof *old);
        assert_int_equal(get(1), 0);
    }
}

static void damage_never_gives_a_wrong_entry(void **state)
{
    _Atomic uint32_t *slots = &table.index[0][0];
    uint64_t seed = 1;
    int64_t hits = 0;

    (void)state;
    table.backed = UINT32_MAX;
    for (uint32_t name = 0; name < 2000; name++)
        put(name, 1, name % 200);
    for (int i = 0; i < 2000; i++)
        table.ring[next_random(&seed) % writer.head] ^= 1U << next_random(&seed) % 32;
    /* Keep the tags, and point anywhere, the very end included. */
    for (size_t i = 0; i < (size_t)DOC_HOST_TABLE_BUCKETS * DOC_HOST_TABLE_WAYS; i += 3)
        slots[i] =
            (slots[i] & ~0x3ffffU) | (i % 2 ? next_random(&seed) & 0x3ffff
                                            : DOC_HOST_TABLE_RING_WORDS - next_random(&seed) % 16);
    for (uint32_t name = 0; name < 2000; name++) {
        assert_in_range(get(name), 0, 1);
        hits += get(name);
    }
    assert_in_range(hits, 1, 1999);
}

/* The same figure must come out for every word size: old plugins read new daemons' tables. */
static void layout_is_fixed(void **state)
{
    static const uint8_t key[DOC_SIPHASH_KEY_LEN] = { 0 };

    (void)state;
    if (__BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
        skip();
    for (uint32_t name = 0; name < 100; name++)
        put(name, name + 1, name);
    assert_int_equal(doc_siphash(key, &table, sizeof table), UINT64_C(0x1892f6697b9223e0));
}

static atomic_uint hits, mistakes, forgotten_below;
static atomic_bool stopping;

static void *read_until_stopped(void *unused)
{
    for (uint32_t i = 0; !stopping; i++) {
        uint32_t floor = forgotten_below;
        int64_t version = get(i % BUSY_NAMES);

        hits += version > 0;
        mistakes += version != 0 && version < floor;
    }
    return unused;
}

static void readers_see_whole_entries_and_none_from_before_a_reset(void **state)
{
    pthread_t readers[READERS];
    uint64_t seed = 2;

    (void)state;
    for (size_t i = 0; i < READERS; i++)
        assert_int_equal(pthread_create(&readers[i], NULL, read_until_stopped, NULL), 0);
    for (uint32_t version = 1; version < 20000 || hits < 20000; version++) {
        if (version % 500 == 0) {
            reset(version);
            forgotten_below = version;
        }
        put(next_random(&seed) % BUSY_NAMES, version, next_random(&seed) % 120);
    }
    stopping = true;
    for (size_t i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    assert_int_equal(mistakes, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(entry_lives_from_its_start_to_its_end, set_up),
        cmocka_unit_test_setup(void_dead_and_reset_tables_are_empty, set_up),
        cmocka_unit_test_setup(every_length_comes_back, set_up),
        cmocka_unit_test_setup(renewal_takes_no_new_room, set_up),
        cmocka_unit_test_setup(nothing_is_written_beyond_what_is_backed, set_up),
        cmocka_unit_test_setup(oldest_entries_make_room, set_up),
        cmocka_unit_test_setup(half_written_entry_is_absent, set_up),
        cmocka_unit_test_setup(damage_never_gives_a_wrong_entry, set_up),
        cmocka_unit_test_setup(layout_is_fixed, set_up),
        cmocka_unit_test_setup(readers_see_whole_entries_and_none_from_before_a_reset, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
