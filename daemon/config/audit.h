/* What is amiss with the keys of a configuration that loads. */
#ifndef DOCD_CONFIG_AUDIT_H
#define DOCD_CONFIG_AUDIT_H

#include "daemon/config/config.h"
#include "daemon/system/user.h"

#define CONFIG_FOLDER "/etc/docd"
#define CONFIG_UNIT_USER "docd"

/* Those of the upstreams, then of the listeners; NULL past the last, and for a NULL config. */
const struct security *config_security(const struct config *config, size_t index);

/* How many key files, or lines of PSKs, were skipped; and why the first few were, then NULL. */
size_t config_count_skipped(const struct config *config);
const char *config_skipped(const struct config *config, size_t index);

/* The first key that needs OSCORE state and is, or is not, lost at a reboot; or NULL. */
const struct oscore_key *config_find_counted_key(const struct config *config, bool is_volatile);

/* Each fails with what it finds. */
bool config_check_secret_lengths(const struct config *config, struct error *error);
bool config_check_state_lasts(const struct config *config, struct error *error);
/* Logs the findings of both. */
void config_warn_of_keys(const struct config *config);

/* Who will read the keys: User=, or for a file in /etc/docd the units' user. False if unknown. */
bool config_find_reader(const struct config *config, struct user *user);

#endif
