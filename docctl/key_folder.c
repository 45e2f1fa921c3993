#include "docctl/key_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/system/files.h"
#include "docctl/client.h"
#include "docctl/instance.h"

bool key_folder_find_setup(struct setup *setup, const struct command *command, struct error *error)
{
    const char *chosen = command_flag(command, "--folder");

    if (!setup_open(setup, error)) {
        *setup = (struct setup){ 0 };
        return chosen ||
               fail(error, "%s; --folder names the keys' folder without that", error->text);
    }
    if (chosen && !setup_has_source(setup, chosen)) {
        setup_close(setup);
        *setup = (struct setup){ 0 };
    }
    return chosen || setup->keys ||
           fail(error, "the running docd is too old to say where its keys are; restart it");
}

static bool choose_folder(const struct setup *setup, const char *setting, char path[PATH_MAX],
                          struct error *error)
{
    for (size_t i = 0; setup_get_source(setup, setting, i, path); i++)
        if (path_is_folder(path))
            return true;
    return fail(error,
                "%s has no folder for such keys: make one, add \"%s=FOLDER/\" to its [Listen] "
                "section, and reload; or give --instance or --folder",
                instance_get()->unit, setting);
}

static bool load(struct key_folder *folder, const char *path, const char *setting,
                 struct error *error)
{
    struct security *keys = &folder->keys;
    struct key_set *sets[] = { &keys->oscore.set, &keys->edhoc.set, &keys->psk.set };
    int level = log_get_level();

    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i]->is_rereading = sets[i]->keeps_twins = true;
    log_set_level(LOG_ERR); /* its remarks are for the daemon's log */
    bool ok = strcmp(setting, "EDHOC") == 0
                  ? edhoc_keys_load(&keys->edhoc, path, error)
                  : (strcmp(setting, "PSK") == 0 ? psk_keys_load(&keys->psk, path, error)
                                                 : oscore_keys_load(&keys->oscore, path, error));

    log_set_level(level);
    return ok;
}

/* The gateway's key may be named apart from the folder. */
static bool find_gateway_key(struct key_folder *folder, struct error *error)
{
    char path[PATH_MAX];
    bool ok = true, is_wanted = folder->keys.edhoc.own_count == 0;

    for (size_t i = 0; ok && setup_get_source(&folder->setup, "EDHOC", i, path); i++)
        if (text_ends_with(path, EDHOC_OWN_SUFFIX) ||
            (is_wanted && !path_is_same(path, folder->path)))
            ok = load(folder, path, "EDHOC", error);
    return ok;
}

bool key_folder_open_path(struct key_folder *folder, const struct setup *setup, const char *path,
                          const char *setting, struct error *error)
{
    struct user reader;

    *folder = (struct key_folder){
        .access = access_for(setup_get_reader(setup->keys, &reader) ? &reader : NULL),
        .lock_fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK),
    };
    text_format(folder->path, sizeof folder->path, "%s", path);
    if (folder->lock_fd < 0)
        return fail(error, "%s: %s", path, strerror(errno));
    (void)flock(folder->lock_fd, LOCK_EX); /* NFS locks no folders */
    if (load(folder, path, setting, error))
        return true;
    key_folder_close(folder);
    return false;
}

bool key_folder_open(struct key_folder *folder, const struct command *command, const char *setting,
                     struct error *error)
{
    const char *chosen = command_flag(command, "--folder");
    char path[PATH_MAX];
    struct setup setup;

    if (!key_folder_find_setup(&setup, command, error))
        return false;
    if (!(chosen ? path_is_folder(chosen) || fail(error, "%s is not a folder", chosen)
                 : choose_folder(&setup, setting, path, error)) ||
        !key_folder_open_path(folder, &setup, chosen ? chosen : path, setting, error)) {
        setup_close(&setup);
        return false;
    }
    folder->setup = setup;
    if (strcmp(setting, "EDHOC") != 0 || find_gateway_key(folder, error))
        return true;
    key_folder_close(folder);
    return false;
}

