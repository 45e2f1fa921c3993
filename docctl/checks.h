/* The checks of docctl doctor, and how they report. */
#ifndef DOCD_DOCCTL_CHECKS_H
#define DOCD_DOCCTL_CHECKS_H

#include "docctl/asker.h"

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED,
    VERDICT_WARNING,
    VERDICT_PROBLEM, /* in the set-up */
    VERDICT_OUTAGE,
};

struct doctor {
    bool as_json;
    enum exit_code code;
    size_t finding_count;
    const char *check; /* the one that is running */

    struct asker daemon;   /* its status is NULL if it does not answer */
    struct config *config; /* NULL if it cannot be read */
    const char *config_file;
};

/* Reports a finding of the running check. `fix` may be NULL. */
void finding(struct doctor *doctor, enum verdict verdict, const char *fix, const char *format, ...)
    PRINTF_LIKE(4);

/* The listeners of the running daemon, or else those configured. False past the last. */
bool doctor_get_listener(const struct doctor *doctor, size_t index, struct uri *uri);

/* Whether it serves devices, and nothing shows that this machine's programs are to use it. */
bool doctor_sees_only_a_gateway(const struct doctor *doctor);

void check_nsswitch(struct doctor *doctor);
void check_resolv_conf(struct doctor *doctor);
void check_search(struct doctor *doctor);
void check_listeners(struct doctor *doctor);
void check_clock(struct doctor *doctor);
void check_keys(struct doctor *doctor);
void check_state(struct doctor *doctor);
void check_gateway(struct doctor *doctor);
void check_upstreams(struct doctor *doctor);

/* Whether every server that /etc/resolv.conf names is this daemon. */
bool resolv_conf_names_docd(const struct doctor *doctor);

#endif
