/* Settings as they were written, before their values are read: the syntax, and nothing more. */
#ifndef DOCD_CONFIG_SOURCE_H
#define DOCD_CONFIG_SOURCE_H

#include <sys/queue.h>

#include "daemon/config/settings.h"

struct entry {
    TAILQ_ENTRY(entry) link;
    const struct setting *setting;
    char *origin; /* "file:line" */
    char *value;
};

/* Only the entries that count are kept: not those that a later one replaced or reset. */
struct section {
    TAILQ_HEAD(, entry) entries;
    size_t entry_count;
    char *origin; /* NULL for settings from a command line */
};

/* Starts zeroed, and must not move. */
struct source {
    struct section resolver; /* all [Resolver] sections make one */
    struct section listeners[CONFIG_LISTENERS_MAX], upstreams[CONFIG_UPSTREAMS_MAX];
    struct section links[CONFIG_LINKS_MAX];
    size_t listener_count, upstream_count, link_count;
};

/* Adds the file, unless it is optional and missing, and then path.d/NAME.conf. */
bool source_read(struct source *source, const char *path, bool optional, struct error *error);
bool source_add_setting(struct source *source, const struct config_setting *setting,
                        struct error *error);
void source_fini(struct source *source);

/* The last entry with this key, or NULL. */
const struct entry *section_entry(const struct section *section, const char *key);
/* Where that entry is, or else the section. */
const char *section_origin(const struct section *section, const char *key);

#endif
