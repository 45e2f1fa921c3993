#include "daemon/upstream/pacing.h"
#include "tests/unit/support/support.h"

static void timeout_follows_the_round_trip(void **state)
{
    static const uint32_t round_trips_ms[] = { 1, 50, 800, 12000 };
    struct pacing p;

    (void)state;
    pacing_init(&p);
    assert_int_equal(pacing_timeout_ms(&p), PACING_FIRST_RTO_MS);
    for (size_t i = 0; i < 4; i++) {
        uint32_t ms = round_trips_ms[i];

        for (int sample = 0; sample < 100; sample++) {
            pacing_sample(&p, 1000 * (uint64_t)ms);
            assert_true(pacing_timeout_ms(&p) > ms);
        }
        assert_true(pacing_timeout_ms(&p) <= ms + ms / 4 + PACING_MIN_RTO_MS);
    }
}

static void time_asleep_is_no_round_trip(void **state)
{
    struct pacing p;

    (void)state;
    pacing_init(&p);
    pacing_sample(&p, 1000);
    pacing_sample(&p, UINT64_C(1000) * 1000 * 1000);
    assert_int_equal(pacing_timeout_ms(&p), PACING_MIN_RTO_MS);
}

/* A 50 ms link that loses `lost` of every ten tries. */
static struct pacing lossy_link(unsigned lost)
{
    struct pacing p;

    pacing_init(&p);
    for (unsigned i = 0, run = 0; i < 300; i++) {
        if (i * lost % 10 + lost >= 10) {
            run++;
            continue;
        }
        pacing_sample(&p, 50000);
        pacing_delivered(&p, run);
        run = 0;
    }
    return p;
}

static void waits_grow_faster_where_nothing_is_lost(void **state)
{
    struct pacing clean = lossy_link(0), lossy = lossy_link(5);
    static const uint32_t clean_ms[] = { 1200, 4800, 8000, 8000 };
    static const uint32_t lossy_ms[] = { 1200, 2400, 4000, 4000 };

    (void)state;
    for (unsigned i = 0; i < 4; i++) {
        assert_int_equal(pacing_backoff_ms(&clean, i), clean_ms[i]);
        assert_int_equal(pacing_backoff_ms(&lossy, i), lossy_ms[i]);
    }
    assert_int_equal(pacing_backoff_ms(&clean, 1000), 8000);
}

static void congestion_halves_the_window_once_a_timeout(void **state)
{
    struct pacing p = lossy_link(0);

    (void)state;
    assert_int_equal(p.window, PACING_MAX_WINDOW);
    pacing_shrink(&p, 1000);
    pacing_shrink(&p, 1001);
    assert_int_equal(p.window, PACING_MAX_WINDOW / 2);
    for (uint64_t now_ms = 2000; now_ms < 20000; now_ms += 1000)
        pacing_shrink(&p, now_ms);
    assert_int_equal(p.window, PACING_MIN_WINDOW);
}

/* One very late answer must not make a dead session last for most of an hour. */
static void the_wait_on_a_silent_session_is_bounded(void **state)
{
    struct pacing p;

    (void)state;
    pacing_init(&p);
    pacing_sample(&p, UINT64_C(119000000));
    assert_in_range(pacing_silence_ms(&p) + pacing_ping_ms(&p), 60000, 120000);
}

/* Returns the probes of an hour's outage, in which a client begins to wait every so often. */
static unsigned probes_in_an_hour(uint64_t lookup_gap_ms, uint64_t *longest_wait_ms)
{
    struct outage outage = { .since_ms = 1000 };
    uint64_t asked_ms = 0;
    unsigned probes = 0;

    *longest_wait_ms = 0;
    for (uint64_t now_ms = 1000; now_ms < 3601000; now_ms += 100) {
        if (now_ms % lookup_gap_ms == 0) {
            outage_probe_early(&outage);
            asked_ms = asked_ms ? asked_ms : now_ms;
        }
        if (outage_probe_due_ms(&outage, 100) > now_ms)
            continue;
        outage_probed(&outage, now_ms);
        probes++;
        if (asked_ms && now_ms - asked_ms > *longest_wait_ms)
            *longest_wait_ms = now_ms - asked_ms;
        asked_ms = 0;
    }
    return probes;
}

static void probes_are_rationed_yet_a_rare_lookup_gets_one_at_once(void **state)
{
    uint64_t longest_wait_ms;

    (void)state;
    assert_in_range(probes_in_an_hour(UINT64_MAX, &longest_wait_ms), 30, 50);
    assert_in_range(probes_in_an_hour(100, &longest_wait_ms), 150, 220);
    assert_in_range(longest_wait_ms, 0, 28000);
    assert_in_range(probes_in_an_hour(30000, &longest_wait_ms), 120, 220);
    assert_in_range(longest_wait_ms, 0, 1000);
}

static unsigned longest_noise_run(const struct pacing *p)
{
    unsigned lost = 0;

    while (lost < 100 && pacing_is_noise(p, lost + 1))
        lost++;
    return lost;
}

static void usual_loss_is_noise_but_heavy_loss_is_not(void **state)
{
    static const struct {
        unsigned lost, run;
    } cases[] = { { 0, 0 }, { 1, 2 }, { 5, 9 }, { 7, 9 }, { 8, 0 }, { 9, 0 } };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct pacing p = lossy_link(cases[i].lost);

        assert_int_equal(longest_noise_run(&p), cases[i].run);
    }
}

static void a_standing_queue_is_not_noise_until_it_is_the_norm(void **state)
{
    struct pacing p = lossy_link(5);

    (void)state;
    for (unsigned i = 1; i <= 200; i++) {
        pacing_delivered(&p, 1);
        pacing_sample(&p, 80000);
        if (i == 8 || i == 100)
            assert_int_equal(longest_noise_run(&p), 0);
    }
    assert_in_range(longest_noise_run(&p), 8, PACING_NOISE_RUN_MAX);
}

static void only_the_fourth_try_on_a_noisy_link_comes_early(void **state)
{
    struct pacing noisy = lossy_link(5), fair = lossy_link(1), congested = lossy_link(8);

    (void)state;
    for (unsigned lost = 1; lost <= PACING_NOISE_RUN_MAX; lost++) {
        unsigned share = lost == 3 ? 2 : 1;

        assert_int_equal(pacing_retry_ms(&noisy, lost), pacing_timeout_ms(&noisy) / share);
        assert_int_equal(pacing_retry_ms(&fair, lost), pacing_timeout_ms(&fair));
        assert_int_equal(pacing_retry_ms(&congested, lost), pacing_timeout_ms(&congested));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timeout_follows_the_round_trip),
        cmocka_unit_test(time_asleep_is_no_round_trip),
        cmocka_unit_test(waits_grow_faster_where_nothing_is_lost),
        cmocka_unit_test(congestion_halves_the_window_once_a_timeout),
        cmocka_unit_test(the_wait_on_a_silent_session_is_bounded),
        cmocka_unit_test(probes_are_rationed_yet_a_rare_lookup_gets_one_at_once),
        cmocka_unit_test(usual_loss_is_noise_but_heavy_loss_is_not),
        cmocka_unit_test(a_standing_queue_is_not_noise_until_it_is_the_norm),
        cmocka_unit_test(only_the_fourth_try_on_a_noisy_link_comes_early),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
