/* Reads the configuration again, off the loop. */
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

/* Set the first six members and zero the rest. It must not move. */
struct reloader {
    const char *path;       /* as for config_load */
    struct config *running; /* a reference, which it takes over */
    void (*begin)(void *user);
    /* Borrows the config. */
    bool (*apply)(void *user, struct config *config, struct error *error);
    /*
     * `failure` is NULL after success. A failure must not keep a removed device in service, so the
     * running config's listeners then have `revoked` keys marked as revoked.
     */
    void (*end)(void *user, const struct error *failure, size_t revoked);
    void *user;

    bool is_reading, is_wanted, is_stopping;
    SLIST_HEAD(reload_waiters, reload_waiter) present, next;
    struct job job;
    struct config *config;
    struct error error;
    size_t revoked;
};

/*
 * A reading that is under way may have missed a change, so another follows it. The waiter may be
 * NULL. A failure may apply, and call the waiter, before this returns.
 */
void reloader_request(struct reloader *reloader, struct reload_waiter *waiter);
/* Waits for a reading that is under way, applies nothing, and fails all waiters. */
void reloader_fini(struct reloader *reloader);

#endif