bool key_folder_read_all_edhoc(struct key_folder *folder, struct error *error)
{
    struct edhoc_keys *keys = &folder->keys.edhoc;
    size_t own_count = keys->own_count;
    char path[PATH_MAX];

    for (size_t i = 0; setup_get_source(&folder->setup, "EDHOC", i, path); i++)
        if (!path_is_same(path, folder->path) && !load(folder, path, "EDHOC", error))
            return false;
    return keys->own_count == own_count ||
           fail(error, "%s has another gateway key; keep the keys of one docd in one folder",
                keys->own[own_count].key.path);
}

void key_folder_close(struct key_folder *folder)
{
    security_fini(&folder->keys);
    setup_close(&folder->setup);
    close(folder->lock_fd);
}

static bool write_gateway_key(struct key_folder *folder, const struct edhoc_values *values,
                              struct error *error)
{
    struct key_text file;
    struct new_files files;

    edhoc_values_own_path(values, folder->path, file.path);
    edhoc_values_write(values, EDHOC_FILE_OWN, file.text);
    new_files_begin(&files);
    bool ok = new_files_add(&files, file.path, file.text, folder->access, error);

    explicit_bzero(file.text, sizeof file.text);
    if (!new_files_end(&files, ok, error))
        return false;
    complain(EXIT_OK, "wrote %s, the gateway's private key; keep a backup of it", file.path);
    return load(folder, file.path, "EDHOC", error) && edhoc_keys_settle(&folder->keys.edhoc, error);
}

bool key_folder_add_gateway_key(struct key_folder *folder, uint8_t id, struct error *error)
{
    struct edhoc_values values = { 0 };
    bool ok =
        edhoc_values_make_gateway(&values, id, error) && write_gateway_key(folder, &values, error);

    explicit_bzero(&values, sizeof values);
    return ok;
}

bool key_folder_save_gateway_keys(struct key_folder *folder, struct error *error)
{
    const struct edhoc_keys *keys = &folder->keys.edhoc;
    struct edhoc_values values = { 0 };
    bool ok = edhoc_keys_settle(&folder->keys.edhoc, error);

    for (size_t i = 0; ok && i < keys->own_count; i++) {
        edhoc_values_set_gateway(&values, &keys->own[i]);
        ok = keys->own[i].has_own_file || write_gateway_key(folder, &values, error);
    }
    explicit_bzero(&values, sizeof values);
    return ok;
}

/* Loading passed over a bad one, and it may be the key that the fleet trusts. */
static bool check_own_file(void *user, const char *path, struct error *error)
{
    struct edhoc_values values;
    bool ok = !text_ends_with(path, EDHOC_OWN_SUFFIX) ||
              (edhoc_values_read(&values, path, error) &&
               (values.of[EDHOC_GATEWAY_SECRET].given ||
                fail(error, "%s: gateway_private_key is missing", path)));

    (void)user;
    explicit_bzero(&values, sizeof values);
    return ok;
}

static bool check_no_device(void *user, const char *path, struct error *error)
{
    (void)user;
    return !text_ends_with(path, ".gateway.edhoc") ||
           fail(error,
                "the gateway has a key already, by %s, but no file that can be read holds it; "
                "restore it, or run this as root",
                path);
}

const struct edhoc_own_key *key_folder_need_gateway_key(struct key_folder *folder,
                                                        struct error *error)
{
    const struct edhoc_keys *keys = &folder->keys.edhoc;

    if (!folder_each(folder->path, check_own_file, NULL, error))
        return NULL;
    bool ok = keys->own_count > 0 ? key_folder_save_gateway_keys(folder, error)
                                  : folder_each(folder->path, check_no_device, NULL, error) &&
                                        key_folder_add_gateway_key(folder, FIRST_GATEWAY_ID, error);

    return ok && (keys->own_count > 0 || fail(error, "cannot read the gateway's new key"))
               ? &keys->own[keys->own_count - 1]
               : NULL;
}

enum exit_code key_folder_reload(const struct setup *setup, struct error *error)
{
    struct docd_client client = { 0 };

    if (!setup->is_running)
        return EXIT_OK;
    json_object *reply = client_call(&client, "Reload", json_object_new_object());

    client_close(&client);
    *error = client.error;
    if (!reply)
        return client.code;
    json_object_put(reply);
    setup_tell_of_skipped();
    return EXIT_OK;
}
