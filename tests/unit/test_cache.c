#include "tests/unit/support/support.h"

#include <stdlib.h>

#include "daemon/resolve/cache_file.h"
#include "daemon/resolve/costs.h"
#include "src/dns/builder.h"

static struct cache_key key_of(const char *name, uint16_t type, bool dnssec_ok, bool unchecked)
{
    struct doc_dns_question question = { .type = type, .rclass = DOC_DNS_CLASS_IN };
    struct cache_key key;

    assert_true(doc_dns_name_from_text(question.name, name));
    cache_key_init(&key, &question, dnssec_ok, unchecked);
    return key;
}

/* Of 24 characters, the median among the names that devices ask for. */
static struct cache_key numbered_key(unsigned number, uint16_t type)
{
    char name[32];

    text_format(name, sizeof name, "device%06u.example.org", number);
    return key_of(name, type, false, false);
}

/* The TTL also decides the number of records, from one to thirteen. */
static size_t write_answer(const struct cache_key *key, uint32_t ttl_s, uint8_t out[512])
{
    static const uint8_t address[16] = { 192, 0, 2, 1 };
    const struct doc_dns_question *question = &key->question;
    struct doc_dns_new_record record = { question->name,   question->type,
                                         question->rclass, ttl_s,
                                         address,          question->type == DOC_DNS_A ? 4 : 16 };
    struct doc_dns_builder builder;

    doc_dns_build_begin(&builder, out, 512, 0, DOC_DNS_QR);
    doc_dns_build_question(&builder, question);
    for (uint32_t i = 0; i <= ttl_s % 13; i++)
        doc_dns_build_record(&builder, DOC_DNS_ANSWER, &record);
    return builder.writer.len;
}

static void store(struct cache *cache, struct cache_key key, uint32_t ttl_s, uint64_t now_ms)
{
    uint8_t message[512];
    struct cache_item item = { message, write_answer(&key, ttl_s, message), ttl_s, 3, { 4, "etag" },
                               15 };

    cache_store(cache, &key, &item, now_ms);
}

static void assert_is_answer(const struct cache_entry *entry, struct cache_key key, uint32_t ttl_s)
{
    uint8_t message[512];

    assert_non_null(entry);
    assert_int_equal(entry->item.ttl_s, ttl_s);
    assert_int_equal(entry->item.len, write_answer(&key, ttl_s, message));
    assert_memory_equal(entry->item.message, message, entry->item.len);
    assert_memory_equal(entry->item.etag.bytes, "etag", 4);
    assert_int_equal(entry->item.ede_code, 15);
}

static const struct cache_entry *find(struct cache *cache, struct cache_key key)
{
    return cache_find(cache, &key);
}

static void an_entry_keeps_its_age_origin_and_etag(void **state)
{
    struct cache cache;

    (void)state;
    cache_init(&cache, 4096);
    store(&cache, key_of("a.test", DOC_DNS_A, false, false), 60, 5500);

    const struct cache_entry *entry = find(&cache, key_of("A.tEsT", DOC_DNS_A, false, false));

    assert_non_null(entry);
    assert_int_equal(doc_dns_validate(entry->item.message, entry->item.len), DOC_OK);
    assert_int_equal(entry->item.ttl_s, 60);
    assert_int_equal(entry->item.origin, 3);
    assert_int_equal(cache_entry_age_s(entry, 65499), 59);
    assert_int_equal(cache_entry_age_s(entry, 65500), 60);
    assert_int_equal(entry->item.etag.len, 4);
    assert_memory_equal(entry->item.etag.bytes, "etag", 4);
    assert_int_equal(entry->item.ede_code, 15);
    cache_clear(&cache);
}

static void keys_stay_apart_even_when_their_hashes_meet(void **state)
{
    struct cache_key keys[] = {
        key_of("a.test", DOC_DNS_A, false, false), key_of("a.test", DOC_DNS_AAAA, false, false),
        key_of("a.test", DOC_DNS_A, true, false),  key_of("a.test", DOC_DNS_A, false, true),
        key_of("b.test", DOC_DNS_A, false, false), key_of("a.test.a", DOC_DNS_A, false, false),
    };
    struct cache cache;

    (void)state;
    cache_init(&cache, 4096);
    for (uint32_t i = 0; i < COUNT_OF(keys); i++) {
        keys[i].hash = 1;
        store(&cache, keys[i], i, 0);
    }
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_int_equal(find(&cache, keys[i])->item.ttl_s, i);
        assert_int_equal(cache_key_equal(&keys[0], &keys[i]), i == 0);
    }
    cache_clear(&cache);
}

static void the_least_recently_used_go_first(void **state)
{
    struct cache cache;

    (void)state;
    cache_init(&cache, 4096);
    for (unsigned i = 0; i < 3; i++)
        store(&cache, numbered_key(i, DOC_DNS_A), 60, 0);
    cache_resize(&cache, cache.bytes);
    assert_non_null(find(&cache, numbered_key(0, DOC_DNS_A)));
    store(&cache, numbered_key(3, DOC_DNS_A), 60, 0);
    assert_null(find(&cache, numbered_key(1, DOC_DNS_A)));
    assert_int_equal(cache.entry_count, 3);

    cache_resize(&cache, cache.bytes - 1);
    assert_null(find(&cache, numbered_key(2, DOC_DNS_A)));
    assert_int_equal(cache.entry_count, 2);
    cache_clear(&cache);
}

