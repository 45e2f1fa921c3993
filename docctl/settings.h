/* From flags to a configuration, for asking a server without the daemon. */
#ifndef DOCD_DOCCTL_SETTINGS_H
#define DOCD_DOCCTL_SETTINGS_H

#include "daemon/config/config.h"
#include "docctl/flags.h"

/* Strings are borrowed. Start from a zeroed one. */
struct settings {
    struct config_setting items[GIVEN_MAX + 32];
    size_t count;
};

void settings_add(struct settings *settings, const char *section, const char *key,
                  const char *value, const char *origin);
/* Adds each given flag that stands for a setting; unless `only` is NULL, only for these keys. */
void settings_add_flags(struct settings *settings, const struct command *command,
                        const char *const *only);

/*
 * A configuration with that one upstream and nothing of this machine's. An OSCORE key shares the
 * daemon's counter unless StateDirectory= is set, and is refused if that cannot be done.
 */
struct config *settings_to_config(const struct settings *settings, const char *uri,
                                  struct error *error);

#endif
