#include "daemon/base/loop.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    ALARM_ACCURACY_US = 1, /* 0 would mean 250 ms */
    BUSY_MS = 2,
    FIRST_QUEUE_CAP = 32,
    TIMERS_PER_TURN = 64, /* then descriptors get their turn */
};

static sd_event *loop;

/*
 * A lookup uses several timers, of which hardly any fires. With an sd-event source for each, they
 * cost more than its encryption. So timers wait in a heap, and one source stands for the first.
 */
static struct {
    struct timer **heap; /* from index 1 */
    size_t len, cap;
    size_t reserved; /* a place for every timer, so that setting one cannot fail */
    sd_event_source *alarm;
    uint64_t alarm_ms, postponed_ms;
    bool in_callback; /* the alarm is set once, afterwards */
} queue;

uint64_t now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t now_ms(void)
{
    return now_us() / 1000;
}

static void put(struct timer *timer, size_t place)
{
    queue.heap[place] = timer;
    timer->place = place;
}

/* Fills a vacant place, and moves the timer up or down until the heap is in order. */
static void settle(struct timer *timer, size_t place)
{
    for (; place > 1 && queue.heap[place / 2]->when_ms > timer->when_ms; place /= 2)
        put(queue.heap[place / 2], place);
    for (size_t child; (child = 2 * place) <= queue.len; place = child) {
        if (child < queue.len && queue.heap[child + 1]->when_ms < queue.heap[child]->when_ms)
            child++;
        if (queue.heap[child]->when_ms >= timer->when_ms)
            break;
        put(queue.heap[child], place);
    }
    put(timer, place);
}

/*
 * Moving the alarm is a system call that reprograms the hardware. Between lookups in quick
 * succession, one needless wake-up costs less than putting it off after each.
 */
static bool is_postponed_often(void)
{
    uint64_t last_ms = queue.postponed_ms;

    queue.postponed_ms = now_ms();
    return queue.postponed_ms - last_ms < BUSY_MS;
}

static void set_alarm(void)
{
    if (queue.in_callback)
        return;
    uint64_t when_ms = queue.len > 0 ? queue.heap[1]->when_ms : UINT64_MAX;

    if (when_ms == queue.alarm_ms || (when_ms > queue.alarm_ms && is_postponed_often()))
        return;
    queue.alarm_ms = when_ms;
    sd_event_source_set_time(queue.alarm,
                             when_ms < UINT64_MAX / 1000 ? when_ms * 1000 : UINT64_MAX);
    sd_event_source_set_enabled(queue.alarm, SD_EVENT_ONESHOT);
}

/* Ends every turn of the loop, so a timer without a delay needs no system call. */
static void fire_due_timers(void)
{
    for (int i = 0; i < TIMERS_PER_TURN && queue.len > 0; i++) {
        struct timer *timer = queue.heap[1];

        if (timer->when_ms > now_ms())
            break;
        timer_stop(timer);
        timer->fire(timer->user);
    }
    queue.in_callback = false;
    set_alarm();
}

static int on_alarm(sd_event_source *source, uint64_t time_us, void *user)
{
    (void)source;
    (void)time_us;
    (void)user;
    queue.alarm_ms = UINT64_MAX;
    queue.in_callback = true;
    fire_due_timers();
    return 0;
}

bool loop_init(struct error *error)
{
    int result = sd_event_new(&loop);

    queue.alarm_ms = UINT64_MAX;
    if (result >= 0)
        result = sd_event_add_time(loop, &queue.alarm, CLOCK_BOOTTIME, UINT64_MAX,
                                   ALARM_ACCURACY_US, on_alarm, NULL);
    return result >= 0 || fail(error, "cannot make an event loop: %s", strerror(-result));
}

void loop_fini(void)
{
    sd_event_source_disable_unref(queue.alarm);
    free(queue.heap);
    memset(&queue, 0, sizeof queue);
    loop = sd_event_unref(loop);
}

sd_event *loop_get(void)
{
    return loop;
}

static bool reserve_place(void)
{
    if (queue.reserved + 1 >= queue.cap) {
        size_t cap = queue.cap ? 2 * queue.cap : FIRST_QUEUE_CAP;
        struct timer **heap = reallocarray(queue.heap, cap, sizeof(struct timer *));

        if (!heap)
            return false;
        queue.heap = heap;
        queue.cap = cap;
    }
    queue.reserved++;
    return true;
}

bool timer_init(struct timer *timer, void (*fire)(void *user), void *user)
{
    *timer = (struct timer){ .fire = reserve_place() ? fire : NULL, .user = user };
    return timer->fire != NULL;
}

void timer_at(struct timer *timer, uint64_t when_ms)
{
    if (!timer->fire)
        return;
    timer->when_ms = when_ms;
    settle(timer, timer_is_set(timer) ? timer->place : ++queue.len);
    set_alarm();
}

void timer_after(struct timer *timer, uint64_t delay_ms)
{
    timer_at(timer, now_ms() + delay_ms);
}

void timer_stop(struct timer *timer)
{
    if (!timer_is_set(timer))
        return;
    struct timer *last = queue.heap[queue.len--];

    if (last != timer)
        settle(last, timer->place);
    timer->place = 0;
    set_alarm();
}

bool timer_is_set(const struct timer *timer)
{
    return timer->place != 0;
}

void timer_fini(struct timer *timer)
{
    timer_stop(timer);
    if (timer->fire)
        queue.reserved--;
    timer->fire = NULL;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *user)
{
    struct watch *watch = user;

    (void)source;
    (void)fd;
    queue.in_callback = true;
    watch->ready(watch->user, events);
    fire_due_timers();
    return 0;
}

bool watch_init(struct watch *watch, int fd, uint32_t events,
                void (*ready)(void *user, uint32_t events), void *user)
{
    *watch = (struct watch){ .ready = ready, .user = user };
    return sd_event_add_io(loop, &watch->source, fd, events, on_io, watch) >= 0;
}

void watch_set(struct watch *watch, uint32_t events)
{
    sd_event_source_set_io_events(watch->source, events);
}

void watch_fini(struct watch *watch)
{
    watch->source = sd_event_source_disable_unref(watch->source);
}
