#include "daemon/resolve/failure_cache.h"

#include "daemon/base/counters.h"
#include "tests/unit/support/support.h"

static const struct cached_failure refused = { DOC_DNS_REFUSED, { .reason = "no" } };

static struct cache_key key_of(uint16_t type)
{
    struct doc_dns_question question = { "\1a\4test", type, DOC_DNS_CLASS_IN };
    struct cache_key key;

    cache_key_init(&key, &question, false, false);
    return key;
}

/* Fails the question at *now_ms, and moves that to the end of the hold. */
static uint64_t hold_ms(struct failure_cache *cache, bool back_off, uint64_t *now_ms)
{
    struct cache_key key = key_of(DOC_DNS_A);
    uint64_t started_ms = *now_ms;

    do {
        failure_cache_add(cache, &key, &refused, back_off, *now_ms);
        *now_ms += 100;
    } while (failure_cache_find(cache, &key, *now_ms));
    return *now_ms - started_ms;
}

static void the_hold_doubles_until_an_answer_or_a_long_pause(void **state)
{
    static const uint64_t holds_ms[] = { 2000, 4000, 8000, 16000, 30000, 30000 };
    struct cache_key key = key_of(DOC_DNS_A);
    struct failure_cache cache;
    uint64_t now_ms = 0;

    (void)state;
    failure_cache_init(&cache);
    for (size_t i = 0; i < COUNT_OF(holds_ms); i++)
        assert_int_equal(hold_ms(&cache, true, &now_ms), holds_ms[i]);
    now_ms += 300000;
    assert_int_equal(hold_ms(&cache, true, &now_ms), 2000);
    assert_int_equal(hold_ms(&cache, false, &now_ms), 2000);
    failure_cache_remove(&cache, &key);
    assert_int_equal(hold_ms(&cache, true, &now_ms), 2000);
    failure_cache_clear(&cache);
}

static void when_full_the_oldest_goes_and_is_counted(void **state)
{
    struct cache_key first = key_of(1), second = key_of(2);
    struct failure_cache cache;

    (void)state;
    failure_cache_init(&cache);
    for (unsigned type = 1; type <= FAILURE_CACHE_MAX + 1; type++) {
        struct cache_key key = key_of((uint16_t)type);

        failure_cache_add(&cache, &key, &refused, true, 0);
    }
    assert_null(failure_cache_find(&cache, &first, 0));
    assert_int_equal(failure_cache_find(&cache, &second, 0)->rcode, DOC_DNS_REFUSED);
    assert_string_equal(failure_cache_find(&cache, &second, 0)->from.reason, "no");
    assert_int_equal(counters_get()->of[COUNT_DROPPED_FAILURES], 1);
    failure_cache_clear(&cache);
    assert_null(failure_cache_find(&cache, &second, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hold_doubles_until_an_answer_or_a_long_pause),
        cmocka_unit_test(when_full_the_oldest_goes_and_is_counted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
