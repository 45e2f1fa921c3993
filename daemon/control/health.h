/* Whether docd can answer, for `docctl health` and /healthz. */
#ifndef DOCD_CONTROL_HEALTH_H
#define DOCD_CONTROL_HEALTH_H

#include "daemon/listen/listener.h"

/* The caller's memory. Set the first three members. */
struct health_check {
    const struct service *service;
    /* `problem` is NULL if all is well. The callback may free the check. */
    void (*done)(void *user, const char *problem);
    void *user;
    struct lookup *lookup;
};

/*
 * Calls `done` once, perhaps before it returns, and within Timeout=. It sends nothing while an
 * upstream is up. Otherwise it asks one question, since a gateway that its balancer has taken out
 * of service would never learn that its upstream is back.
 */
void health_check_start(struct health_check *check);
void health_check_cancel(struct health_check *check);

#endif
