#include "daemon/config/reload.h"

#include <errno.h>
#include <string.h>

#include "daemon/config/audit.h"

static void start_if_wanted(struct reloader *reloader);

static void tell(struct reload_waiters *waiters, const struct error *failure)
{
    while (!SLIST_EMPTY(waiters)) {
        struct reload_waiter *waiter = SLIST_FIRST(waiters);

        SLIST_REMOVE_HEAD(waiters, link);
        waiter->done(waiter, failure);
    }
}

/* Root may have read keys at the start that User= cannot. To skip those would drop a fleet. */
static bool check_keys_in_use(const struct config *running, struct error *error)
{
    for (size_t i = 0; i < running->listener_count; i++)
        for (size_t k = 0; k < SECURITY_SETS; k++)
            if (!key_set_check_readable(security_set(&running->listeners[i].security, k), error))
                return false;
    return true;
}

static void read_config(void *user)
{
    struct reloader *reloader = user;

    reloader->config = config_load(reloader->path, &reloader->error);
    if (config_count_skipped(reloader->config) > 0 &&
        !check_keys_in_use(reloader->running, &reloader->error)) {
        config_unref(reloader->config);
        reloader->config = NULL;
    }
}

static void find_removed_keys(void *user)
{
    struct reloader *reloader = user;

    for (size_t i = 0; i < reloader->running->listener_count; i++)
        reloader->revoked += security_revoke_removed(&reloader->running->listeners[i].security);
}

static void finish(struct reloader *reloader, bool ok)
{
    const struct error *failure = ok ? NULL : &reloader->error;

    if (!reloader->is_stopping)
        reloader->end(reloader->user, failure, reloader->revoked);
    tell(&reloader->present, failure);
    reloader->is_reading = false;
}

static void on_removed_keys_found(void *reloader)
{
    finish(reloader, false);
    start_if_wanted(reloader);
}

static void give_up(struct reloader *reloader)
{
    reloader->job =
        (struct job){ .work = find_removed_keys, .done = on_removed_keys_found, .user = reloader };
    if (job_start(&reloader->job))
        return;
    /* Without a thread, a stall is better than a device that stays in. */
    find_removed_keys(reloader);
    finish(reloader, false);
}

static void on_read(void *user)
{
    struct reloader *reloader = user;
    struct config *spare = reloader->config;
    bool ok =
        !reloader->is_stopping && spare && reloader->apply(reloader->user, spare, &reloader->error);

    if (ok) {
        spare = reloader->running;
        reloader->running = reloader->config;
    }
    config_unref(spare);
    reloader->config = NULL;
    if (reloader->is_stopping)
        finish(reloader, fail(&reloader->error, "docd is stopping"));
    else if (ok)
        finish(reloader, true);
    else
        give_up(reloader);
    start_if_wanted(reloader);
}

static void start_if_wanted(struct reloader *reloader)
{
    while (reloader->is_wanted && !reloader->is_reading && !reloader->is_stopping) {
        reloader->is_wanted = false;
        reloader->is_reading = true;
        reloader->revoked = 0;
        reloader->present = reloader->next;
        SLIST_INIT(&reloader->next);
        reloader->begin(reloader->user);
        reloader->job = (struct job){ .work = read_config, .done = on_read, .user = reloader };
        if (!job_start(&reloader->job)) {
            fail(&reloader->error, "cannot read the configuration: %s", strerror(errno));
            give_up(reloader);
        }
    }
}

void reloader_request(struct reloader *reloader, struct reload_waiter *waiter)
{
    if (waiter)
        SLIST_INSERT_HEAD(&reloader->next, waiter, link);
    reloader->is_wanted = true;
    start_if_wanted(reloader);
}

void reloader_fini(struct reloader *reloader)
{
    reloader->is_stopping = true;
    if (reloader->is_reading)
        job_wait(&reloader->job);
    tell(&reloader->next, &reloader->error);
    config_unref(reloader->running);
}
