/* Pre-shared keys as GnuTLS's psktool writes them: identity:hexkey. */
#include <errno.h>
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

bool psk_read_identity(char *line, char identity[PSK_IDENTITY_MAX + 1])
{
    struct psk psk = { 0 };
    struct error error;

    (void)parse_line(&psk, line, &error);
    memcpy(identity, psk.identity, sizeof psk.identity);
    explicit_bzero(&psk, sizeof psk);
    return *identity != '\0';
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

static bool add(struct key_set *set, char *line, const char *path, struct error *error)
{
    struct psk *psk = key_set_add(set, error);

    if (!psk)
        return false;
    psk->path = strdup(path);
    if (psk->path ? parse_line(psk, line, error) : fail(error, "out of memory")) {
        psk->flags.is_short = psk->key_len < KEY_SECRET_LEN_ADVISED;
        return true;
    }
    key_set_truncate(set, set->count - 1);
    return false;
}

/* One file may hold a whole fleet, so a bad line is skipped by itself. */
static bool read_file(struct key_set *set, struct text_file *file, struct error *error)
{
    bool is_empty = true;

    for (char *line; (line = key_file_next(file)); is_empty = false) {
        errno = 0;
        if (add(set, line, file->path, error))
            continue;
        text_file_blame(file, error);
        if (!set->skips_faults || errno_is_shortage() || !key_set_skip(set, error))
            return false;
    }
    return !is_empty || fail(error, "%s: there is no identity:hexkey line", file->path);
}

static int by_identity(const void *a, const void *b)
{
    return strcmp(((const struct psk *)a)->identity, ((const struct psk *)b)->identity);
}

static bool is_same(const void *left, const void *right)
{
    const struct psk *a = left, *b = right;

    return a->key_len == b->key_len && memcmp(a->key, b->key, a->key_len) == 0;
}

static void quote_identity(const void *psk, char *out, size_t cap)
{
    text_format(out, cap, "identity \"%s\"", ((const struct psk *)psk)->identity);
}

bool psk_keys_load(struct psk_keys *keys, const char *path, struct error *error)
{
    static const struct key_kind kind = {
        .name = "PSK",
        .suffix = ".psk",
        .size = sizeof(struct psk),
        .path_offset = offsetof(struct psk, path),
        .flags_offset = offsetof(struct psk, flags),
        .recognise = recognise,
        .read = read_file,
        .compare = by_identity,
        .is_same = is_same,
        .name_id = quote_identity,
    };

    return key_set_load(&keys->set, &kind, path, error);
}

static int has_identity(const void *identity, const void *psk)
{
    return strcmp(identity, ((const struct psk *)psk)->identity);
}

const struct psk *psk_keys_find(const struct psk_keys *keys, const char *identity)
{
    if (keys->count == 0)
        return NULL;
    const struct psk *psk = bsearch(identity, keys->items, keys->count, sizeof *psk, has_identity);

    return psk && !psk->flags.is_revoked ? psk : NULL;
}

void psk_keys_fini(struct psk_keys *keys)
{
    key_set_fini(&keys->set);
}
