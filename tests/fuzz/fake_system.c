#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "daemon/base/loop.h"
#include "daemon/quic/load.h"
#include "daemon/system/user.h"
#include "tests/fuzz/fake.h"

ssize_t __wrap_getrandom(void *out, size_t len, unsigned flags);
uint32_t __wrap_random_u32(void);
char *__real_value_to_path(const char *text, const char *folder, struct error *error);
char *__wrap_value_to_path(const char *text, const char *folder, struct error *error);

struct sd_event_source {
    LIST_ENTRY(sd_event_source) link;
    struct timer *timer;
    uint64_t when_ms; /* UINT64_MAX when stopped */
};

struct sequence {
    struct timer reserved;
    uint64_t limit;
};

static LIST_HEAD(, sd_event_source) timers;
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

static sd_event_source *first_due(uint64_t until_ms)
{
    sd_event_source *source, *first = NULL;

    LIST_FOREACH(source, &timers, link)
        if (source->when_ms <= (first ? first->when_ms : until_ms))
            first = source;
    return first;
}

void clock_advance(uint64_t ms)
{
    uint64_t until_ms = clock_ms + ms;

    for (sd_event_source *due; (due = first_due(until_ms));) {
        clock_ms = due->when_ms > clock_ms ? due->when_ms : clock_ms;
        due->when_ms = UINT64_MAX;
        due->timer->fire(due->timer->user);
    }
    clock_ms = until_ms;
}

size_t timer_count(void)
{
    const sd_event_source *source;
    size_t count = 0;

    LIST_FOREACH(source, &timers, link)
        count++;
    return count;
}

bool timer_init(struct timer *timer, void (*fire)(void *user), void *user)
{
    *timer = (struct timer){ malloc(sizeof *timer->source), fire, user };
    CHECK(timer->source);
    *timer->source = (sd_event_source){ .timer = timer, .when_ms = UINT64_MAX };
    LIST_INSERT_HEAD(&timers, timer->source, link);
    return true;
}

void timer_at(struct timer *timer, uint64_t when_ms)
{
    if (timer->source)
        timer->source->when_ms = when_ms;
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
    return timer->source && timer->source->when_ms != UINT64_MAX;
}

void timer_fini(struct timer *timer)
{
    if (timer->source)
        LIST_REMOVE(timer->source, link);
    free(timer->source);
    timer->source = NULL;
}

/* No descriptor ever gets ready. */
bool watch_init(struct watch *watch, int fd, uint32_t events,
                void (*ready)(void *user, uint32_t events), void *user)
{
    (void)fd;
    (void)events;
    *watch = (struct watch){ .ready = ready, .user = user };
    return true;
}

void watch_set(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
}

void watch_fini(struct watch *watch)
{
    (void)watch;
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

bool user_find(struct user *user, const char *name, struct error *error)
{
    memset(user, 0, sizeof *user);
    return strcmp(name, "docd") == 0 || fail(error, "no such user");
}

const struct quic *quic_load(struct error *error)
{
    fail(error, "no QUIC module");
    return NULL;
}

/* A configuration may have the files of the working directory read, and no others. */
char *__wrap_value_to_path(const char *text, const char *folder, struct error *error)
{
    if (!strchr(text, '/') && !strstr(text, ".."))
        return __real_value_to_path(text, folder, error);
    fail(error, "no such file");
    return NULL;
}
