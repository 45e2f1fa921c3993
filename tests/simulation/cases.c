#include "tests/simulation/cases.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "daemon/base/loop.h"

enum { TIMEOUT_S = 10, HOUR_MS = 3600000, WARM_UP_LOOKUPS = 3, FAILED = 999999 };

static void warm_up(enum mode mode, uint32_t round_trip_ms)
{
    world_open(mode, 1, TIMEOUT_S);
    link_state.round_trip_ms = round_trip_ms;
    for (unsigned i = 0; i < WARM_UP_LOOKUPS; i++)
        CHECK(world_resolve(HEALTHY, i).has_addresses);
    clock_advance(3000);
    link_state.datagrams = link_state.bytes = 0;
}

static uint64_t time_of(struct client client)
{
    return client.has_addresses && !client.is_stale ? client.took_ms : FAILED;
}

static uint64_t datagrams_for_both_families(enum mode mode, enum name_kind kind)
{
    struct client a, aaaa;

    warm_up(mode, 100);
    world_ask(&a, kind, 100, DOC_DNS_A);
    world_ask(&aaaa, kind, 100, DOC_DNS_AAAA);
    world_await(&a);
    world_await(&aaaa);
    CHECK(a.has_addresses == (kind != DEAD) && aaaa.has_addresses == a.has_addresses);
    clock_advance(60000);
    CHECK(world_upstream()->state == UPSTREAM_UP);
    return link_state.datagrams;
}

static uint64_t timers_after_an_answer(enum mode mode)
{
    warm_up(mode, 100);
    CHECK(world_resolve(HEALTHY, 100).has_addresses);
    clock_advance(500); /* for the last acknowledgement */
    return clock_advance(10000);
}

static uint64_t slow_name(enum mode mode)
{
    return datagrams_for_both_families(mode, SLOW);
}

static uint64_t dead_name(enum mode mode)
{
    return datagrams_for_both_families(mode, DEAD);
}

/* An estimate that took a slow name for a slow link would be slow to notice a dead connection. */
static uint64_t round_trip_after_dead_name(enum mode mode)
{
    warm_up(mode, 100);
    world_resolve(DEAD, 100);
    return world_upstream()->rtt_ms;
}

static uint64_t outage_with_stale_answers(enum mode mode)
{
    warm_up(mode, 100);
    link_set_outage(OUTAGE_SILENT);
    for (uint64_t start_ms = now_ms(), due_ms = 30000; due_ms < HOUR_MS; due_ms += 30000) {
        clock_advance(start_ms + due_ms - now_ms());
        CHECK(world_resolve(HEALTHY, 0).is_stale);
    }
    return link_state.bytes;
}

static uint64_t outage_with_retries(enum mode mode)
{
    warm_up(mode, 100);
    link_set_outage(OUTAGE_SILENT);
    for (uint64_t end_ms = now_ms() + HOUR_MS; now_ms() < end_ms;)
        CHECK(!world_resolve(HEALTHY, 100).has_addresses);
    return link_state.bytes;
}

static uint64_t first_lookup_after_outage(enum mode mode)
{
    warm_up(mode, 100);
    link_set_outage(OUTAGE_SILENT);
    for (unsigned i = 0; i < 60; i++) {
        CHECK(!world_resolve(HEALTHY, 100).has_addresses);
        clock_advance(50000);
    }
    link_set_outage(OUTAGE_NONE);
    return time_of(world_resolve(HEALTHY, 100));
}

static uint64_t no_route(enum mode mode)
{
    warm_up(mode, 100);
    link_set_outage(OUTAGE_NO_ROUTE);
    struct client client = world_resolve(HEALTHY, 100);

    CHECK(client.failure == FAILURE_NO_ROUTE);
    link_set_outage(OUTAGE_NONE);
    CHECK(time_of(world_resolve(HEALTHY, 100)) < 600);
    return client.took_ms;
}

static uint64_t new_address(enum mode mode)
{
    warm_up(mode, 100);
    link_renumber();
    return time_of(world_resolve(HEALTHY, 100));
}

