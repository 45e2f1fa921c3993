/* Token buckets, and the bounds on unfinished handshakes, on a clock of the test's own. */
#include <stdlib.h>

#include "daemon/base/counters.h"
#include "daemon/net/handshakes.h"
#include "tests/unit/support/support.h"

#define SECOND_US UINT64_C(1000000)

enum { ROOM = 64, KEPT_MAX = 8192 };

static struct handshakes all;
static struct handshake kept[KEPT_MAX];
static size_t kept_count;
static uint64_t clock_us;
static struct handshake *last_displaced;

static void start_with_room(size_t room)
{
    all = (struct handshakes){ 0 };
    handshakes_init(&all, room);
    kept_count = 0;
    clock_us = SECOND_US;
}

static int tear_down(void **state)
{
    (void)state;
    while (!TAILQ_EMPTY(&all.oldest_first))
        handshakes_remove(&all, TAILQ_FIRST(&all.oldest_first), false);
    handshakes_fini(&all);
    return 0;
}

static struct handshake *begin(const char *host, size_t port)
{
    struct handshake *handshake = &kept[kept_count];
    struct address address;

    assert_true(kept_count < KEPT_MAX && address_parse(&address, host, (uint16_t)port));
    *handshake = handshake_from(&address, clock_us);
    if (!handshakes_admit(&all, handshake, &last_displaced))
        return NULL;
    if (last_displaced)
        handshakes_remove(&all, last_displaced, false);
    handshakes_add(&all, handshake);
    kept_count++;
    return handshake;
}

static size_t flood(const char *host, size_t tries, bool changes_port)
{
    size_t begun = 0;

    for (size_t i = 0; i < tries; i++)
        begun += begin(host, changes_port ? 1000 + i : 1) != NULL;
    return begun;
}

static void a_bucket_gives_its_burst_and_then_its_rate(void **state)
{
    const struct rate rate = { 3, 100 };
    uint64_t bucket = 0;

    (void)state;
    for (int i = 0; i < 3; i++)
        assert_true(rate_take(rate, &bucket, 1000));
    assert_false(rate_take(rate, &bucket, 1099));
    assert_true(rate_take(rate, &bucket, 1100));
    rate_charge(rate, &bucket, 1100);
    assert_int_equal(rate_wait_us(rate, bucket, 1100), 200);
    rate_refund(rate, &bucket);
    assert_int_equal(rate_wait_us(rate, bucket, 1100), 100);
    for (int i = 0; i < 4; i++)
        assert_int_equal(rate_take(rate, &bucket, 99999), i < 3);
}

static void a_table_is_bounded_and_forgets_full_buckets(void **state)
{
    const struct rate rate = { 1, 100 };
    struct rate_table buckets = { 0 };

    (void)state;
    for (uint64_t key = 0; key <= RATE_TABLE_MAX; key++) {
        assert_true(rate_take(rate, rate_table_bucket(&buckets, key, 1), 1));
        assert_false(rate_take(rate, rate_table_bucket(&buckets, 0, 1), 1));
    }
    assert_int_equal(buckets.table.count, RATE_TABLE_MAX);
    assert_int_equal(counters_get()->of[COUNT_DROPPED_RATES], 1);
    rate_table_bucket(&buckets, 1, 101);
    assert_int_equal(buckets.table.count, 1);
    rate_table_fini(&buckets);
}

static void a_port_and_a_host_each_have_a_rate(void **state)
{
    (void)state;
    start_with_room(KEPT_MAX);
    assert_int_equal(flood("192.0.2.1", 5000, false), HANDSHAKES_PORT_BURST);
    assert_int_equal(flood("192.0.2.1", 5000, true), HANDSHAKES_HOST_BURST - HANDSHAKES_PORT_BURST);
    assert_non_null(begin("192.0.2.2", 1));
    clock_us += SECOND_US;
    assert_int_equal(flood("192.0.2.1", 5000, false), HANDSHAKES_PORT_PER_S);
    assert_int_equal(flood("192.0.2.1", 5000, true), HANDSHAKES_HOST_PER_S - HANDSHAKES_PORT_PER_S);
}

static void an_ipv6_host_is_its_prefix(void **state)
{
    (void)state;
    start_with_room(KEPT_MAX);
    flood("2001:db8::1", 5000, true);
    assert_null(begin("2001:db8::2", 1));
    assert_non_null(begin("2001:db8:0:1::1", 1));
}

static void handshakes_that_authenticate_are_free(void **state)
{
    (void)state;
    start_with_room(ROOM);
    for (size_t i = 0; i < KEPT_MAX; i++) {
        struct handshake *handshake = begin("192.0.2.1", 1);

        assert_non_null(handshake);
        handshakes_remove(&all, handshake, true);
    }
}

static void a_flood_displaces_only_its_own(void **state)
{
    (void)state;
    start_with_room(ROOM);

    struct handshake *slow = begin("192.0.2.2", 1);
    struct handshake *first = begin("192.0.2.1", 1);

    /* Hosts may meet in a slot, by the process's random key. */
    if (slow->host % HANDSHAKES_HOST_SLOTS == first->host % HANDSHAKES_HOST_SLOTS)
        skip();
    assert_int_equal(flood("192.0.2.1", 1000, true), ROOM - 2);
    assert_non_null(begin("192.0.2.2", 2));
    assert_ptr_equal(last_displaced, first);
    for (int round = 0; round < 5; round++) {
        clock_us += 11 * SECOND_US;
        assert_int_equal(flood("192.0.2.1", 1000, true), ROOM - 2);
    }
    assert_ptr_equal(TAILQ_FIRST(&all.oldest_first), slow);
}

static void a_crowd_waits_its_turn_until_the_oldest_is_stale(void **state)
{
    char host[32];

    (void)state;
    start_with_room(ROOM);
    for (unsigned i = 0; i < 2 * ROOM; i++) {
        text_format(host, sizeof host, "10.0.0.%u", i);
        assert_int_equal(begin(host, 1) != NULL, i < ROOM);
    }
    clock_us += HANDSHAKE_GRACE_MS * UINT64_C(1000);
    assert_non_null(begin(host, 1));
    assert_ptr_equal(last_displaced, &kept[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bucket_gives_its_burst_and_then_its_rate),
        cmocka_unit_test(a_table_is_bounded_and_forgets_full_buckets),
        cmocka_unit_test_teardown(a_port_and_a_host_each_have_a_rate, tear_down),
        cmocka_unit_test_teardown(an_ipv6_host_is_its_prefix, tear_down),
        cmocka_unit_test_teardown(handshakes_that_authenticate_are_free, tear_down),
        cmocka_unit_test_teardown(a_flood_displaces_only_its_own, tear_down),
        cmocka_unit_test_teardown(a_crowd_waits_its_turn_until_the_oldest_is_stale, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
