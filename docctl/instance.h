/* The files of the daemon that this run of docctl is about: docd, or docd@NAME. */
#ifndef DOCD_DOCCTL_INSTANCE_H
#define DOCD_DOCCTL_INSTANCE_H

#include <limits.h>

#include "daemon/config/config.h"

struct instance {
    bool is_named;
    char unit[80]; /* as systemctl knows it */
    char socket[PATH_MAX];
    char config_file[128];
    char state_directory[128]; /* unless its configuration says otherwise */
};

/* name may be NULL. Call it before the others. */
bool instance_select(const char *name, struct error *error);
const struct instance *instance_get(void);
/* Selects a copy of what instance_get gave earlier. */
void instance_restore(const struct instance *instance);

/* Reads a configuration as the daemon would under systemd. NULL for path: the instance's own. */
struct config *instance_load_config(const char *path, struct error *error);

/* Whether we could write in a folder, after making it if need be. Sets errno if not. */
bool can_write_folder(const char *path);

#endif
