#include "daemon/base/loop.h"
#include "tests/simulation/cases.h"

enum {
    TIMEOUT_S = 10,
    STEPS = 24,
    CALM_MS = 45000,    /* longer than a query lingers, and than a probe is rationed */
    SETTLE_MS = 200000, /* and than a replaced connection is listened to */
    BYTES_PER_LOOKUP = 60000,
};

static void draw_link(enum mode mode)
{
    static const uint32_t round_trips_ms[] = { 4, 50, 100, 300, 1000 };
    struct link *l = &link_state;

    l->round_trip_ms = round_trips_ms[draw(COUNT_OF(round_trips_ms))];
    l->loss_percent = draw(2) ? draw(35) : 0;
    l->burst_percent = l->loss_percent && draw(2) ? draw(80) : 0;
    l->bits_per_s = draw(4) ? 0 : 9600U << draw(5);
    l->queue_ms = 100U << draw(7);
    l->wake_ms = draw(4) ? 0 : draw(4000);
    l->nat_timeout_ms = draw(4) ? 0 : 5000 + draw(30000);
    l->mtu = draw(6) || mode >= MODE_QUIC ? 0 : 548;
}

static void strike(enum mode mode)
{
    switch (draw(12)) {
    case 0:
        link_set_outage((enum outage)draw(OUTAGE_KINDS));
        break;
    case 1:
    case 2:
        link_set_outage(OUTAGE_NONE);
        break;
    case 3:
        link_rebind();
        break;
    case 4:
        link_renumber();
        break;
    case 5:
        world_restart_gateway();
        break;
    case 6:
        world_reload_stub();
        break;
    case 7:
        draw_link(mode);
        break;
    default:
        break;
    }
}

/* With `has_strikes` false only names go wrong, and that must harm no other. */
static void ask_at_random(enum mode mode, bool has_strikes)
{
    static const enum name_kind kinds[] = { HEALTHY, HEALTHY, HEALTHY, SLOW, DEAD, LARGE };
    struct client clients[STEPS];
    enum name_kind asked[STEPS];

    for (unsigned i = 0; i < STEPS; i++) {
        if (has_strikes)
            strike(mode);
        asked[i] = kinds[draw(COUNT_OF(kinds))];
        world_ask(&clients[i], asked[i], (has_strikes ? 0 : 1000) + draw(8),
                  draw(2) ? DOC_DNS_A : DOC_DNS_AAAA);
        clock_advance(draw(3) ? draw(400) : draw(12000));
        CHECK(has_strikes || world_upstream()->state == UPSTREAM_UP);
    }
    for (unsigned i = 0; i < STEPS; i++) {
        world_await(&clients[i]);
        if (!has_strikes && asked[i] != DEAD)
            CHECK(clients[i].has_addresses && (asked[i] != HEALTHY || !clients[i].is_stale));
    }
}

void run_storm(enum mode mode, uint64_t run)
{
    world_open(mode, run, TIMEOUT_S);
    draw_link(mode);
    ask_at_random(mode, true);
    CHECK(link_state.bytes < (uint64_t)STEPS * BYTES_PER_LOOKUP);

    /* Whatever the storm has left behind, a client that tries twice gets its answer. */
    link_state = (struct link){ .round_trip_ms = link_state.round_trip_ms };
    link_set_outage(OUTAGE_NONE);
    clock_advance(CALM_MS);
    CHECK(world_resolve(HEALTHY, 100).has_addresses || world_resolve(HEALTHY, 100).has_addresses);
    ask_at_random(mode, false);

    /* An idle stub is silent. */
    clock_advance(SETTLE_MS);
    uint64_t sent = world_upstream()->traffic.datagrams_sent;

    clock_advance(10 * SETTLE_MS);
    CHECK(world_upstream()->traffic.datagrams_sent == sent);
    world_close();
}
