#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/time.h>

#include "daemon/base/loop.h"
#include "daemon/net/quic/load.h"
#include "daemon/system/user.h"
#include "tests/fuzz/fake.h"

ssize_t __wrap_getrandom(void *out, size_t len, unsigned flags);
uint32_t __wrap_random_u32(void);
char *__real_value_to_path(const char *text, const char *folder, struct error *error);
char *__wrap_value_to_path(const char *text, const char *folder, struct error *error);

/* Linked in, where the build has the module. */
extern const struct quic docd_quic __attribute__((weak));

/* Found by the timer's address, whatever the real loop keeps inside it. */
struct alarm {
    LIST_ENTRY(alarm) link;
    const struct timer *timer;
    void (*fire)(void *user);
    void *user;
    uint64_t when_ms; /* UINT64_MAX when stopped */
};

struct sequence {
    struct timer reserved;
    uint64_t limit;
};

static LIST_HEAD(, alarm) alarms;
static uint64_t clock_ms, random_state, next_number;

void system_reset(void)
{
    hash_bytes("", 0); /* it draws its key on the first call only */
    clock_ms = 1000000;
    random_state = next_number = 0;
}

uint64_t now_ms(void)
{
    return clock_ms;
}

uint64_t now_us(void)
{
    return clock_ms * 1000;
}

/* OpenSSL's DTLS timers run on this. */
int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    (void)tz;
    *tv = (struct timeval){ (time_t)(clock_ms / 1000), (suseconds_t)(clock_ms % 1000 * 1000) };
    return 0;
}

static struct alarm *first_due(uint64_t until_ms)
{
    struct alarm *alarm, *first = NULL;

    LIST_FOREACH(alarm, &alarms, link)
        if (alarm->when_ms <= (first ? first->when_ms : until_ms))
            first = alarm;
    return first;
}

unsigned clock_advance(uint64_t ms)
{
    uint64_t until_ms = clock_ms + ms;
    unsigned fired = 0;

    for (struct alarm *due; (due = first_due(until_ms)); fired++) {
        clock_ms = due->when_ms > clock_ms ? due->when_ms : clock_ms;
        due->when_ms = UINT64_MAX;
        due->fire(due->user);
    }
    clock_ms = until_ms;
    return fired;
}

bool has_timers(void)
{
    return !LIST_EMPTY(&alarms);
}

static struct alarm *alarm_of(const struct timer *timer)
{
    struct alarm *alarm = LIST_FIRST(&alarms);

    while (alarm && alarm->timer != timer)
        alarm = LIST_NEXT(alarm, link);
    return alarm;
}

bool timer_init(struct timer *timer, void (*fire)(void *user), void *user)
{
    struct alarm *alarm = malloc(sizeof *alarm);

    CHECK(alarm && !alarm_of(timer));
    *alarm = (struct alarm){ .timer = timer, .fire = fire, .user = user, .when_ms = UINT64_MAX };
    LIST_INSERT_HEAD(&alarms, alarm, link);
    return true;
}

void timer_at(struct timer *timer, uint64_t when_ms)
{
    struct alarm *alarm = alarm_of(timer);

    if (alarm)
        alarm->when_ms = timer->when_ms = when_ms;
}

void timer_after(struct timer *timer, uint64_t delay_ms)
{
    timer_at(timer, clock_ms + delay_ms);
}

void timer_stop(struct timer *timer)
{
    timer_at(timer, UINT64_MAX);
}

bool timer_is_set(const struct timer *timer)
{
    const struct alarm *alarm = alarm_of(timer);

    return alarm && alarm->when_ms != UINT64_MAX;
}

void timer_fini(struct timer *timer)
{
    struct alarm *alarm = alarm_of(timer);

    if (alarm)
        LIST_REMOVE(alarm, link);
    free(alarm);
}

uint32_t __wrap_random_u32(void)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (uint32_t)(random_state >> 32);
}

ssize_t __wrap_getrandom(void *out, size_t len, unsigned flags)
{
    (void)flags;
    for (size_t i = 0; i < len; i++)
        ((uint8_t *)out)[i] = (uint8_t)__wrap_random_u32();
    return (ssize_t)len;
}

struct sequence *sequence_new(const struct sequence_settings *settings,
                              const struct oscore_key *key, void (*ready)(void *user), void *user)
{
    struct sequence *sequence = calloc(1, sizeof *sequence);

    (void)settings;
    (void)key;
    CHECK(sequence && timer_init(&sequence->reserved, ready, user));
    return sequence;
}

void sequence_free(struct sequence *sequence)
{
    if (sequence)
        timer_fini(&sequence->reserved);
    free(sequence);
}

/* Every few numbers, the disk takes a millisecond. */
enum sequence_result sequence_next(struct sequence *sequence, uint64_t *number, struct error *error)
{
    (void)error;
    if (next_number >= sequence->limit) {
        sequence->limit = next_number + 4;
        timer_after(&sequence->reserved, 1);
    }
    if (timer_is_set(&sequence->reserved))
        return SEQUENCE_WAIT;
    *number = next_number++;
    return SEQUENCE_OK;
}

void sequence_catch_up(struct sequence *sequence)
{
    (void)sequence;
}

void sequence_take_lead(struct sequence *sequence)
{
    sequence->limit = 0;
}

bool user_find(struct user *user, const char *name, struct error *error)
{
    memset(user, 0, sizeof *user);
    return strcmp(name, "docd") == 0 || fail(error, "no such user");
}

bool user_assume(const struct user *user)
{
    (void)user;
    return false;
}

void user_resume(void)
{
}

void user_get_own(struct user *user)
{
    memset(user, 0, sizeof *user);
}

const struct quic *quic_load(struct error *error)
{
    if (!&docd_quic)
        fail(error, "no QUIC module");
    return &docd_quic;
}

/* A configuration may have the files of the working directory read, and no others. */
char *__wrap_value_to_path(const char *text, const char *folder, struct error *error)
{
    if (!strchr(text, '/') && !strstr(text, ".."))
        return __real_value_to_path(text, folder, error);
    fail(error, "no such file");
    return NULL;
}