static uint64_t forgetful_nat(enum mode mode)
{
    uint64_t longest_ms = 0;

    warm_up(mode, 1000);
    link_state.nat_timeout_ms = 30000;
    for (unsigned i = 0; i < 12; i++) {
        clock_advance(60000);
        uint64_t took_ms = time_of(world_resolve(HEALTHY, 100 + i));

        longest_ms = MAX(longest_ms, took_ms);
    }
    return longest_ms;
}

static uint64_t cold_start_on_a_narrow_link(enum mode mode)
{
    world_open(mode, 1, 300);
    link_state = (struct link){ .round_trip_ms = 100,
                                .bits_per_s = mode >= MODE_DTLS_CERTIFICATE ? 2400 : 300,
                                .queue_ms = 600000 };
    return time_of(world_resolve(HEALTHY, 0));
}

static uint64_t late_answers(enum mode mode)
{
    world_open(mode, 1, TIMEOUT_S);
    link_state.round_trip_ms = 12000;
    for (uint64_t start_ms = now_ms(); now_ms() < start_ms + FAILED; clock_advance(100))
        if (world_resolve(HEALTHY, 0).has_addresses)
            return now_ms() - start_ms;
    return FAILED;
}

static uint64_t small_mtu(enum mode mode)
{
    warm_up(mode, 100);
    link_state.mtu = 548;
    return time_of(world_resolve(LARGE, 0));
}

static uint64_t reload(enum mode mode)
{
    warm_up(mode, 100);
    uint64_t handshakes = world_upstream()->traffic.handshakes;

    world_reload_stub();
    clock_advance(60000);
    uint64_t datagrams = link_state.datagrams;

    CHECK(world_resolve(HEALTHY, 100).has_addresses);
    return datagrams + world_upstream()->traffic.handshakes - handshakes;
}

#define NA UINT64_MAX

/* QUIC's acknowledgements, and its first flight of 1200 bytes, set it apart. */
static const struct {
    const char *name;
    uint64_t (*run)(enum mode mode);
    uint64_t dns, coap, dtls, quic;
} cases[] = {
    { "datagrams for a name that takes 1 s", slow_name, 8, 8, 8, 14 },
    { "datagrams for a dead name", dead_name, 12, 12, 12, 24 },
    { "ms of round trip after a dead name", round_trip_after_dead_name, 120, 120, 120, 120 },
    { "bytes of an hour's outage, stale answers", outage_with_stale_answers, 16000, 16000, 16000,
      160000 },
    { "bytes of an hour's outage, retries", outage_with_retries, 32000, 32000, 64000, 500000 },
    { "ms for the first lookup after an outage", first_lookup_after_outage, 150, 350, 450, 350 },
    { "ms for a lookup without a route", no_route, 50, 50, 50, 50 },
    { "ms for a lookup from a new address", new_address, 150, 250, 450, 350 },
    { "ms behind a NAT that forgets, 1 s round trip", forgetful_nat, 1100, 2100, 7000, 7000 },
    { "ms for a cold start on a narrow link", cold_start_on_a_narrow_link, 30000, 60000, 120000,
      120000 },
    { "ms until late answers serve, 12 s round trip", late_answers, 30000, 60000, 90000, 90000 },
    { "ms for 900 bytes through an MTU of 548", small_mtu, NA, 3000, NA, NA },
    { "timers that fire after an answer", timers_after_an_answer, 0, 0, 0, 0 },
    { "datagrams and handshakes for a reload", reload, 0, 0, 0, 0 },
};

bool run_cases(enum mode mode)
{
    bool all_hold = true;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const uint64_t bounds[MODE_COUNT] = { cases[i].dns,  cases[i].coap, cases[i].coap,
                                              cases[i].dtls, cases[i].dtls, cases[i].quic,
                                              cases[i].quic };

        if (bounds[mode] == NA)
            continue;
        uint64_t figure = cases[i].run(mode);

        world_close();
        printf("%-17s %-46s %7" PRIu64 "%s\n", mode_name(mode), cases[i].name, figure,
               figure > bounds[mode] ? "  OVER ITS BOUND" : "");
        all_hold &= figure <= bounds[mode];
    }
    return all_hold;
}
