#include "daemon/system/privileges.h"

#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/keys/rivals.h"
#include "daemon/system/files.h"
#include "daemon/system/user.h"

static bool uses_oscore(const struct config *config)
{
    for (size_t i = 0; i < config->listener_count; i++)
        if (scheme_traits(config->listeners[i].uri.scheme) & TRAIT_COAP)
            return true; /* its keys may come with a reload */
    for (size_t i = 0; i < config->upstream_count; i++)
        if (config->upstreams[i].security.oscore.count)
            return true;
    return false;
}

/* A failure here only makes OSCORE keys unusable, and their first use says so again. */
static void prepare_state(const struct user *user, const char *directory)
{
    struct error error = { "out of memory" };
    char *folder = path_join(directory, STATE_FOLDER);

    if (!folder || !user_take_folder(user, folder, 0700, "*", &error) ||
        !user_take_folder(user, directory, 0755, "", &error))
        log_line(LOG_WARNING, "StateDirectory=: %s", error.text);
    free(folder);
}

/* The user may not write to the key files, so their first use could not mark them. */
static void mark_keys(const struct config *config)
{
    const struct sequence_settings *state = &config->resolver.state;
    char name[STATE_NAME_LEN + 1];
    struct error error;
    unsigned instance;

    for (size_t i = 0; i < config->upstream_count; i++) {
        const struct oscore_keys *keys = &config->upstreams[i].security.oscore;

        if (keys->count == 0 || !state_name(&keys->items->context, name))
            continue;
        struct own_counter own = { .directory = state->directory,
                                   .name = name,
                                   .key_path = keys->items->path,
                                   .instance = state->instance };

        (void)state_peek(state->directory, name, &instance, &own.next);
        if (rivals_check(&own, NULL, &error))
            (void)rivals_mark_key(&own);
    }
}

bool privileges_drop(const struct config *config, struct error *error)
{
    const struct resolver_config *settings = &config->resolver;
    struct user user;

    if (!settings->user)
        return true;
    if (!user_find(&user, settings->user, error) ||
        !user_take_folder(&user, settings->runtime_directory, 0755, "nss*", error))
        return false;
    if (uses_oscore(config) || settings->save_cache)
        prepare_state(&user, settings->state.directory);
    mark_keys(config);
    return user_become(&user, error);
}
