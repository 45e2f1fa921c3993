#include "daemon/net/handshakes.h"

#include <assert.h>
#include <string.h>

#include "daemon/base/counters.h"

static const struct rate host_rate = { HANDSHAKES_HOST_BURST, 1000000 / HANDSHAKES_HOST_PER_S };
static const struct rate port_rate = { HANDSHAKES_PORT_BURST, 1000000 / HANDSHAKES_PORT_PER_S };

void handshakes_init(struct handshakes *all, size_t max)
{
    assert(max > 0 && max <= UINT16_MAX);
    TAILQ_INIT(&all->oldest_first);
    all->max = max;
}

void handshakes_fini(struct handshakes *all)
{
    assert(all->count == 0);
    rate_table_fini(&all->buckets);
}

struct handshake handshake_from(const struct address *address, uint64_t now_us)
{
    enum { PREFIX_LEN = 8 };
    struct in6_addr host;
    uint8_t key[ADDRESS_KEY_LEN];

    address_key(address, key);
    memcpy(&host, key, sizeof host);
    return (struct handshake){
        .host = hash_bytes(key, IN6_IS_ADDR_V4MAPPED(&host) ? sizeof host : PREFIX_LEN),
        .port = hash_bytes(key, sizeof key),
        .began_us = now_us,
    };
}

static size_t slot_of(const struct handshake *handshake)
{
    return handshake->host % HANDSHAKES_HOST_SLOTS;
}

/* The oldest of the host that has the most, or the oldest of all if no host has many. */
static struct handshake *least_missed(const struct handshakes *all)
{
    struct handshake *handshake = TAILQ_FIRST(&all->oldest_first);
    size_t busiest = 0;

    for (size_t slot = 1; slot < HANDSHAKES_HOST_SLOTS; slot++)
        if (all->by_host[slot] > all->by_host[busiest])
            busiest = slot;
    while (all->by_host[busiest] >= HANDSHAKES_CROWD && slot_of(handshake) != busiest)
        handshake = TAILQ_NEXT(handshake, link);
    return handshake;
}

/* If each newcomer pushed out the oldest, a crowd at a long round trip would finish none at all. */
static bool must_yield(const struct handshakes *all, const struct handshake *old,
                       const struct handshake *newcomer)
{
    unsigned theirs = all->by_host[slot_of(old)];

    return newcomer->began_us - old->began_us >= HANDSHAKE_GRACE_MS * UINT64_C(1000) ||
           (theirs >= HANDSHAKES_CROWD && theirs > 2U * all->by_host[slot_of(newcomer)]);
}

bool handshake_rate_take(struct rate_table *buckets, const struct handshake *newcomer)
{
    uint64_t now = newcomer->began_us;

    if (rate_wait_us(port_rate, *rate_table_bucket(buckets, newcomer->port, now), now) > 0 ||
        !rate_take(host_rate, rate_table_bucket(buckets, newcomer->host, now), now)) {
        counter_add(COUNT_REFUSED_HANDSHAKES, 1);
        return false;
    }
    rate_charge(port_rate, rate_table_bucket(buckets, newcomer->port, now), now);
    return true;
}

void handshake_rate_refund(struct rate_table *buckets, const struct handshake *handshake)
{
    rate_refund(host_rate, rate_table_bucket(buckets, handshake->host, handshake->began_us));
    rate_refund(port_rate, rate_table_bucket(buckets, handshake->port, handshake->began_us));
}

bool handshakes_admit(struct handshakes *all, const struct handshake *newcomer,
                      struct handshake **displaced)
{
    struct handshake *old = all->count >= all->max ? least_missed(all) : NULL;

    if (old && !must_yield(all, old, newcomer)) {
        counter_add(COUNT_DROPPED_HANDSHAKES, 1);
        return false;
    }
    if (!handshake_rate_take(&all->buckets, newcomer))
        return false;
    counter_add(COUNT_DROPPED_HANDSHAKES, old != NULL);
    *displaced = old;
    return true;
}

void handshakes_add(struct handshakes *all, struct handshake *handshake)
{
    assert(all->count < all->max);
    TAILQ_INSERT_TAIL(&all->oldest_first, handshake, link);
    all->by_host[slot_of(handshake)]++;
    all->count++;
}

void handshakes_remove(struct handshakes *all, struct handshake *handshake, bool is_known)
{
    TAILQ_REMOVE(&all->oldest_first, handshake, link);
    all->by_host[slot_of(handshake)]--;
    all->count--;
    if (is_known)
        handshake_rate_refund(&all->buckets, handshake);
}
