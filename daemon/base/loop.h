/* The process's one event loop, its clock, timers and descriptor watches. */
#ifndef DOCD_LOOP_H
#define DOCD_LOOP_H

#include <sys/epoll.h>
#include <systemd/sd-event.h>

#include "daemon/base/base.h"

bool loop_init(struct error *error);
void loop_fini(void);
sd_event *loop_get(void);

/* CLOCK_BOOTTIME: it counts time asleep and ignores steps of the date. */
uint64_t now_ms(void);
uint64_t now_us(void);

/* Timers and watches must not move in memory. Their callbacks may finish and free them. */
struct timer {
    void (*fire)(void *user); /* NULL in a zeroed or finished timer */
    void *user;
    uint64_t when_ms;
    size_t place; /* in the loop's queue; 0 when stopped */
};

/* False when out of memory. The timer starts stopped. */
bool timer_init(struct timer *timer, void (*fire)(void *user), void *user);
/* Fires once, from the loop, and replaces any earlier setting. */
void timer_at(struct timer *timer, uint64_t when_ms);
void timer_after(struct timer *timer, uint64_t delay_ms);
void timer_stop(struct timer *timer);
bool timer_is_set(const struct timer *timer);
/* Safe on a zeroed timer. */
void timer_fini(struct timer *timer);

struct watch {
    sd_event_source *source;
    void (*ready)(void *user, uint32_t events);
    void *user;
};

/* events are EPOLLIN and EPOLLOUT. The descriptor stays the caller's: close it after watch_fini. */
bool watch_init(struct watch *watch, int fd, uint32_t events,
                void (*ready)(void *user, uint32_t events), void *user);
void watch_set(struct watch *watch, uint32_t events);
/* Safe on a zeroed watch. */
void watch_fini(struct watch *watch);

#endif
