/* docctl device add: all of the names, or none. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/keys/key_file.h"
#include "daemon/system/files.h"
#include "docctl/device.h"
#include "docctl/key_folder.h"
#include "docctl/keygen.h"

struct id {
    uint8_t len, bytes[DOC_CREDENTIAL_KID_MAX];
};

struct addition {
    const struct keygen_kind *kind;
    const char *public_path; /* --public, or NULL */
    struct key_folder folder;
    struct new_files files;
    struct pair pair;
    struct id *ids; /* those taken in this call */
    size_t id_count;
    void *id_tree;
};

static int compare_ids(const void *left, const void *right)
{
    const struct id *a = left, *b = right;

    return key_compare(a->bytes, a->len, b->bytes, b->len);
}

/* The file that has the ID already, or NULL. */
static const char *find_holder(const struct security *keys, struct doc_span id)
{
    const struct edhoc_key *edhoc = edhoc_keys_find(&keys->edhoc, id);

    if (edhoc || keys->oscore.count == 0)
        return edhoc ? edhoc->path : NULL;
    struct oscore_key wanted = { .context.recipient_id = key_id(id.bytes, id.len) };
    const struct oscore_key *oscore = key_set_find(&keys->oscore.set, &wanted);

    return oscore ? oscore->path : NULL;
}

/* Among 100,000 random IDs, two are more likely than not to be equal. */
static bool take_id(struct addition *addition, struct doc_span bytes, struct error *error)
{
    const char *holder = find_holder(&addition->folder.keys, bytes);
    struct id *id = &addition->ids[addition->id_count];

    if (holder)
        return fail(error, "%s has its key ID already", holder);
    id->len = (uint8_t)bytes.len;
    memcpy(id->bytes, bytes.bytes, bytes.len);
    struct id *const *found = tsearch(id, &addition->id_tree, compare_ids);

    if (!found || *found != id)
        return fail(error, found ? "another of these devices has its key ID" : "out of memory");
    addition->id_count++;
    return true;
}

static bool make_pair(struct addition *addition, struct error *error)
{
    enum { DRAWS_MAX = 8 };
    struct pair *pair = &addition->pair;
    bool has_id = false;

    for (unsigned draws = 0; !has_id && draws < DRAWS_MAX; draws++) {
        random_bytes(pair->id, sizeof pair->id);
        has_id = take_id(addition, (struct doc_span){ pair->id, sizeof pair->id }, error);
    }
    return has_id && addition->kind->write(pair, error) &&
           new_files_add(&addition->files, pair->files[DEVICE].path, pair->files[DEVICE].text,
                         access_for(NULL), error);
}

static bool check_public(struct addition *addition, const struct edhoc_values *values,
                         struct error *error)
{
    const struct key_value *device = &values->of[EDHOC_DEVICE_CREDENTIAL];
    struct doc_credential credential;

    if (values->of[EDHOC_DEVICE_SECRET].given)
        return fail(error, "it holds a device's private key; give NAME.gateway.edhoc");
    if (!device->given)
        return fail(error, "device_credential is missing");
    if (!edhoc_keys_has_own(&addition->folder.keys.edhoc,
                            key_value_span(&values->of[EDHOC_GATEWAY_CREDENTIAL])))
        return fail(error, "it was made for a key that this gateway does not have");
    return edhoc_credential_read(&credential, key_value_span(device), EDHOC_DEVICE_CREDENTIAL,
                                 error) &&
           take_id(addition, credential.kid, error);
}

static bool take_public(struct addition *addition, struct error *error)
{
    struct edhoc_values values;
    char path[PATH_MAX];

    if (path_is_folder(addition->public_path))
        text_format(path, sizeof path, "%s/%s.gateway.edhoc", addition->public_path,
                    addition->pair.name);
    else
        text_format(path, sizeof path, "%s", addition->public_path);
    bool ok = edhoc_values_read(&values, path, error) &&
              (check_public(addition, &values, error) || fail_within(error, "%s", path));

    edhoc_values_write(&values, EDHOC_FILE_DEVICE_PUBLIC, addition->pair.files[GATEWAY].text);
    explicit_bzero(&values, sizeof values);
    return ok;
}

