#include "daemon/base/loop.h"

#include <string.h>
#include <time.h>

enum { TIMER_ACCURACY_US = 1 }; /* 0 would mean 250 ms */

static sd_event *loop;

bool loop_init(struct error *error)
{
    int result = sd_event_new(&loop);

    return result >= 0 || fail(error, "cannot make an event loop: %s", strerror(-result));
}

void loop_fini(void)
{
    loop = sd_event_unref(loop);
}

sd_event *loop_get(void)
{
    return loop;
}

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

static int on_time(sd_event_source *source, uint64_t time_us, void *user)
{
    struct timer *timer = user;

    (void)source;
    (void)time_us;
    timer->fire(timer->user);
    return 0;
}

bool timer_init(struct timer *timer, void (*fire)(void *user), void *user)
{
    *timer = (struct timer){ .fire = fire, .user = user };
    if (sd_event_add_time(loop, &timer->source, CLOCK_BOOTTIME, UINT64_MAX, TIMER_ACCURACY_US,
                          on_time, timer) < 0)
        return false;
    timer_stop(timer);
    return true;
}

void timer_at(struct timer *timer, uint64_t when_ms)
{
    sd_event_source_set_time(timer->source,
                             when_ms < UINT64_MAX / 1000 ? when_ms * 1000 : UINT64_MAX);
    sd_event_source_set_enabled(timer->source, SD_EVENT_ONESHOT);
}

void timer_after(struct timer *timer, uint64_t delay_ms)
{
    timer_at(timer, now_ms() + delay_ms);
}

void timer_stop(struct timer *timer)
{
    sd_event_source_set_enabled(timer->source, SD_EVENT_OFF);
}

bool timer_is_set(const struct timer *timer)
{
    return timer->source && sd_event_source_get_enabled(timer->source, NULL) > 0;
}

void timer_fini(struct timer *timer)
{
    timer->source = sd_event_source_disable_unref(timer->source);
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *user)
{
    struct watch *watch = user;

    (void)source;
    (void)fd;
    watch->ready(watch->user, events);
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
