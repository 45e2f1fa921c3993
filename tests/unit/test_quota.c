#include "tests/unit/support/support.h"

#include "daemon/resolve/quota.h"

static unsigned take_all(struct quota *quota, struct quota_holder holder)
{
    unsigned count = 0;

    for (; quota_allows(quota, QUOTA_UNITS, holder, 1); count++)
        quota_take(quota, holder);
    return count;
}

static void each_client_gets_half_of_what_is_left(void **state)
{
    struct quota quota = { 0 };

    (void)state;
    for (uint16_t client = 0; client < 12; client++)
        assert_int_equal(take_all(&quota, (struct quota_holder){ .client_slot = client }),
                         QUOTA_UNITS / 2 >> client);
    for (unsigned client = 12; client < QUOTA_SLOTS; client++)
        take_all(&quota, (struct quota_holder){ .client_slot = (uint16_t)client });
    assert_int_equal(quota.used, QUOTA_UNITS);
}

static void many_ports_get_no_more_than_their_client(void **state)
{
    struct quota quota = { 0 };

    (void)state;
    assert_in_range(take_all(&quota, quota_holder(7, 1)), QUOTA_UNITS / 3, QUOTA_UNITS / 3 + 1);
    for (uint16_t port = 2; port < 1000; port++)
        take_all(&quota, quota_holder(7, port));
    assert_int_equal(quota.used, QUOTA_UNITS / 2);
}

static void what_is_released_can_be_taken_again(void **state)
{
    struct quota quota = { 0 };
    struct quota_holder holder = quota_holder(7, 53);
    unsigned count = take_all(&quota, holder);

    (void)state;
    for (unsigned i = 0; i < count; i++)
        quota_release(&quota, holder);
    assert_int_equal(take_all(&quota, holder), count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_client_gets_half_of_what_is_left),
        cmocka_unit_test(many_ports_get_no_more_than_their_client),
        cmocka_unit_test(what_is_released_can_be_taken_again),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
