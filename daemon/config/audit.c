#include "daemon/config/audit.h"

#include "daemon/base/log.h"
#include "daemon/system/files.h"

const struct security *config_security(const struct config *config, size_t index)
{
    if (!config || index >= config->upstream_count + config->listener_count)
        return NULL;
    return index < config->upstream_count
               ? &config->upstreams[index].security
               : &config->listeners[index - config->upstream_count].security;
}

/* Every set of every section; NULL past the last. */
static const struct key_set *get_set(const struct config *config, size_t index)
{
    const struct security *security = config_security(config, index / SECURITY_SETS);

    return security ? security_set(security, index % SECURITY_SETS) : NULL;
}

size_t config_count_skipped(const struct config *config)
{
    const struct key_set *set;
    size_t count = 0;

    for (size_t i = 0; (set = get_set(config, i)); i++)
        count += set->fault_count;
    return count;
}

const char *config_skipped(const struct config *config, size_t index)
{
    const struct key_set *set;

    for (size_t i = 0; index < KEY_FAULTS_KEPT && (set = get_set(config, i)); i++) {
        if (index < set->fault_count)
            return set->faults[index];
        index -= set->fault_count;
    }
    return NULL;
}

const struct oscore_key *config_find_counted_key(const struct config *config, bool is_volatile)
{
    const struct security *security;

    for (size_t i = 0; (security = config_security(config, i)); i++) {
        for (size_t k = 0; k < security->oscore.count; k++)
            if (security->oscore.items[k].is_volatile == is_volatile)
                return &security->oscore.items[k];
        /* In a group, only the gateway counts its messages. */
        for (size_t k = 0; k < security->group.count && !security->group.for_upstream; k++)
            if (security->group.items[k].sender.is_volatile == is_volatile)
                return &security->group.items[k].sender;
    }
    return NULL;
}

bool config_check_secret_lengths(const struct config *config, struct error *error)
{
    const struct key_set *set;
    const char *first = NULL;
    size_t count = 0;

    for (size_t i = 0; (set = get_set(config, i)); i++)
        for (size_t k = 0; k < set->count; k++)
            if (key_set_flags(set, k)->is_short && count++ == 0)
                first = key_set_path(set, k);
    if (!first)
        return true;
    fail(error, "%s: the secret is shorter than %d bytes, so it may be guessed from a recording",
         first, KEY_SECRET_LEN_ADVISED);
    return count > 1 && fail(error, "%s (as are %zu more)", error->text, count - 1);
}

/* A key on a disk with its state in memory is refused when it is used. This pair may be a trial. */
bool config_check_state_lasts(const struct config *config, struct error *error)
{
    const struct oscore_key *key = config_find_counted_key(config, true);
    const char *directory = config->resolver.state.directory;

    return !key || !path_is_in_memory(directory) ||
           fail(error,
                "%s and its OSCORE state in %s are both on tmpfs: if the key comes back after a "
                "reboot, nonces repeat",
                key->path, directory);
}

void config_warn_of_keys(const struct config *config)
{
    struct error error;

    if (!config_check_secret_lengths(config, &error))
        log_line(LOG_WARNING, "%s; make a new key with \"docctl keygen\"", error.text);
    if (!config_check_state_lasts(config, &error))
        log_line(LOG_WARNING, "%s; use EDHOC=, which needs no state", error.text);
}

bool config_find_reader(const struct config *config, struct user *user)
{
    struct error error;

    if (config->resolver.user)
        return user_find(user, config->resolver.user, &error);
    return config->path && path_is_under(config->path, CONFIG_FOLDER) &&
           user_find(user, CONFIG_UNIT_USER, &error);
}
