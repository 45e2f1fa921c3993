#include "tests/unit/support/support.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/loop.h"

enum { TIMERS = 500, PATIENCE_US = 60 * 1000 * 1000 };

struct job {
    struct timer timer;
    uint64_t due_ms; /* 0 if it must not fire */
};

static uint64_t last_due_ms;
static unsigned fired;

static int set_up(void **state)
{
    struct error error;

    (void)state;
    last_due_ms = fired = 0;
    return !loop_init(&error);
}

static int tear_down(void **state)
{
    (void)state;
    loop_fini();
    return 0;
}

static void turn(void)
{
    assert_true(sd_event_run(loop_get(), PATIENCE_US) > 0);
}

static void on_job(void *user)
{
    struct job *job = user;

    assert_true(job->due_ms != 0 && job->due_ms >= last_due_ms && job->due_ms <= now_ms());
    assert_false(timer_is_set(&job->timer));
    last_due_ms = job->due_ms;
    job->due_ms = 0;
    fired++;
    timer_fini(&job->timer);
}

static void timers_fire_once_in_order_and_never_early(void **state)
{
    static struct job jobs[TIMERS];
    uint64_t seed = 1, start_ms = now_ms();
    unsigned wanted = 0;

    (void)state;
    for (size_t i = 0; i < TIMERS; i++)
        assert_true(timer_init(&jobs[i].timer, on_job, &jobs[i]));
    for (int change = 0; change < 10 * TIMERS; change++) {
        struct job *job = &jobs[next_random(&seed) % TIMERS];

        job->due_ms = next_random(&seed) % 3 ? start_ms - 100 + next_random(&seed) % 200 : 0;
        if (job->due_ms)
            timer_at(&job->timer, job->due_ms);
        else
            timer_stop(&job->timer);
    }
    for (size_t i = 0; i < TIMERS; i++)
        wanted += jobs[i].due_ms != 0;
    assert_int_equal(fired, 0);
    while (fired < wanted)
        turn();
    assert_int_equal(sd_event_run(loop_get(), 0), 0);
    for (size_t i = 0; i < TIMERS; i++)
        timer_fini(&jobs[i].timer);
}

static void a_stopped_timer_wakes_nobody(void **state)
{
    struct job job = { 0 };

    (void)state;
    timer_fini(&job.timer);
    assert_true(timer_init(&job.timer, on_job, &job));
    timer_after(&job.timer, 1);
    timer_stop(&job.timer);
    assert_int_equal(sd_event_run(loop_get(), 20 * 1000), 0);
    timer_fini(&job.timer);
}

static void fire_again(void *timer)
{
    timer_at(timer, 0);
}

static void count_event(void *user, uint32_t events)
{
    (void)user;
    (void)events;
    fired++;
}

static void a_restless_timer_leaves_descriptors_their_turn(void **state)
{
    int fd = eventfd(1, 0);
    struct timer timer;
    struct watch watch;

    (void)state;
    assert_true(timer_init(&timer, fire_again, &timer));
    assert_true(watch_init(&watch, fd, EPOLLIN, count_event, NULL));
    timer_at(&timer, 0);
    for (int i = 0; i < 10; i++)
        turn();
    assert_true(fired >= 2);
    watch_fini(&watch);
    timer_fini(&timer);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(timers_fire_once_in_order_and_never_early, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_stopped_timer_wakes_nobody, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_restless_timer_leaves_descriptors_their_turn, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
