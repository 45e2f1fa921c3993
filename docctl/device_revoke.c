/* docctl device revoke: as much as can be done, whatever else fails. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/keys/key_file.h"
#include "daemon/system/files.h"
#include "docctl/device.h"
#include "docctl/key_folder.h"

struct revocation {
    const struct device_names *names;
    bool *is_found; /* for each name */
    enum exit_code code;

    /* The file or folder at hand. */
    struct key_folder folder;
    const struct key_set *set;
    bool renames; /* in place of deleting */
};

static bool note_name(struct revocation *revocation, const char *name)
{
    const char *const *found = device_names_find(revocation->names, name);

    if (found)
        revocation->is_found[found - revocation->names->items] = true;
    return found != NULL;
}

static bool is_file_named(struct revocation *revocation, const char *path)
{
    char name[NAME_MAX + 1];
    size_t len;
    const char *start = key_file_device_name(path, &len);

    text_format(name, sizeof name, "%.*s", (int)len, start);
    return note_name(revocation, name);
}

static void report(struct revocation *revocation, const struct error *error)
{
    revocation->code = complain(EXIT_USAGE, "not revoked: %s", error->text);
}

static void remove_file(struct revocation *revocation, const char *path)
{
    char renamed[PATH_MAX + sizeof ".revoked"];
    struct error error;

    text_format(renamed, sizeof renamed, "%s.revoked", path);
    if (strcmp(path, revocation->folder.path) == 0)
        fail(&error, "the configuration names %s itself; take it out there, and reload", path);
    else if ((revocation->renames ? rename(path, renamed) : unlink(path)) != 0 && errno != ENOENT)
        fail(&error, "cannot delete %s: %s", path, strerror(errno));
    else
        return;
    report(revocation, &error);
}

/* By its name, so that a file that is damaged now does not come back once it is mended. */
static bool remove_if_named(void *user, const char *path, struct error *error)
{
    struct revocation *revocation = user;
    const struct key_kind *kind = revocation->set->kind;

    (void)error;
    if (text_ends_with(path, kind->suffix) && !key_file_is_for_other_end(kind, false, path) &&
        is_file_named(revocation, path))
        remove_file(revocation, path);
    return true;
}

/* A copy under another name would keep the device in. Equal IDs are neighbours. */
static void remove_key_files(struct revocation *revocation)
{
    const struct key_set *set = revocation->set;
    struct error error;

    for (size_t first = 0, end = 0; first < set->count; first = end) {
        while (end < set->count &&
               set->kind->compare(key_set_at(set, first), key_set_at(set, end)) == 0)
            end++;
        for (size_t i = first; i < end; i++) {
            if (!is_file_named(revocation, key_set_path(set, i)))
                continue;
            for (size_t k = first; k < end; k++)
                if (set->kind->is_same(key_set_at(set, i), key_set_at(set, k)))
                    remove_file(revocation, key_set_path(set, k));
        }
    }
    (void)folder_each(revocation->folder.path, remove_if_named, revocation, &error);
}

/* Leaves in `rest` the lines of other devices, and comments. Returns how many keys those are. */
static size_t filter_lines(struct revocation *revocation, struct text_file *file, char *rest)
{
    size_t kept = 0;

    for (char *line; (line = text_file_next(file));) {
        char identity[PSK_IDENTITY_MAX + 1], *end = stpcpy(stpcpy(rest, line), "\n");
        bool is_key = *line != '#' && psk_read_identity(line, identity);

        if (is_key && note_name(revocation, identity))
            continue;
        kept += is_key;
        rest = end;
    }
    *rest = '\0';
    return kept;
}

static bool rewrite_psk_file(struct revocation *revocation, const char *path,
                             struct new_files *files, struct error *error)
{
    struct text_file file;

    if (!text_file_open(&file, path, error))
        return false;
    size_t cap = file.len + 2;
    char *rest = malloc(cap);
    bool ok = true;

