#include "daemon/base/job.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { STACK_SIZE = 512 << 10 };

static void *run(void *user)
{
    struct job *job = user;

    job->work(job->user);
    (void)eventfd_write(job->done_fd, 1);
    return NULL;
}

static bool start_thread(struct job *job)
{
    pthread_attr_t attributes;

    if ((errno = pthread_attr_init(&attributes)))
        return false;
    (void)pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int result = pthread_create(&job->thread, &attributes, run, job);
    pthread_attr_destroy(&attributes);
    errno = result;
    return result == 0;
}

static void release(struct job *job)
{
    int saved_errno = errno;

    watch_fini(&job->watch);
    close(job->done_fd);
    errno = saved_errno;
}

void job_wait(struct job *job)
{
    pthread_join(job->thread, NULL);
    release(job);
    job->done(job->user);
}

static void on_done(void *job, uint32_t events)
{
    (void)events;
    job_wait(job);
}

bool job_start(struct job *job)
{
    job->watch = (struct watch){ 0 };
    job->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (job->done_fd < 0)
        return false;
    if (watch_init(&job->watch, job->done_fd, EPOLLIN, on_done, job) && start_thread(job))
        return true;
    release(job);
    return false;
}