static void a_cache_of_no_size_holds_nothing(void **state)
{
    struct cache cache;

    (void)state;
    cache_init(&cache, 0);
    store(&cache, numbered_key(0, DOC_DNS_A), 60, 0);
    assert_null(find(&cache, numbered_key(0, DOC_DNS_A)));
    cache_clear(&cache);
}

static void ten_thousand_names_fit_two_mebibytes(void **state)
{
    struct cache cache;

    (void)state;
    cache_init(&cache, 2 << 20);
    for (unsigned i = 0; i < 10000; i++) {
        store(&cache, numbered_key(i, DOC_DNS_A), 65, 0);
        store(&cache, numbered_key(i, DOC_DNS_AAAA), 65, 0);
    }
    assert_int_equal(cache.entry_count, 20000);
    cache_clear(&cache);
}

static bool has_even_ttl(void *user, struct cache_item *item)
{
    (void)user;
    return item->ttl_s % 2 == 0;
}

static void count_entry(void *user, const struct cache_entry *entry)
{
    assert_int_equal(doc_dns_validate(entry->item.message, entry->item.len), DOC_OK);
    ++*(size_t *)user;
}

static size_t walked_count(const struct cache *cache)
{
    size_t count = 0;

    cache_each_recent(cache, SIZE_MAX, count_entry, &count);
    return count;
}

static void the_families_of_a_name_change_apart(void **state)
{
    const struct cache_key keys[] = { numbered_key(0, DOC_DNS_A), numbered_key(0, DOC_DNS_AAAA) };
    struct cache cache;

    (void)state;
    cache_init(&cache, 4096);
    for (size_t i = 0; i < 2; i++) {
        struct cache_key changed = keys[i], kept = keys[1 - i];

        store(&cache, kept, 604800, 1999);
        assert_null(find(&cache, changed));
        store(&cache, changed, 62, 5000);
        store(&cache, changed, 61, 6000);
        assert_is_answer(find(&cache, changed), changed, 61);
        cache_prune(&cache, has_even_ttl, NULL);
        assert_null(find(&cache, changed));
        store(&cache, changed, 60, 7000);
        cache_remove(&cache, &changed);
        assert_null(find(&cache, changed));
        assert_is_answer(find(&cache, kept), kept, 604800);
        assert_int_equal(find(&cache, kept)->stored_ms, 1999);
        assert_int_equal(cache.entry_count, 1);
        cache_remove(&cache, &kept);
        assert_int_equal(cache.bytes, 0);
    }
    cache_clear(&cache);
}

static void random_use_keeps_the_bound_and_the_latest_answers(void **state)
{
    uint32_t latest[64] = { 0 };
    uint64_t seed = 1;
    struct cache cache;

    (void)state;
    cache_init(&cache, 8000);
    for (uint32_t step = 1; step < 5000; step++) {
        unsigned number = next_random(&seed) % COUNT_OF(latest);
        struct cache_key key = numbered_key(number / 2, number % 2 ? DOC_DNS_A : DOC_DNS_AAAA);
        const struct cache_entry *entry = find(&cache, key);

        if (entry)
            assert_is_answer(entry, key, latest[number]);
        latest[number] = next_random(&seed) % 4 ? step : 0;
        if (latest[number])
            store(&cache, key, step, step);
        else
            cache_remove(&cache, &key);
        if (step % 101 == 0) {
            cache_prune(&cache, has_even_ttl, NULL);
            assert_null(step % 2 ? find(&cache, key) : NULL);
        }
        assert_true(cache.bytes <= 8000);
        assert_int_equal(walked_count(&cache), cache.entry_count);
    }
    cache_resize(&cache, 0);
    assert_int_equal(cache.bytes, 0);
    assert_int_equal(cache.entry_count, 0);
    cache_clear(&cache);
}

static void count_by_ttl(void *user, const struct cache_entry *entry)
{
    ((unsigned *)user)[entry->item.ttl_s]++;
}

static void a_scan_sees_each_entry_once_while_the_cache_grows(void **state)
{
    enum { KEPT = 100, ADDED = 1000 };
    unsigned seen[KEPT + ADDED] = { 0 }, stored = 0;
    uint32_t cursor = 0;
    struct cache cache;

    (void)state;
    cache_init(&cache, 1 << 20);
    for (; stored < KEPT; stored++)
        store(&cache, numbered_key(stored, DOC_DNS_A), stored, 0);
    do {
        cursor = cache_scan(&cache, cursor, count_by_ttl, seen);
        for (unsigned i = 0; i < 7 && stored < KEPT + ADDED; i++, stored++)
            store(&cache, numbered_key(stored, DOC_DNS_A), stored, 0);
    } while (cursor != 0);
    assert_int_equal(stored, KEPT + ADDED);
    for (unsigned i = 0; i < stored; i++)
        assert_in_range(seen[i], i < KEPT, 1);
    cache_clear(&cache);
}

