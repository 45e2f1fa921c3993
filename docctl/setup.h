/* Where a daemon keeps its keys and its state: as it says itself, or else as its files do. */
#ifndef DOCD_DOCCTL_SETUP_H
#define DOCD_DOCCTL_SETUP_H

#include <limits.h>

#include "daemon/system/user.h"
#include "daemon/text/json.h"

struct setup {
    bool is_running;
    char state_directory[PATH_MAX];
    unsigned instance, instance_count;
    json_object *keys; /* a KeyStatus; NULL from a running docd that is too old to give one */
};

/* Of the selected instance. Close it only after success. */
bool setup_open(struct setup *setup, struct error *error);
void setup_close(struct setup *setup);

/* The files and folders that listeners name with a setting (any, for NULL), each once. */
bool setup_get_source(const struct setup *setup, const char *setting, size_t index,
                      char path[PATH_MAX]);
bool setup_has_source(const struct setup *setup, const char *path);
/* Whether an upstream has the OSCORE key whose state has this name. */
bool setup_has_counter(const struct setup *setup, const char *name);

/* Who reads the keys, from a KeyStatus. False if it does not say. */
bool setup_get_reader(json_object *keys, struct user *user);

enum folder_use { FOLDER_UNRELATED, FOLDER_OF_DOCD, FOLDER_OF_LISTENER };

/* Whether docd is likely to read what is put into a folder, and if so as whom. It reads no key. */
enum folder_use setup_find_use(const char *folder, struct user *reader);

/* Says on standard error which keys the running daemon skipped. */
void setup_tell_of_skipped(void);

#endif