static bool add_one(struct addition *addition, const char *name, struct error *error)
{
    struct pair *pair = &addition->pair;
    const struct psk *rival = psk_keys_find(&addition->folder.keys.psk, name);
    char path[PATH_MAX];

    if (rival)
        return fail(error, "%s has a key for %s already; revoke it first", rival->path, name);
    pair->files[DEVICE].text[0] = pair->files[GATEWAY].text[0] = '\0';
    if (!keygen_place(pair, name, addition->kind->name, error) ||
        !(addition->public_path ? take_public(addition, error) : make_pair(addition, error)))
        return false;
    text_format(path, sizeof path, "%s/%s", addition->folder.path, pair->files[GATEWAY].path);
    return new_files_add(&addition->files, path, pair->files[GATEWAY].text, addition->folder.access,
                         error);
}

static void keep(void *id)
{
    (void)id;
}

static bool add_all(struct addition *addition, const struct device_names *names,
                    struct error *error)
{
    bool ok = true;

    if (addition->kind->write == keygen_edhoc &&
        !(addition->pair.own = key_folder_need_gateway_key(&addition->folder, error)))
        return false;
    if (!(addition->ids = calloc(names->count, sizeof *addition->ids)))
        return fail(error, "out of memory");
    new_files_begin(&addition->files);
    for (size_t i = 0; ok && i < names->count; i++)
        ok = add_one(addition, names->items[i], error);
    tdestroy(addition->id_tree, keep);
    free(addition->ids);
    return new_files_end(&addition->files, ok, error);
}

static bool check_request(const struct addition *addition, const struct device_names *names,
                          struct error *error)
{
    const struct keygen_kind *kind = addition->kind;

    if (!kind || kind->write == keygen_group)
        return fail(error, "--kind takes edhoc, oscore or psk");
    if (addition->pair.as_header && (!kind->has_header || addition->public_path))
        return fail(error, "--c-header is for new OSCORE and EDHOC keys");
    if (addition->public_path && kind->write != keygen_edhoc)
        return fail(error, "only an EDHOC key has a public half");
    if (addition->public_path && names->count > 1 && !path_is_folder(addition->public_path))
        return fail(error, "with several names, --public is a folder with each NAME.gateway.edhoc");
    for (size_t i = 0; i < names->count; i++)
        if (!keygen_check_name(names->items[i], error))
            return false;
    return true;
}

static enum exit_code put_in_force(const struct addition *addition,
                                   const struct device_names *names)
{
    const struct key_folder *folder = &addition->folder;
    const char *written = addition->pair.files[DEVICE].path;
    struct error error;

    if (!addition->public_path && names->count == 1)
        printf("Wrote %s: %s.\n", written,
               addition->pair.as_header ? "include it in the firmware of one device"
                                        : addition->kind->destination);
    else if (!addition->public_path)
        printf("Wrote NAME%s for each: move it to its device.\n",
               written + strlen(addition->pair.name));
    enum exit_code code = key_folder_reload(&folder->setup, &error);

    if (code != EXIT_OK)
        return complain(code, "the keys are in %s, but not in force until a reload works: %s",
                        folder->path, error.text);
    printf("Added %zu device%s to %s%s.\n", names->count, names->count == 1 ? "" : "s",
           folder->path, folder->setup.is_running ? "" : ", which no running docd uses");
    return EXIT_OK;
}

enum exit_code device_add(const struct command *command, const struct device_names *names)
{
    const char *kind = command_flag(command, "--kind");
    struct addition addition = { .kind = keygen_find_kind(kind ? kind : "edhoc"),
                                 .public_path = command_flag(command, "--public"),
                                 .pair.as_header = command_flag(command, "--c-header") };
    struct error error;

    if (!check_request(&addition, names, &error) ||
        !key_folder_open(&addition.folder, command, addition.kind->setting, &error))
        return complain(EXIT_USAGE, "%s", error.text);
    enum exit_code code = add_all(&addition, names, &error)
                              ? put_in_force(&addition, names)
                              : complain(EXIT_USAGE, "no device was added: %s", error.text);

    key_folder_close(&addition.folder);
    explicit_bzero(&addition.pair, sizeof addition.pair);
    return code;
}
