/* docctl device init: a device makes its own key. It runs at every boot, and may be cut short. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "docctl/device.h"
#include "docctl/keygen.h"
#include "docctl/new_files.h"
#include "docctl/setup.h"

static bool is_missing(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static bool has_same_value(const struct edhoc_values *a, const struct edhoc_values *b, size_t field)
{
    return a->of[field].len == b->of[field].len &&
           memcmp(a->of[field].bytes, b->of[field].bytes, a->of[field].len) == 0;
}

static bool get_own_key(struct edhoc_values *values, const char *path, struct error *error)
{
    uint8_t id[KEY_ID_LEN];

    if (!is_missing(path))
        return edhoc_values_read(values, path, error) &&
               (values->of[EDHOC_DEVICE_SECRET].given ||
                fail(error, "%s: device_private_key is missing", path));
    random_bytes(id, sizeof id);
    return edhoc_values_make_device(values, id, error);
}

/* Writes nothing if the file is as it should be, since the disk may be read-only by now. */
static bool update(const struct edhoc_values *values, enum edhoc_file kind, struct key_text *file,
                   struct file_access access, struct error *error)
{
    struct edhoc_values old;
    struct new_files files;
    bool is_current = edhoc_values_read(&old, file->path, error) &&
                      has_same_value(&old, values, EDHOC_DEVICE_CREDENTIAL) &&
                      has_same_value(&old, values, EDHOC_GATEWAY_CREDENTIAL);
    bool has_gateway_secret = old.of[EDHOC_GATEWAY_SECRET].given;

    explicit_bzero(&old, sizeof old);
    if (is_current)
        return true;
    if (has_gateway_secret)
        return fail(error, "%s holds a gateway's private key, and is not overwritten", file->path);
    edhoc_values_write(values, kind, file->text);
    new_files_begin(&files);
    bool ok = is_missing(file->path) ? new_files_add(&files, file->path, file->text, access, error)
                                     : new_files_replace(&files, file->path, file->text, error);

    if (!new_files_end(&files, ok, error))
        return false;
    printf("Wrote %s: %s.\n", file->path,
           kind == EDHOC_FILE_DEVICE ? "name it in EDHOC= under [Upstream]"
                                     : "the public half, for \"docctl device add NAME --public\"");
    return true;
}

static bool init(struct pair *pair, struct edhoc_values *own, struct edhoc_values *gateway,
                 struct error *error)
{
    const struct file_access for_all = { 0644, (uid_t)-1, (gid_t)-1 };
    struct user reader;

    if (!edhoc_values_read(gateway, pair->gateway, error))
        return false;
    if (gateway->of[EDHOC_GATEWAY_SECRET].given)
        return fail(error,
                    "%s holds the gateway's private key, which must not be on a device; use what "
                    "\"docctl gateway-key\" prints",
                    pair->gateway);
    if (!get_own_key(own, pair->files[DEVICE].path, error))
        return false;
    own->of[EDHOC_GATEWAY_CREDENTIAL] = gateway->of[EDHOC_GATEWAY_CREDENTIAL];
    bool is_docds = geteuid() == 0 && setup_find_use(pair->folder, &reader) != FOLDER_UNRELATED;

    return update(own, EDHOC_FILE_DEVICE, &pair->files[DEVICE],
                  access_for(is_docds ? &reader : NULL), error) &&
           update(own, EDHOC_FILE_DEVICE_PUBLIC, &pair->files[GATEWAY], for_all, error);
}

enum exit_code device_init(const struct command *command, const char *stem)
{
    struct pair pair = { .gateway = command_flag(command, "--gateway") };
    struct edhoc_values values[2] = { 0 };
    struct error error;
    bool ok = keygen_place(&pair, stem, "edhoc", &error) && init(&pair, values, values + 1, &error);

    explicit_bzero(values, sizeof values);
    explicit_bzero(&pair, sizeof pair);
    return ok ? EXIT_OK : complain(EXIT_USAGE, "%s", error.text);
}
