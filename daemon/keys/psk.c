/* Pre-shared keys as GnuTLS's psktool writes them: identity:hexkey. */
#include <stdlib.h>
#include <string.h>

#include "daemon/keys/key_file.h"
#include "daemon/keys/keys.h"

/* As in sensor:00:11:22, where all but the last byte would be sent in the clear as the identity. */
static bool has_colons_in_key(const struct psk *psk)
{
    const char *colon = strrchr(psk->identity, ':');

    return psk->key_len == 1 && colon && strlen(colon + 1) == 2;
}

static bool parse_line(struct psk *psk, char *line, struct error *error)
{
    char *colon = strrchr(line = text_bare_value(line), ':');

    if (!colon)
        return fail(error, "expected identity:hexkey");
    *colon = '\0';
    const char *identity = text_bare_value(line);
    if (*identity == '\0' || strlen(identity) > PSK_IDENTITY_MAX)
        return fail(error, "the identity must have 1 to %d bytes", PSK_IDENTITY_MAX);
    text_format(psk->identity, sizeof psk->identity, "%s", identity);
    if (!key_from_hex(text_bare_value(colon + 1), psk->key, sizeof psk->key, &psk->key_len, error))
        return false;
    if (has_colons_in_key(psk))
        return fail(error, "write the key's hex digits without colons");
    return psk->key_len > 0 || fail(error, "the key is empty");
}

static bool recognise(char *line)
{
    struct psk psk = { 0 };
    struct error error;
    /* Notes such as "rack: 12" are not keys. */
    bool is_key = parse_line(&psk, line, &error) && psk.key_len >= 8;

    explicit_bzero(&psk, sizeof psk);
    return is_key;
}

static bool add(struct psk_keys *keys, char *line, const char *path, struct error *error)
{
    struct psk *items = key_array_grow(keys->items, keys->count, sizeof *items, error);

    if (!items)
        return false;
    keys->items = items;
    struct psk *psk = &items[keys->count++];
    psk->path = strdup(path);
    return psk->path ? parse_line(psk, line, error) : fail(error, "out of memory");
}

static bool read_file(void *user, struct text_file *file, struct error *error)
{
    struct psk_keys *keys = user;
    size_t before = keys->count;

    for (char *line; (line = key_file_next(file));)
        if (!add(keys, line, file->path, error))
            return text_file_blame(file, error);
    return keys->count > before || fail(error, "%s: there is no identity:hexkey line", file->path);
}

static int by_identity(const void *a, const void *b)
{
    return strcmp(((const struct psk *)a)->identity, ((const struct psk *)b)->identity);
}

bool psk_keys_load(struct psk_keys *keys, const char *path, struct error *error)
{
    static const struct key_kind kind = { "PSK", ".psk", recognise, read_file };

    if (!key_files_load(&kind, keys, keys->for_upstream, path, error))
        return false;
    const struct psk *twin =
        key_array_sort(keys->items, keys->count, sizeof *keys->items, by_identity);

    return !twin || fail(error, "%s and %s both have the identity \"%s\"", twin[0].path,
                         twin[1].path, twin->identity);
}

static int has_identity(const void *identity, const void *psk)
{
    return strcmp(identity, ((const struct psk *)psk)->identity);
}

const struct psk *psk_keys_find(const struct psk_keys *keys, const char *identity)
{
    if (keys->count == 0)
        return NULL;
    return bsearch(identity, keys->items, keys->count, sizeof *keys->items, has_identity);
}

void psk_keys_fini(struct psk_keys *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        free(keys->items[i].path);
    key_array_free(keys->items, keys->count, sizeof *keys->items);
    *keys = (struct psk_keys){ 0 };
}
