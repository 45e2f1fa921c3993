#include "docctl/setup.h"

#include <ctype.h>
#include <pwd.h>
#include <string.h>

#include "daemon/config/audit.h"
#include "daemon/control/varlink/key_report.h"
#include "daemon/system/files.h"
#include "docctl/client.h"
#include "docctl/instance.h"

/* Undoes the \DDD of JSON text. A backslash that the path really had is followed by other bytes. */
static void unescape_path(char out[PATH_MAX], const char *text)
{
    size_t len = 0;

    for (; *text && len < PATH_MAX - 1; text++) {
        bool is_escape = *text == '\\' && strspn(text + 1, "0123456789") >= 3;
        int code = is_escape ? (text[1] - '0') * 100 + (text[2] - '0') * 10 + text[3] - '0' : 0;

        is_escape = code > 0 && code <= UINT8_MAX && !isprint(code);
        out[len++] = (char)(is_escape ? code : *text);
        text += is_escape ? 3 : 0;
    }
    out[len] = '\0';
}

static bool ask_daemon(struct setup *setup, struct docd_client *client)
{
    json_object *status = client_call(client, "GetStatus", json_object_new_object());
    json_object *state = json_get(status, "oscoreState");

    client_close(client);
    *setup = (struct setup){ .is_running = status != NULL,
                             .instance = (unsigned)json_get_int(state, "instance"),
                             .instance_count = (unsigned)json_get_int(state, "instanceCount"),
                             .keys = json_object_get(json_get(status, "keys")) };
    unescape_path(setup->state_directory, field(state, "directory"));
    json_object_put(status);
    return setup->is_running;
}

static bool read_files(struct setup *setup, struct error *error)
{
    struct config *config = instance_load_config(NULL, error);
    struct user reader;

    if (!config)
        return false;
    const struct sequence_settings *state = &config->resolver.state;

    text_format(setup->state_directory, sizeof setup->state_directory, "%s", state->directory);
    setup->instance = state->instance;
    setup->instance_count = state->instance_count;
    setup->keys = key_report(config, config_find_reader(config, &reader) ? &reader : NULL);
    config_unref(config);
    if (json_is_whole(setup->keys))
        return true;
    setup_close(setup);
    return fail(error, "out of memory");
}

/* A running daemon knows best: its file may have changed, or be another one. */
bool setup_open(struct setup *setup, struct error *error)
{
    struct docd_client client = { 0 };

    if (ask_daemon(setup, &client))
        return true;
    return client.absent ? read_files(setup, error) : fail(error, "%s", client.error.text);
}

void setup_close(struct setup *setup)
{
    json_object_put(setup->keys);
    setup->keys = NULL;
}

static bool is_repeat(json_object *sources, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (json_object_equal(json_at(sources, i), json_at(sources, index)))
            return true;
    return false;
}

bool setup_get_source(const struct setup *setup, const char *setting, size_t index,
                      char path[PATH_MAX])
{
    json_object *sources = json_get(setup->keys, "sources");

    for (size_t i = 0; i < json_count(sources); i++) {
        json_object *source = json_at(sources, i);

        if ((!setting || json_text_is(source, "setting", setting)) && !is_repeat(sources, i) &&
            index-- == 0) {
            unescape_path(path, field(source, "path"));
            return true;
        }
    }
    return false;
}

bool setup_has_source(const struct setup *setup, const char *path)
{
    char source[PATH_MAX];

    for (size_t i = 0; setup_get_source(setup, NULL, i, source); i++)
        if (path_is_same(source, path))
            return true;
    return false;
}

static const char *text_at(json_object *array, size_t index)
{
    const char *text = json_object_get_string(json_at(array, index));

    return text ? text : "";
}

bool setup_has_counter(const struct setup *setup, const char *name)
{
    json_object *counters = json_get(setup->keys, "counters");

    for (size_t i = 0; i < json_count(counters); i++)
        if (strcmp(text_at(counters, i), name) == 0)
            return true;
    return false;
}

bool setup_get_reader(json_object *keys, struct user *user)
{
    json_object *reader = json_get(keys, "reader"), *groups = json_get(reader, "groups");

    if (!reader)
        return false;
    *user = (struct user){ .uid = (uid_t)json_get_int(reader, "uid"),
                           .gid = (gid_t)json_get_int(reader, "gid") };
    for (size_t i = 0; i < json_count(groups) && i < COUNT_OF(user->groups); i++)
        user->groups[user->group_count++] = (gid_t)json_object_get_int64(json_at(groups, i));
    const struct passwd *entry = getpwuid(user->uid);

    if (entry)
        text_format(user->name, sizeof user->name, "%s", entry->pw_name);
    else
        text_format(user->name, sizeof user->name, "%u", user->uid);
    return true;
}

enum folder_use setup_find_use(const char *folder, struct user *reader)
{
    struct docd_client client = { 0 };
    struct setup setup;
    struct error error;
    enum folder_use use = FOLDER_UNRELATED;

    (void)ask_daemon(&setup, &client);
    if (setup_has_source(&setup, folder))
        use = FOLDER_OF_LISTENER;
    else if (path_is_under(folder, CONFIG_FOLDER) ||
             path_is_under(folder, instance_get()->state_directory))
        use = FOLDER_OF_DOCD;
    if (use != FOLDER_UNRELATED && !setup_get_reader(setup.keys, reader) &&
        !user_find(reader, CONFIG_UNIT_USER, &error))
        use = FOLDER_UNRELATED;
    setup_close(&setup);
    return use;
}

void setup_tell_of_skipped(void)
{
    struct docd_client client = { 0 };
    struct setup setup;

    (void)ask_daemon(&setup, &client);
    json_object *keys = setup.keys, *skipped = json_get(keys, "skipped");
    int64_t more = json_get_int(keys, "skippedCount") - (int64_t)json_count(skipped);

    for (size_t i = 0; i < json_count(skipped); i++)
        complain(EXIT_OK, "skipped %s", text_at(skipped, i));
    if (more > 0)
        complain(EXIT_OK, "skipped %" PRId64 " more", more);
    setup_close(&setup);
}
