/* The verbs of docctl. Each has a file of its own. */
#ifndef DOCD_DOCCTL_VERBS_H
#define DOCD_DOCCTL_VERBS_H

#include "docctl/flags.h"
#include "docctl/output.h"

struct verb {
    const char *name;
    const char *arguments, *summary, *help;
    size_t words_min, words_max;
    unsigned flag_groups; /* beside the general ones */
    enum exit_code (*run)(const struct command *command);
};

extern const struct verb verb_query, verb_status, verb_health, verb_devices, verb_statistics,
    verb_show_cache, verb_flush_caches, verb_monitor, verb_log_level, verb_reload, verb_doctor,
    verb_keygen, verb_device, verb_gateway_key, verb_discover, verb_link, verb_resolvconf;

#endif