    if (!rest)
        ok = fail(error, "out of memory");
    else if (filter_lines(revocation, &file, rest) == 0)
        remove_file(revocation, path);
    else
        ok = new_files_replace(files, path, rest, error);
    key_array_free(rest, cap, 1);
    text_file_close(&file);
    return ok;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A PSK is named by its identity, and one file may hold many. */
static bool remove_psks(struct revocation *revocation, struct error *error)
{
    const struct psk_keys *keys = &revocation->folder.keys.psk;
    const char **paths = calloc(keys->count + 1, sizeof *paths);
    struct new_files files;
    size_t count = 0;
    bool ok = true;

    if (!paths)
        return fail(error, "out of memory");
    for (size_t i = 0; i < keys->count; i++)
        if (note_name(revocation, keys->items[i].identity))
            paths[count++] = keys->items[i].path;
    qsort(paths, count, sizeof *paths, by_path);
    new_files_begin(&files);
    for (size_t i = 0; ok && i < count; i++)
        if (i == 0 || strcmp(paths[i], paths[i - 1]) != 0)
            ok = rewrite_psk_file(revocation, paths[i], &files, error);
    free(paths);
    return new_files_end(&files, ok, error);
}

static bool remove_keys(struct revocation *revocation, struct error *error)
{
    struct security *keys = &revocation->folder.keys;
    bool is_folder = path_is_folder(revocation->folder.path);

    /* The last of the devices' files must not take the gateway's key with it. */
    revocation->renames = keys->edhoc.configured && is_folder &&
                          !key_folder_save_gateway_keys(&revocation->folder, error);
    if (revocation->renames)
        complain(EXIT_OK, "files are renamed to *.revoked, as the gateway's key is in them: %s",
                 error->text);
    if (keys->psk.configured)
        return remove_psks(revocation, error);
    revocation->set = keys->edhoc.configured ? &keys->edhoc.set : &keys->oscore.set;
    remove_key_files(revocation);
    return true;
}

static void revoke_in(struct revocation *revocation, const struct setup *setup, const char *path,
                      const char *setting)
{
    char inside[PATH_MAX];
    struct error error;

    if (access(path, F_OK) != 0 && errno == ENOENT && setup->keys)
        return;
    if (!key_folder_open_path(&revocation->folder, setup, path, setting, &error)) {
        report(revocation, &error);
        return;
    }
    if (!remove_keys(revocation, &error))
        report(revocation, &error);
    text_format(inside, sizeof inside, "%s%s", path, path_is_folder(path) ? "/." : "");
    sync_folder_of(inside);
    key_folder_close(&revocation->folder);
}

static void revoke_everywhere(struct revocation *revocation, const struct setup *setup,
                              const char *chosen)
{
    static const char *const settings[] = { "EDHOC", "OSCORE", "PSK" };
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (chosen)
            revoke_in(revocation, setup, chosen, settings[i]);
        for (size_t k = 0; !chosen && setup_get_source(setup, settings[i], k, path); k++)
            revoke_in(revocation, setup, path, settings[i]);
    }
}

static enum exit_code conclude(const struct revocation *revocation, const struct setup *setup)
{
    enum exit_code code = revocation->code;
    struct error error;
    size_t found = 0;
    enum exit_code reloaded = key_folder_reload(setup, &error);

    for (size_t i = 0; i < revocation->names->count; i++) {
        found += revocation->is_found[i];
        if (!revocation->is_found[i])
            code = worse(code, complain(EXIT_NOT_FOUND, "there is no device \"%s\"",
                                        revocation->names->items[i]));
    }
    if (reloaded != EXIT_OK)
        return complain(reloaded, "the reload failed: %s", error.text);
    if (found > 0 && revocation->code == EXIT_OK)
        printf("Revoked %zu device%s.\n", found, found == 1 ? "" : "s");
    return code;
}

enum exit_code device_revoke(const struct command *command, const struct device_names *names)
{
    struct revocation revocation = { .names = names };
    struct setup setup;
    struct error error;

    if (!key_folder_find_setup(&setup, command, &error))
        return complain(EXIT_USAGE, "%s", error.text);
    enum exit_code code;

    if ((revocation.is_found = calloc(names->count, sizeof *revocation.is_found))) {
        revoke_everywhere(&revocation, &setup, command_flag(command, "--folder"));
        code = conclude(&revocation, &setup);
    } else {
        code = complain(EXIT_NO_ANSWER, "out of memory");
    }
    free(revocation.is_found);
    setup_close(&setup);
    return code;
}
