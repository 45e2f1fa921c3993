/* The table of settings. A new one needs a row there, a field in config.h and a manual entry. */
#ifndef DOCD_CONFIG_SETTINGS_H
#define DOCD_CONFIG_SETTINGS_H

#include "daemon/config/values.h"

enum section_kind {
    SECTION_RESOLVER,
    SECTION_LISTEN,
    SECTION_UPSTREAM,
    SECTION_LINK,
    SECTION_KINDS
};

enum setting_flag {
    SETTING_LIST = 1 << 0,        /* repeats add up; otherwise the last one counts */
    SETTING_ONCE = 1 << 1,        /* a repeat is a mistake */
    SETTING_KEEPS_EMPTY = 1 << 2, /* an empty value means "none", not "the default" */
    SETTING_EARLY = 1 << 3,       /* it decides which of the others apply */
};

struct setting {
    enum section_kind section;
    const char *key;
    value_fn *parse;
    size_t offset;  /* of its field in the section's struct */
    unsigned needs; /* the traits that the section's scheme must have */
    unsigned flags;
};

const char *section_name(enum section_kind kind);

/* These ignore letter case, and suggest what was meant when they fail. */
bool section_find(const char *name, enum section_kind *kind, struct error *error);
const struct setting *setting_find(enum section_kind section, const char *key, struct error *error);

#endif
