#include "docctl/settings.h"

#include <assert.h>
#include <errno.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "daemon/keys/state.h"
#include "docctl/client.h"
#include "docctl/instance.h"

#define OTHER_WAYS                                                                                 \
    "A second counter for a key that docd uses would repeat nonces. Run this as root, or leave "   \
    "out @URI. For a key that no docd uses, give --state-directory DIR, the same one every time"

struct daemon_state {
    char directory[PATH_MAX];
    char instance[32];
};

void settings_add(struct settings *settings, const char *section, const char *key,
                  const char *value, const char *origin)
{
    assert(settings->count < COUNT_OF(settings->items));
    settings->items[settings->count++] = (struct config_setting){ section, key, value, origin };
}

static bool is_among(const char *key, const char *const *keys)
{
    while (*keys && strcmp(*keys, key) != 0)
        keys++;
    return *keys != NULL;
}

void settings_add_flags(struct settings *settings, const struct command *command,
                        const char *const *only)
{
    for (size_t i = 0; i < command->given_count; i++) {
        const struct flag *flag = command->given[i].flag;
        if (flag->key && (!only || is_among(flag->key, only)))
            settings_add(settings, flag->section, flag->key, command->given[i].value, flag->name);
    }
}

static void set_state(struct daemon_state *state, const char *directory, int64_t instance,
                      int64_t count)
{
    text_format(state->directory, sizeof state->directory, "%s", directory);
    text_format(state->instance, sizeof state->instance, "%" PRId64 "/%" PRId64, instance, count);
}

static bool read_state_from_config(struct daemon_state *state, struct error *error)
{
    struct config *config = instance_load_config(NULL, error);

    if (!config)
        return false;
    const struct sequence_settings *own = &config->resolver.state;
    set_state(state, own->directory, own->instance, own->instance_count);
    config_unref(config);
    return true;
}

/* A running daemon knows best: its file may have changed, or be another one. */
static bool find_daemon_state(struct daemon_state *state, struct error *error)
{
    struct client client = { 0 };
    json_object *status = client_call(&client, "GetStatus", json_object_new_object());
    json_object *own = json_get(status, "oscoreState");

    client_close(&client);
    if (!status)
        return client.absent ? read_state_from_config(state, error)
                             : fail(error, "%s", client.error.text);
    set_state(state, field(own, "directory"), json_get_int(own, "instance"),
              json_get_int(own, "instanceCount"));
    json_object_put(status);
    /* What JSON had to escape is no longer the path. */
    return !strchr(state->directory, '\\') || fail(error, "its path is not plain ASCII");
}

static bool share_daemon_state(struct settings *settings, struct daemon_state *state,
                               struct error *error)
{
    struct error cause;

    if (!find_daemon_state(state, &cause))
        return fail(error, "cannot tell where docd keeps its OSCORE state (%s). " OTHER_WAYS,
                    cause.text);
    if (!can_write_folder(state->directory))
        return fail(error, "cannot write docd's OSCORE state in %s (%s). " OTHER_WAYS,
                    state->directory, strerror(errno));
    settings_add(settings, "Resolver", "StateDirectory", state->directory, "docd's state");
    settings_add(settings, "Resolver", "Instance", state->instance, "docd's state");
    return true;
}

static bool has_key(const struct settings *settings, const char *key)
{
    for (size_t i = 0; i < settings->count; i++)
        if (strcmp(settings->items[i].key, key) == 0)
            return true;
    return false;
}

/* Catches a forgotten --instance, and a --state-directory for a key that a daemon has used. */
static bool check_single_counter(const struct config *config, struct error *error)
{
    const struct oscore_key *key = &config->upstreams[0].security.oscore.items[0];
    char name[STATE_NAME_LEN + 1];
    char path[PATH_MAX];
    glob_t found = { 0 };

    if (!state_name(&key->context, name))
        return fail(error, "out of memory");
    text_format(path, sizeof path, "%s/" STATE_FOLDER "/%s", config->resolver.state.directory,
                name);
    if (access(path, F_OK) == 0)
        return true;
    text_format(path, sizeof path, "/var/lib/docd*/" STATE_FOLDER "/%s", name);
    bool single = glob(path, 0, NULL, &found) != 0 ||
                  fail(error,
                       "%s already has a counter, %s, and a second would repeat nonces; "
                       "use that one, with --instance or --state-directory",
                       key->path, found.gl_pathv[0]);
    globfree(&found);
    return single;
}

struct config *settings_to_config(const struct settings *settings, const char *uri,
                                  struct error *error)
{
    struct settings all = *settings;
    struct daemon_state state;

    settings_add(&all, "Upstream", "URI", uri, uri);
    settings_add(&all, "Resolver", "HostsFile", "", "docctl");
    settings_add(&all, "Resolver", "Search", "", "docctl");
    settings_add(&all, "Resolver", "NDots", "1", "docctl");

    /* Mistakes in the flags come first, before anything about state. */
    struct config *config = config_from_settings(all.items, all.count, error);
    if (!config || !has_key(&all, "OSCORE"))
        return config;
    if (!has_key(&all, "StateDirectory")) {
        config_unref(config);
        if (!share_daemon_state(&all, &state, error))
            return NULL;
        config = config_from_settings(all.items, all.count, error);
    }
    if (config && check_single_counter(config, error))
        return config;
    config_unref(config);
    return NULL;
}
