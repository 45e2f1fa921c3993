/* Work that would block the loop, done on a thread of its own. */
#ifndef DOCD_JOB_H
#define DOCD_JOB_H

#include <pthread.h>

#include "daemon/base/loop.h"

struct job {
    void (*work)(void *user); /* on the thread; the loop leaves its data alone meanwhile */
    void (*done)(void *user); /* from the loop, afterwards; it may free or restart the job */
    void *user;

    pthread_t thread;
    int done_fd;
    struct watch watch;
};

/* Set the first three members, and do not move the job. False, with errno, if it cannot start. */
bool job_start(struct job *job);
/* For when the loop will not run again: waits for a started job, and calls `done`. */
void job_wait(struct job *job);

#endif
