#include "daemon/control/varlink/key_report.h"

#include "daemon/config/audit.h"
#include "daemon/keys/state.h"

static json_object *describe_sources(const struct config *config)
{
    json_object *out = json_object_new_array();

    for (size_t i = 0; i < config->listener_count * SECURITY_SETS; i++) {
        const struct key_set *set =
            security_set(&config->listeners[i / SECURITY_SETS].security, i % SECURITY_SETS);

        for (size_t k = 0; k < set->source_count; k++) {
            json_object *source = json_object_new_object();

            json_add_text(source, "setting", set->kind->name);
            json_add_text(source, "path", set->sources[k]);
            json_add(out, NULL, source);
        }
    }
    return out;
}

static json_object *describe_skipped(const struct config *config)
{
    json_object *out = json_object_new_array();
    const char *why;

    for (size_t i = 0; (why = config_skipped(config, i)); i++)
        json_add_text(out, NULL, why);
    return out;
}

static json_object *describe_counters(const struct config *config)
{
    json_object *out = json_object_new_array();
    char name[STATE_NAME_LEN + 1];

    for (size_t i = 0; i < config->upstream_count; i++) {
        const struct oscore_keys *keys = &config->upstreams[i].security.oscore;

        if (keys->count > 0)
            json_add(out, NULL,
                     state_name(&keys->items->context, name) ? json_object_new_string(name) : NULL);
    }
    return out;
}

static json_object *describe_user(const struct user *user)
{
    json_object *out = json_object_new_object(), *groups = json_object_new_array();

    for (size_t i = 0; i < user->group_count; i++)
        json_add_int(groups, NULL, user->groups[i]);
    json_add_int(out, "uid", user->uid);
    json_add_int(out, "gid", user->gid);
    json_add(out, "groups", groups);
    return out;
}

json_object *key_report(const struct config *config, const struct user *reader)
{
    json_object *out = json_object_new_object();

    if (reader)
        json_add(out, "reader", describe_user(reader));
    json_add(out, "sources", describe_sources(config));
    json_add_int(out, "skippedCount", config_count_skipped(config));
    json_add(out, "skipped", describe_skipped(config));
    json_add(out, "counters", describe_counters(config));
    return out;
}
