/*
 * Preloaded to move a program's wall clock, or to make it seem to have slept, while it runs.
 * faketime cannot move CLOCK_BOOTTIME apart from CLOCK_MONOTONIC, which is what sleep does, and a
 * time namespace cannot change once a process is in it. See clock.py.
 *
 * It makes system calls itself: ASan reads the clock inside malloc, where dlsym is not safe.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { TIMERS_MAX = 1024 };

struct offsets {
    int64_t wall_s, boot_s, monotonic_s;
};

static const volatile struct offsets *offsets;
static clockid_t timer_clocks[TIMERS_MAX];

__attribute__((constructor)) static void map_offsets(void)
{
    const char *path = getenv("CLOCK_SHIM_OFFSETS");
    int fd = path ? open(path, O_RDONLY) : -1;
    void *map = mmap(NULL, sizeof *offsets, PROT_READ, MAP_SHARED, fd, 0);

    if (fd < 0 || map == MAP_FAILED)
        abort();
    close(fd);
    offsets = map;
}

static time_t offset_of(clockid_t clock)
{
    if (offsets && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        return (time_t)offsets->wall_s;
    if (offsets && clock == CLOCK_BOOTTIME)
        return (time_t)offsets->boot_s;
    if (offsets && (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE))
        return (time_t)offsets->monotonic_s;
    return 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (result == 0)
        now->tv_sec += offset_of(clock);
    return result;
}

int gettimeofday(struct timeval *now, void *zone)
{
    struct timespec precise = { 0 };
    int result = clock_gettime(CLOCK_REALTIME, &precise);

    (void)zone;
    *now = (struct timeval){ precise.tv_sec, precise.tv_nsec / 1000 };
    return result;
}

time_t time(time_t *out)
{
    struct timespec now = { 0 };

    clock_gettime(CLOCK_REALTIME, &now);
    if (out)
        *out = now.tv_sec;
    return now.tv_sec;
}

int timerfd_create(clockid_t clock, int flags)
{
    int fd = (int)syscall(SYS_timerfd_create, clock, flags);

    if (fd >= TIMERS_MAX)
        abort();
    if (fd >= 0)
        timer_clocks[fd] = clock;
    return fd;
}

/* The kernel knows nothing of the offsets, so absolute deadlines are moved back. */
int timerfd_settime(int fd, int flags, const struct itimerspec *value, struct itimerspec *old)
{
    struct itimerspec real = *value;

    if ((flags & TFD_TIMER_ABSTIME) && real.it_value.tv_sec && fd >= 0 && fd < TIMERS_MAX)
        real.it_value.tv_sec -= offset_of(timer_clocks[fd]);
    if (real.it_value.tv_sec < 0)
        real.it_value = (struct timespec){ .tv_nsec = 1 };
    return (int)syscall(SYS_timerfd_settime, fd, flags, &real, old);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