static void restore(void *user, struct saved_answer *answer)
{
    assert_int_equal(answer->servers, server_bit(1));
    cache_store(user, &answer->key, &answer->item, answer->stored_ms);
}

static void a_saved_answer_is_never_younger_than_it_is(void **state)
{
    static const struct {
        uint8_t boot;
        uint64_t uptime_ms, date_s;
        uint32_t age_s;
        bool predates_boot;
    } cases[] = {
        { 1, 29000, 1020, 24, false }, { 1, 29000, 9999, 24, false }, { 1, 1000, 1000, 5, true },
        { 2, 29000, 0, 33, true },     { 2, 29000, 1500, 504, true },
    };
    const struct cache_file_context then = { { 1 }, 9000, 1000, 4, { [3] = { 7 } } };
    struct cache_key key = key_of("a.test", DOC_DNS_AAAA, true, false);
    struct cache cache;
    struct error error;
    size_t len;

    (void)state;
    cache_init(&cache, 4096);
    store(&cache, key, 60, 5000);

    uint8_t *file = cache_file_write(&cache, &then, &len);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct cache_file_context now = {
            { cases[i].boot }, cases[i].uptime_ms, cases[i].date_s, 2, { [1] = { 7 } }
        };

        cache_clear(&cache);
        assert_true(cache_file_read(file, len, &now, restore, &cache, &error));
        assert_is_answer(find(&cache, key), key, 60);
        assert_int_equal(cache_entry_age_s(find(&cache, key), now.uptime_ms), cases[i].age_s);
        assert_int_equal(cache_entry_predates_boot(find(&cache, key)), cases[i].predates_boot);
    }
    cache_clear(&cache);
    for (size_t bit = 0; bit < 8 * len; bit++) {
        file[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(cache_file_read(file, len, &then, restore, &cache, &error));
        file[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(cache_file_read(file, bit / 8, &then, restore, &cache, &error));
    }
    assert_int_equal(cache.entry_count, 0);
    free(file);
}

static void of_a_large_cache_the_last_used_are_saved(void **state)
{
    const struct cache_file_context context = { { 1 }, 0, 0, 4, { [1] = { 7 }, [3] = { 7 } } };
    const struct cache_file_context later = { { 1 }, 0, 0, 2, { [1] = { 7 } } };
    struct cache cache;
    struct error error;
    unsigned last = 0;
    size_t len;

    (void)state;
    cache_init(&cache, SIZE_MAX);
    while (cache.bytes < CACHE_FILE_MEMORY_MAX + 4096)
        store(&cache, numbered_key(++last, DOC_DNS_AAAA), 12, 0);
    assert_non_null(find(&cache, numbered_key(1, DOC_DNS_AAAA)));

    uint8_t *file = cache_file_write(&cache, &context, &len);

    cache_clear(&cache);
    assert_true(cache_file_read(file, len, &later, restore, &cache, &error));
    assert_non_null(find(&cache, numbered_key(1, DOC_DNS_AAAA)));
    assert_null(find(&cache, numbered_key(2, DOC_DNS_AAAA)));
    assert_non_null(find(&cache, numbered_key(last, DOC_DNS_AAAA)));
    cache_clear(&cache);
    free(file);
}

static void a_costly_name_is_found_among_thousands(void **state)
{
    static struct costs costs;
    struct name_cost ranked[COSTS_MAX];
    struct cache_key costly = key_of("costly.test", DOC_DNS_A, false, false);

    (void)state;
    for (unsigned i = 0; i < 5000; i++) {
        costs_add(&costs, numbered_key(i, DOC_DNS_A).question.name, 100);
        if (i >= 1000 && i % 20 == 0)
            costs_add(&costs, costly.question.name, 90);
    }
    assert_int_equal(costs_rank(&costs, ranked), COSTS_MAX);
    assert_true(doc_dns_name_equal(ranked[0].name, costly.question.name));
    assert_int_equal(ranked[0].lookups, 200);
    assert_int_equal(ranked[0].bytes, 200 * 90);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_sees_each_entry_once_while_the_cache_grows),
        cmocka_unit_test(a_saved_answer_is_never_younger_than_it_is),
        cmocka_unit_test(of_a_large_cache_the_last_used_are_saved),
        cmocka_unit_test(a_costly_name_is_found_among_thousands),
        cmocka_unit_test(an_entry_keeps_its_age_origin_and_etag),
        cmocka_unit_test(keys_stay_apart_even_when_their_hashes_meet),
        cmocka_unit_test(the_least_recently_used_go_first),
        cmocka_unit_test(a_cache_of_no_size_holds_nothing),
        cmocka_unit_test(ten_thousand_names_fit_two_mebibytes),
        cmocka_unit_test(the_families_of_a_name_change_apart),
        cmocka_unit_test(random_use_keeps_the_bound_and_the_latest_answers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
