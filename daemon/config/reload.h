/* Reads the configuration again, off the loop: ten thousand key files take half a second. */
#ifndef DOCD_CONFIG_RELOAD_H
#define DOCD_CONFIG_RELOAD_H

#include <sys/queue.h>

#include "daemon/base/job.h"
#include "daemon/config/config.h"

struct reload_waiter {
    SLIST_ENTRY(reload_waiter) link;
    /* Called once, and may free the waiter. `failure` is NULL after success. */
    void (*done)(struct reload_waiter *waiter, const struct error *failure);
};

/* Set the first four members and zero the rest. It must not move. */
struct reloader {
    const char *path; /* as for config_load */
    void (*begin)(void *user);
    /* Borrows the config, which is NULL, with `error` set, if it could not be read. */
    bool (*apply)(void *user, struct config *config, struct error *error);
    void *user;

    bool is_reading, is_wanted, is_stopping;
    SLIST_HEAD(reload_waiters, reload_waiter) present, next;
    struct job job;
    struct config *config;
    struct error error;
};

/*
 * A reading that is under way may have missed a change, so another follows it. The waiter may be
 * NULL. A failure may apply, and call the waiter, before this returns.
 */
void reloader_request(struct reloader *reloader, struct reload_waiter *waiter);
/* Waits for a reading that is under way, applies nothing, and fails all waiters. */
void reloader_fini(struct reloader *reloader);

#endif
