/* docctl gateway-key: the gateway's own EDHOC key, its public half, and its rotation. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "daemon/keys/key_file.h"
#include "docctl/key_folder.h"
#include "docctl/verbs.h"

static const struct edhoc_own_key *newest(const struct key_folder *folder)
{
    return &folder->keys.edhoc.own[folder->keys.edhoc.own_count - 1];
}

static bool rotate(struct key_folder *folder, struct error *error)
{
    struct doc_span id = newest(folder)->key.credential.kid;

    if (folder->keys.edhoc.own_count > 1)
        return fail(error,
                    "the gateway has an old and a new key already; retire the old one first");
    /* The next ID tells which of two keys is the newer, and a device names it in one byte. */
    if (id.len != 1 || id.bytes[0] == UINT8_MAX)
        return fail(error, "%s: no key ID of one byte follows its own", newest(folder)->key.path);
    return key_folder_add_gateway_key(folder, (uint8_t)(id.bytes[0] + 1), error);
}

/* That also takes any copy of the old private key out of them. */
static bool rewrite_devices(const struct key_folder *folder, struct error *error)
{
    const struct edhoc_keys *keys = &folder->keys.edhoc;
    struct doc_span next = newest(folder)->key.credential.ccs;
    struct edhoc_values values = { 0 };
    struct new_files files;
    char text[KEY_TEXT_MAX];
    bool ok = true;

    key_value_set(&values.of[EDHOC_GATEWAY_CREDENTIAL], next.bytes, next.len);
    new_files_begin(&files);
    for (const struct edhoc_key *key = keys->items; ok && key < keys->items + keys->count; key++) {
        if (key_compare(key->gateway_ccs.bytes, key->gateway_ccs.len, next.bytes, next.len) == 0)
            continue;
        key_value_set(&values.of[EDHOC_DEVICE_CREDENTIAL], key->credential.ccs.bytes,
                      key->credential.ccs.len);
        edhoc_values_write(&values, EDHOC_FILE_DEVICE_PUBLIC, text);
        ok = new_files_replace(&files, key->path, text, error);
    }
    return new_files_end(&files, ok, error);
}

/* The old key goes last, so that every device's file is valid wherever this stops. */
static bool retire(struct key_folder *folder, struct error *error)
{
    const struct edhoc_own_key *first = folder->keys.edhoc.own;

    if (first == newest(folder))
        return fail(error, "the gateway has only one key; rotate makes another");
    for (const struct edhoc_own_key *old = first; old < newest(folder); old++)
        if (setup_has_source(&folder->setup, old->key.path))
            return fail(error, "the configuration names %s itself; move it into %s first",
                        old->key.path, folder->path);
    if (!key_folder_read_all_edhoc(folder, error) || !rewrite_devices(folder, error))
        return false;
    for (const struct edhoc_own_key *old = first; old < newest(folder); old++) {
        if (unlink(old->key.path) != 0)
            return fail(error, "cannot delete %s: %s", old->key.path, strerror(errno));
        sync_folder_of(old->key.path);
        complain(EXIT_OK, "deleted %s", old->key.path);
    }
    return true;
}

static void print_public_half(const struct key_folder *folder)
{
    struct doc_span ccs = newest(folder)->key.credential.ccs;
    struct edhoc_values values = { 0 };
    char text[KEY_TEXT_MAX];

    key_value_set(&values.of[EDHOC_GATEWAY_CREDENTIAL], ccs.bytes, ccs.len);
    edhoc_values_write(&values, EDHOC_FILE_PUBLIC, text);
    printf("# The public half of a gateway's EDHOC key.\n%s", text);
}

static enum exit_code act(struct key_folder *folder,
                          bool (*action)(struct key_folder *folder, struct error *error))
{
    bool is_changed = action || folder->keys.edhoc.own_count == 0;
    struct error error;

    if (action && folder->keys.edhoc.own_count == 0)
        return complain(EXIT_USAGE, "%s has no gateway key that can be read", folder->path);
    if (!key_folder_need_gateway_key(folder, &error) || (action && !action(folder, &error)))
        return complain(EXIT_USAGE, "%s", error.text);
    enum exit_code code = is_changed ? key_folder_reload(&folder->setup, &error) : EXIT_OK;

    if (code != EXIT_OK)
        return complain(code, "that is not in force until a reload works: %s", error.text);
    if (action != retire)
        print_public_half(folder);
    return EXIT_OK;
}

static enum exit_code run(const struct command *command)
{
    const char *word = command->word_count ? command->words[0] : NULL;
    bool (*action)(struct key_folder * folder, struct error * error) = NULL;
    struct key_folder folder;
    struct error error;

    if (word && strcmp(word, "rotate") == 0)
        action = rotate;
    else if (word && strcmp(word, "retire") == 0)
        action = retire;
    else if (word)
        return complain(EXIT_USAGE, "unknown action \"%s\"; give rotate, retire or none", word);
    if (!key_folder_open(&folder, command, "EDHOC", &error))
        return complain(EXIT_USAGE, "%s", error.text);
    enum exit_code code = act(&folder, action);

    key_folder_close(&folder);
    return code;
}

const struct verb verb_gateway_key = {
    .name = "gateway-key",
    .arguments = " [rotate|retire]",
    .summary = "Print or rotate this gateway's EDHOC key (root)",
    .help = "Prints the public half of the gateway's newest EDHOC key, for \"docctl device\n"
            "init\". It first makes a key if there is none, and gives one that is only in\n"
            "devices' files a file of its own.\n\n"
            "  rotate   Adds a new key, and prints its public half. The old one works on.\n"
            "  retire   Deletes the old key. A device that still expects it is shut out.\n",
    .words_max = 1,
    .flag_groups = FLAGS_FOLDER,
    .run = run,
};
