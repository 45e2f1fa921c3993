#include "daemon/config/reload.h"

#include <errno.h>
#include <string.h>

static void start_if_wanted(struct reloader *reloader);

static void tell(struct reload_waiters *waiters, const struct error *failure)
{
    while (!SLIST_EMPTY(waiters)) {
        struct reload_waiter *waiter = SLIST_FIRST(waiters);

        SLIST_REMOVE_HEAD(waiters, link);
        waiter->done(waiter, failure);
    }
}

static void read_config(void *user)
{
    struct reloader *reloader = user;

    reloader->config = config_load(reloader->path, &reloader->error);
}

static void finish(struct reloader *reloader)
{
    bool ok = reloader->is_stopping
                  ? fail(&reloader->error, "docd is stopping")
                  : reloader->apply(reloader->user, reloader->config, &reloader->error);

    config_unref(reloader->config);
    reloader->config = NULL;
    tell(&reloader->present, ok ? NULL : &reloader->error);
    reloader->is_reading = false;
}

static void on_read(void *reloader)
{
    finish(reloader);
    start_if_wanted(reloader);
}

static void start_if_wanted(struct reloader *reloader)
{
    while (reloader->is_wanted && !reloader->is_reading && !reloader->is_stopping) {
        reloader->is_wanted = false;
        reloader->is_reading = true;
        reloader->present = reloader->next;
        SLIST_INIT(&reloader->next);
        reloader->begin(reloader->user);
        reloader->job = (struct job){ .work = read_config, .done = on_read, .user = reloader };
        if (!job_start(&reloader->job)) {
            fail(&reloader->error, "cannot read the configuration: %s", strerror(errno));
            finish(reloader);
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
}
