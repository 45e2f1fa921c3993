#include "docctl/instance.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:"

enum { INSTANCE_NAME_MAX = 64 };

static struct instance selected;

bool instance_select(const char *name, struct error *error)
{
    const char *runtime = secure_getenv("DOCD_RUNTIME_DIR");
    const char *suffix = name ? name : "";
    const char *dash = name ? "-" : "";

    if (strlen(suffix) > INSTANCE_NAME_MAX || suffix[strspn(suffix, NAME_CHARACTERS)])
        return fail(error, "--instance takes the NAME of docd@NAME: letters, digits and ._-:");
    selected.is_named = name != NULL;
    text_format(selected.unit, sizeof selected.unit, "docd%s%s", name ? "@" : "", suffix);
    text_format(selected.config_file, sizeof selected.config_file, "/etc/docd/%s.conf",
                name ? name : "docd");
    text_format(selected.state_directory, sizeof selected.state_directory, "/var/lib/docd%s%s",
                dash, suffix);
    if (!name && runtime && *runtime)
        text_format(selected.socket, sizeof selected.socket, "%s/io.docd", runtime);
    else
        text_format(selected.socket, sizeof selected.socket, "/run/docd%s%s/io.docd", dash, suffix);
    return true;
}

const struct instance *instance_get(void)
{
    return &selected;
}

void instance_restore(const struct instance *instance)
{
    selected = *instance;
}

struct config *instance_load_config(const char *path, struct error *error)
{
    int level = log_get_level();

    if (!path && selected.is_named)
        path = selected.config_file;
    else if (path && strcmp(path, CONFIG_DEFAULT_PATH) == 0)
        path = NULL; /* which need not exist */
    if (setenv("STATE_DIRECTORY", selected.state_directory, 1) != 0) {
        fail(error, "out of memory");
        return NULL;
    }
    log_set_level(LOG_ERR); /* its remarks are for the daemon's log */
    struct config *config = config_load(path, error);
    log_set_level(level);
    return config;
}

bool can_write_folder(const char *path)
{
    char copy[PATH_MAX];
    char *folder = copy;

    text_format(copy, sizeof copy, "%s", path);
    while (access(folder, W_OK | X_OK) != 0) {
        if (errno != ENOENT || strcmp(folder, ".") == 0)
            return false;
        folder = dirname(folder);
    }
    return true;
}
