#include "daemon/keys/key_file.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/log.h"
#include "daemon/system/files.h"

struct search {
    const struct key_kind *kind;
    void *keys;
    bool for_upstream;
};

/* Other kinds of key, backups, and keys that were put out of use by renaming them. */
static const char *const ignored_names[] = {
    "*.oscore", "*.psk",  "*.edhoc",  "*.group", "*.pem",    "*.crt",      "*~",
    "#*#",      "*.bak",  "*.old",    "*.orig",  "*.rej",    "*.save",     "*.swp",
    "*.tmp",    "*.rpm*", "*.dpkg-*", "*.ucf-*", "*.backup", "*.disabled", "*.revoked",
};

static bool name_matches(const char *pattern, const char *path)
{
    const char *slash = strrchr(path, '/');

    return fnmatch(pattern, slash ? slash + 1 : path, FNM_CASEFOLD) == 0;
}

static bool is_for_other_end(const struct search *search, const char *path)
{
    char suffix[32];

    text_format(suffix, sizeof suffix, ".%s%s", search->for_upstream ? "gateway" : "device",
                search->kind->suffix);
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

static bool load_file(const struct search *search, const char *path, struct error *error)
{
    struct text_file file;

    if (!text_file_open(&file, path, error))
        return false;
    bool ok = search->kind->read(search->keys, &file, error);
    text_file_close(&file);
    return ok;
}

static bool load_entry(void *user, const char *path, struct error *error)
{
    const struct search *search = user;
    const struct key_kind *kind = search->kind;
    struct stat status;

    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return true;
    if (is_for_other_end(search, path)) {
        log_limited(LOG_NOTICE, "%s: ignored, as it is the other end's key", path);
        return true;
    }
    if (!text_ends_with(path, kind->suffix)) {
        if (is_ignored(path))
            return true;
        if (!looks_like(kind, path)) {
            log_limited(LOG_NOTICE, "%s: ignored; if it is a key for %s=, name it NAME%s", path,
                        kind->name, kind->suffix);
            return true;
        }
    }
    return load_file(search, path, error);
}

bool key_files_load(const struct key_kind *kind, void *keys, bool for_upstream, const char *path,
                    struct error *error)
{
    struct search search = { kind, keys, for_upstream };
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return folder_each(path, load_entry, &search, error);
    if (!load_file(&search, path, error))
        return false;
    if (is_for_other_end(&search, path))
        log_line(LOG_WARNING, "%s: by its name, this key belongs on the other end", path);
    return true;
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

void *key_array_grow(void *items, size_t count, size_t item_size, struct error *error)
{
    /* The capacity is the next power of two. */
    if (count & (count - 1))
        return items;
    if (count >= KEYS_MAX) {
        fail(error, "there are more than %d keys", KEYS_MAX);
        return NULL;
    }
    void *grown = calloc(count ? count * 2 : 1, item_size);
    if (!grown) {
        fail(error, "out of memory");
        return NULL;
    }
    if (count)
        memcpy(grown, items, count * item_size);
    key_array_free(items, count, item_size);
    return grown;
}

const void *key_array_sort(void *items, size_t count, size_t item_size,
                           int (*compare)(const void *, const void *))
{
    const char *item = items;

    if (count > 1)
        qsort(items, count, item_size, compare);
    for (size_t i = 1; i < count; i++, item += item_size)
        if (compare(item, item + item_size) == 0)
            return item;
    return NULL;
}

void key_array_free(void *items, size_t count, size_t item_size)
{
    if (items)
        explicit_bzero(items, count * item_size);
    free(items);
}
