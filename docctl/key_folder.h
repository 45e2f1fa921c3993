/* The folder of devices' keys that "docctl device" and "docctl gateway-key" work on. */
#ifndef DOCD_DOCCTL_KEY_FOLDER_H
#define DOCD_DOCCTL_KEY_FOLDER_H

#include "daemon/config/security.h"
#include "docctl/flags.h"
#include "docctl/key_values.h"
#include "docctl/new_files.h"
#include "docctl/output.h"
#include "docctl/setup.h"

struct key_folder {
    struct setup setup; /* zeroed if --folder names one that no daemon here uses */
    char path[PATH_MAX];
    int lock_fd;
    struct file_access access; /* for new files */
    struct security keys;      /* those of the setting, with copies, but without bad files */
};

/* The daemon's set-up. With --folder, only if the daemon uses that folder. */
bool key_folder_find_setup(struct setup *setup, const struct command *command, struct error *error);

/*
 * Locks and reads --folder, or else the first folder that a listener names with this setting, such
 * as "EDHOC". Close it only after success.
 */
bool key_folder_open(struct key_folder *folder, const struct command *command, const char *setting,
                     struct error *error);
/* The same for one file or folder. It has no set-up of its own. */
bool key_folder_open_path(struct key_folder *folder, const struct setup *setup, const char *path,
                          const char *setting, struct error *error);
/* Adds the devices of the daemon's other EDHOC= settings. Fails if they bring a gateway key. */
bool key_folder_read_all_edhoc(struct key_folder *folder, struct error *error);
void key_folder_close(struct key_folder *folder);

/* Gives each of the gateway's EDHOC keys that lives in devices' files a file of its own. */
bool key_folder_save_gateway_keys(struct key_folder *folder, struct error *error);
/* The same, but it first makes a key for a gateway that has none. Returns the newest, or NULL. */
const struct edhoc_own_key *key_folder_need_gateway_key(struct key_folder *folder,
                                                        struct error *error);
/* Writes the file of a new key, and reads it. */
bool key_folder_add_gateway_key(struct key_folder *folder, uint8_t id, struct error *error);

/* Reloads a running daemon, and names the keys that it skipped. It does not complain. */
enum exit_code key_folder_reload(const struct setup *setup, struct error *error);

#endif
