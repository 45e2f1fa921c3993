#include "docctl/settings.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#include "docctl/counter_guard.h"
#include "docctl/instance.h"
#include "docctl/setup.h"

#define OTHER_WAYS                                                                                 \
    "A second counter for a key that docd uses would repeat nonces. Run this as root, or leave "   \
    "out @URI. For a key that no docd uses, give --state-directory DIR, the same one every time"

struct daemon_state {
    struct setup setup;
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

static bool share_daemon_state(struct settings *settings, struct daemon_state *state,
                               struct error *error)
{
    struct setup *setup = &state->setup;

    if (!setup_open(setup, error))
        return fail(error, "cannot tell where docd keeps its OSCORE state (%s). " OTHER_WAYS,
                    error->text);
    setup_close(setup);
    if (!can_write_folder(setup->state_directory))
        return fail(error, "cannot write docd's OSCORE state in %s (%s). " OTHER_WAYS,
                    setup->state_directory, strerror(errno));
    text_format(state->instance, sizeof state->instance, "%u/%u", setup->instance,
                setup->instance_count);
    settings_add(settings, "Resolver", "StateDirectory", setup->state_directory, "docd's state");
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
    bool is_chosen = has_key(&all, "StateDirectory");

    if (!is_chosen) {
        config_unref(config);
        if (!share_daemon_state(&all, &state, error))
            return NULL;
        config = config_from_settings(all.items, all.count, error);
    }
    if (config && counter_guard_check(config, is_chosen, error))
        return config;
    config_unref(config);
    return NULL;
}
