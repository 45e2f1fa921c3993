#include "docctl/counter_guard.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/config/audit.h"
#include "daemon/keys/rivals.h"
#include "daemon/system/files.h"
#include "docctl/instance.h"
#include "docctl/setup.h"

enum { EXCUSED_MAX = 8 };

struct survey {
    struct own_counter own;
    bool is_daemons_key; /* a daemon counts for it in our directory */
    /* Directories that we need not see, as their daemons are known to have other keys. */
    char excused_paths[EXCUSED_MAX][PATH_MAX];
    const char *excused[EXCUSED_MAX + 1];
    size_t excused_count;
};

/* No daemon of another user can have read such a file. */
static bool is_private(const char *path)
{
    struct stat file;

    return stat(path, &file) == 0 && file.st_uid == geteuid() && !(file.st_mode & 077);
}

static bool judge_daemon(struct survey *survey, const struct setup *setup, struct error *error)
{
    struct own_counter own = survey->own;
    const char *directory = setup->state_directory;

    if (setup_has_counter(setup, own.name)) {
        survey->is_daemons_key = path_is_same(directory, own.directory);
        return survey->is_daemons_key ||
               fail(error,
                    "for %s the key already has a counter, %s/" STATE_FOLDER "/%s, and a second "
                    "would repeat nonces; use that one, with --instance or --state-directory, or "
                    "leave out @URI",
                    instance_get()->unit, directory, own.name);
    }
    if (setup->keys && survey->excused_count < EXCUSED_MAX) {
        char *copy = survey->excused_paths[survey->excused_count];

        text_format(copy, PATH_MAX, "%s", directory);
        survey->excused[survey->excused_count++] = copy;
    }
    own.must_see_everything = own.must_see_everything && !setup->keys;
    return rivals_check_directory(&own, directory, error);
}

/* A daemon whose configuration we cannot read may have the key. */
static bool check_selected(struct survey *survey, struct error *error)
{
    struct setup setup;
    struct error ignored;

    if (!setup_open(&setup, &ignored))
        return true;
    bool ok = judge_daemon(survey, &setup, error);

    setup_close(&setup);
    return ok;
}

static bool check_daemons(struct survey *survey, struct error *error)
{
    const struct instance selected = *instance_get();
    struct error ignored;
    glob_t found = { 0 };
    bool ok = check_selected(survey, error);

    if (ok && selected.is_named)
        ok = !instance_select(NULL, &ignored) || check_selected(survey, error);
    (void)glob(CONFIG_FOLDER "/*.conf", 0, NULL, &found);
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        char *path = found.gl_pathv[i];

        if (strcmp(path, selected.config_file) == 0 || strcmp(path, CONFIG_DEFAULT_PATH) == 0)
            continue;
        *strrchr(path, '.') = '\0';
        ok = !instance_select(strrchr(path, '/') + 1, &ignored) || check_selected(survey, error);
    }
    globfree(&found);
    instance_restore(&selected);
    return ok;
}

/*
 * A daemon with its own -c FILE leaves no trace but its mark on the key. So a counter is started
 * unasked only for a key that any daemon which read it could have marked.
 */
static bool check_first_use(const struct survey *survey, struct error *error)
{
    const struct own_counter *own = &survey->own;

    return survey->is_daemons_key || (is_private(own->key_path) && rivals_mark_key(own)) ||
           fail(error,
                "the key has no counter in %s, and docctl cannot tell whether it has one "
                "elsewhere; give --state-directory with the directory of whoever uses the key",
                own->directory);
}

bool counter_guard_check(const struct config *config, bool is_chosen, struct error *error)
{
    const struct oscore_key *key = &config->upstreams[0].security.oscore.items[0];
    char name[STATE_NAME_LEN + 1];
    struct survey survey = { .own = { .directory = config->resolver.state.directory,
                                      .name = name,
                                      .key_path = key->path,
                                      .instance = config->resolver.state.instance,
                                      .must_see_everything = !is_private(key->path) } };
    unsigned instance;

    if (!state_name(&key->context, name))
        return fail(error, "out of memory");
    bool is_new = !state_peek(survey.own.directory, name, &instance, &survey.own.next);

    return (check_daemons(&survey, error) && rivals_check(&survey.own, survey.excused, error) &&
            (is_chosen || !is_new || check_first_use(&survey, error))) ||
           fail_within(error, "%s", key->path);
}
