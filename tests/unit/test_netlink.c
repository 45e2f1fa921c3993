/* Against the kernel, in a network namespace of the test's own. */
#include "tests/unit/support/support.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/base/loop.h"
#include "daemon/net/netlink.h"

enum { LONG_US = 60 * 1000 * 1000, QUIET_US = 60 * 1000 };

struct counter {
    struct netlink_watch watch;
    unsigned calls;
    struct counter *ends; /* unsubscribed by this one's callback */
};

static bool has_namespace;

static void count(void *user)
{
    struct counter *counter = user;

    counter->calls++;
    if (counter->ends)
        netlink_unsubscribe(&counter->ends->watch);
}

static void subscribe(struct counter *counter)
{
    if (!has_namespace) {
        print_message("no private network namespace\n");
        skip();
    }
    *counter = (struct counter){ .watch = { .changed = count, .user = counter } };
    netlink_subscribe(&counter->watch);
}

static void change_address(unsigned times)
{
    static uint32_t host = 0x0a000000;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    while (times-- > 0) {
        struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(++host) };
        struct ifreq request = { .ifr_name = "lo" };

        request.ifr_addr = *(struct sockaddr *)&address;
        assert_int_equal(ioctl(fd, SIOCSIFADDR, &request), 0);
    }
    close(fd);
}

static void run_until_quiet(void)
{
    assert_true(sd_event_run(loop_get(), LONG_US) > 0);
    while (sd_event_run(loop_get(), QUIET_US) > 0)
        continue;
}

static void a_burst_is_one_call_and_then_nothing_wakes(void **state)
{
    struct counter counter;

    (void)state;
    subscribe(&counter);
    assert_int_equal(sd_event_run(loop_get(), QUIET_US), 0);
    change_address(5);
    run_until_quiet();
    assert_int_equal(counter.calls, 1);
    netlink_unsubscribe(&counter.watch);
    change_address(1);
    assert_int_equal(sd_event_run(loop_get(), QUIET_US), 0);
}

static void news_goes_on_after_the_socket_overflowed(void **state)
{
    struct counter counter;

    (void)state;
    subscribe(&counter);
    change_address(3000);
    run_until_quiet();
    assert_true(counter.calls > 0);
    counter.calls = 0;
    change_address(1);
    run_until_quiet();
    assert_int_equal(counter.calls, 1);
    netlink_unsubscribe(&counter.watch);
}

static void a_callback_may_unsubscribe_another_watch(void **state)
{
    struct counter one, other;

    (void)state;
    subscribe(&one);
    subscribe(&other);
    one.ends = &other;
    other.ends = &one;
    change_address(1);
    run_until_quiet();
    assert_int_equal(one.calls + other.calls, 1);
    netlink_unsubscribe(&one.watch);
    netlink_unsubscribe(&other.watch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_is_one_call_and_then_nothing_wakes),
        cmocka_unit_test(news_goes_on_after_the_socket_overflowed),
        cmocka_unit_test(a_callback_may_unsubscribe_another_watch),
    };
    struct error error;

    has_namespace = unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0;
    if (!loop_init(&error))
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    loop_fini();
    return failed;
}
