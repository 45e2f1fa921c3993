#include "daemon/keys/key_file.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/system/files.h"

/* Other kinds of key, backups, and keys that were put out of use by renaming them. */
static const char *const ignored_names[] = {
    "*.oscore", "*.psk",   "*.edhoc",  "*.group",    "*.pem",     "*.crt",     "*~",    "#*#",
    "*.bak",    "*.old",   "*.orig",   "*.rej",      "*.save",    "*.swp",     "*.tmp", "*.rpm*",
    "*.dpkg-*", "*.ucf-*", "*.backup", "*.disabled", "*.revoked", "*.edhoc-*",
};

static bool name_matches(const char *pattern, const char *path)
{
    const char *slash = strrchr(path, '/');

    return fnmatch(pattern, slash ? slash + 1 : path, FNM_CASEFOLD) == 0;
}

bool key_file_is_for_other_end(const struct key_kind *kind, bool for_upstream, const char *path)
{
    char suffix[32];

    stpcpy(stpcpy(suffix, for_upstream ? ".gateway" : ".device"), kind->suffix);
    return text_ends_with(path, suffix);
}

static bool is_ignored(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(ignored_names); i++)
        if (name_matches(ignored_names[i], path))
            return true;
    return false;
}

static bool looks_like(const struct key_kind *kind, const char *path)
{
    struct text_file file;
    struct error error;
    char renamed[32], *line;

    text_format(renamed, sizeof renamed, "*%s?*", kind->suffix);
    if (name_matches(renamed, path) || !text_file_open(&file, path, &error))
        return false;
    while ((line = key_file_next(&file)) && !kind->recognise(line))
        continue;
    bool found = line != NULL;
    text_file_close(&file);
    return found;
}

bool key_file_is_of(const struct key_kind *kind, bool for_upstream, const char *path)
{
    if (key_file_is_for_other_end(kind, for_upstream, path)) {
        log_limited(LOG_NOTICE, "%s: ignored, as it is the other end's key", path);
        return false;
    }
    if (text_ends_with(path, kind->suffix) ||
        (!for_upstream && kind->own_suffix && text_ends_with(path, kind->own_suffix)))
        return true;
    if (is_ignored(path))
        return false;
    if (looks_like(kind, path))
        return true;
    log_limited(LOG_NOTICE, "%s: ignored; if it is a key for %s=, name it NAME%s", path, kind->name,
                kind->suffix);
    return false;
}

const char *key_file_device_name(const char *path, size_t *len)
{
    static const char role[] = ".gateway";
    const size_t role_len = sizeof role - 1;
    const char *name = basename(path), *kind = strrchr(name, '.');

    *len = kind && kind != name ? (size_t)(kind - name) : strlen(name);
    if (*len > role_len && strncasecmp(name + *len - role_len, role, role_len) == 0)
        *len -= role_len;
    return name;
}

char *key_file_next(struct text_file *file)
{
    char *line;

    while ((line = text_file_next(file)) && (*line == '\0' || *line == '#'))
        continue;
    return line;
}

/* systemd hands over credentials in memory, but brings them back after a reboot. */
bool key_file_is_volatile(const char *path)
{
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");

    if (credentials && strncmp(path, credentials, strlen(credentials)) == 0)
        return false;
    return !strstr(path, "/run/credentials/") && path_is_in_memory(path);
}

static unsigned hex_digit(char c)
{
    return (unsigned)(isdigit((uint8_t)c) ? c - '0' : tolower((uint8_t)c) - 'a' + 10);
}

bool key_from_hex(const char *text, uint8_t *out, size_t cap, size_t *len, struct error *error)
{
    if (strncasecmp(text, "0x", 2) == 0)
        text += 2;
    for (*len = 0; *(text += strspn(text, " \t")); text += 2) {
        if (!isxdigit((uint8_t)text[0]) || (text[1] && !isxdigit((uint8_t)text[1])))
            return fail(error, "the value has a character that is not a hex digit");
        if (!text[1])
            return fail(error, "the value has an odd number of hex digits");
        if (*len == cap)
            return fail(error, "the value is longer than %zu bytes", cap);
        out[(*len)++] = (uint8_t)(hex_digit(text[0]) << 4 | hex_digit(text[1]));
    }
    return true;
}

int key_compare(const uint8_t *a, size_t a_len, const uint8_t *b, size_t b_len)
{
    if (a_len != b_len)
        return a_len < b_len ? -1 : 1;
    return a_len ? memcmp(a, b, a_len) : 0;
}

struct doc_oscore_field key_id(const uint8_t *bytes, size_t len)
{
    struct doc_oscore_field id = { .len = (uint8_t)len };

    memcpy(id.bytes, bytes, len);
    return id;
}

void key_array_free(void *items, size_t count, size_t item_size)
{
    if (items)
        explicit_bzero(items, count * item_size);
    free(items);
}
