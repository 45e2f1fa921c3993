#include "daemon/config/source.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/text_file.h"
#include "daemon/system/files.h"

enum { ENTRIES_MAX = 4096, KEY_MAX = 31, JOINED_LINE_MAX = 65536 };

/* Where the next setting goes. */
struct cursor {
    struct source *source;
    struct section *section; /* NULL before the first */
    enum section_kind kind;
};

/* Drops the entries for one setting, or all if that is NULL. */
static void drop_entries(struct section *section, const struct setting *setting)
{
    for (struct entry *entry = TAILQ_FIRST(&section->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (setting && entry->setting != setting)
            continue;
        TAILQ_REMOVE(&section->entries, entry, link);
        section->entry_count--;
        free(entry);
    }
}

static void section_fini(struct section *section)
{
    drop_entries(section, NULL);
    free(section->origin);
}

void source_fini(struct source *source)
{
    section_fini(&source->resolver);
    for (size_t i = 0; i < source->listener_count; i++)
        section_fini(&source->listeners[i]);
    for (size_t i = 0; i < source->upstream_count; i++)
        section_fini(&source->upstreams[i]);
    for (size_t i = 0; i < source->link_count; i++)
        section_fini(&source->links[i]);
}

const struct entry *section_entry(const struct section *section, const char *key)
{
    const struct entry *entry, *last = NULL;

    TAILQ_FOREACH(entry, &section->entries, link)
        if (strcmp(entry->setting->key, key) == 0)
            last = entry;
    return last;
}

const char *section_origin(const struct section *section, const char *key)
{
    const struct entry *entry = section_entry(section, key);

    if (!entry && !section->origin)
        entry = section_entry(section, "URI");
    if (entry)
        return entry->origin;
    return section->origin ? section->origin : "settings";
}

static bool append_entry(struct section *section, const struct setting *setting, const char *value,
                         const char *origin, struct error *error)
{
    size_t value_size = strlen(value) + 1, origin_size = strlen(origin) + 1;

    if (section->entry_count == ENTRIES_MAX)
        return fail(error, "the section has more than %d settings", ENTRIES_MAX);
    struct entry *entry = malloc(sizeof *entry + value_size + origin_size);
    if (!entry)
        return fail(error, "out of memory");
    entry->setting = setting;
    entry->value = memcpy(entry + 1, value, value_size);
    entry->origin = memcpy(entry->value + value_size, origin, origin_size);
    if (TAILQ_EMPTY(&section->entries))
        TAILQ_INIT(&section->entries);
    TAILQ_INSERT_TAIL(&section->entries, entry, link);
    section->entry_count++;
    return true;
}

static bool assign(const struct cursor *cursor, const char *key, const char *value,
                   const char *origin, struct error *error)
{
    const struct setting *setting = setting_find(cursor->kind, key, error);

    if (!setting)
        return false;
    if (*value && (setting->flags & SETTING_ONCE) && section_entry(cursor->section, setting->key))
        return fail(error, "a second %s= in one [%s]; start another section for it", setting->key,
                    section_name(cursor->kind));
    if (!*value || !(setting->flags & SETTING_LIST))
        drop_entries(cursor->section, setting);
    if (!*value && !(setting->flags & SETTING_KEEPS_EMPTY))
        return true;
    return append_entry(cursor->section, setting, value, origin, error);
}

static bool open_section(struct cursor *cursor, const char *origin, struct error *error)
{
    struct source *source = cursor->source;
    const struct {
        struct section *items;
        size_t *count, max;
    } lists[SECTION_KINDS] = {
        [SECTION_LISTEN] = { source->listeners, &source->listener_count, CONFIG_LISTENERS_MAX },
        [SECTION_UPSTREAM] = { source->upstreams, &source->upstream_count, CONFIG_UPSTREAMS_MAX },
        [SECTION_LINK] = { source->links, &source->link_count, CONFIG_LINKS_MAX },
    }, *list = &lists[cursor->kind];

    if (!list->items) { /* all [Resolver] sections make one */
        cursor->section = &source->resolver;
        return true;
    }
    if (*list->count == list->max)
        return fail(error, "there are more than %zu [%s] sections", list->max,
                    section_name(cursor->kind));
    cursor->section = &list->items[(*list->count)++];
    cursor->section->origin = strdup(origin);
    return cursor->section->origin || fail(error, "out of memory");
}

static bool parse_header(struct cursor *cursor, char *line, const char *origin, struct error *error)
{
    line = text_bare_value(line);
    size_t last = strlen(line) - 1;

    if (line[last] != ']')
        return fail(error, "a section's name stands alone in brackets, as in [Upstream]");
    line[last] = '\0';
    return section_find(text_trim(line + 1), &cursor->kind, error) &&
           open_section(cursor, origin, error);
}

static bool parse_line(struct cursor *cursor, char *line, const char *origin, struct error *error)
{
    if (*line == '[')
        return parse_header(cursor, line, origin, error);
    const char *key = text_trim(strsep(&line, "="));

    /* This may be a key file, given by mistake, so the line is not quoted. */
    if (!line || !*key || strlen(key) > KEY_MAX || strpbrk(key, ":,"))
        return fail(error, "expected [Section], Key=value or a # comment");
    if (!cursor->section)
        return fail(error, "%s= needs a section, such as [Upstream], above it", key);
    return assign(cursor, key, text_bare_value(line), origin, error);
}

static bool is_comment(const char *line)
{
    return *line == '#' || *line == ';';
}

/* A backslash at the end of a line stands for a space and the next line that is no comment. */
static bool join_continued(struct text_file *file, char *line, struct error *error)
{
    for (size_t len = strlen(line); len > 0 && line[len - 1] == '\\';) {
        const char *next;

        line[len - 1] = ' ';
        while ((next = text_file_next(file)) && is_comment(next))
            continue;
        if (!next)
            break;
        size_t next_len = strlen(next);
        memmove(line + len, next, next_len + 1); /* it lies further on in the same buffer */
        len += next_len;
        if (len > JOINED_LINE_MAX)
            return fail(error, "the continued line is longer than %d bytes", JOINED_LINE_MAX);
    }
    return true;
}

static bool read_file(struct source *source, const char *path, struct error *error)
{
    struct cursor cursor = { .source = source };
    struct text_file file;
    char origin[PATH_MAX];
    bool ok = true;

    if (!text_file_open(&file, path, error))
        return false;
    for (char *line; ok && (line = text_file_next(&file));) {
        if (!*line || is_comment(line))
            continue;
        text_format(origin, sizeof origin, "%s:%u", path, file.line);
        ok = (join_continued(&file, line, error) && parse_line(&cursor, line, origin, error)) ||
             fail_within(error, "%s", origin);
    }
    text_file_close(&file);
    return ok;
}

static bool read_drop_in(void *source, const char *path, struct error *error)
{
    return !text_ends_with(path, ".conf") || read_file(source, path, error);
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

bool source_read(struct source *source, const char *path, bool optional, struct error *error)
{
    char folder[PATH_MAX];

    if (!(optional && is_missing(path)) && !read_file(source, path, error))
        return false;
    text_format(folder, sizeof folder, "%s.d", path);
    return is_missing(folder) || folder_each(folder, read_drop_in, source, error);
}

bool source_add_setting(struct source *source, const struct config_setting *setting,
                        struct error *error)
{
    struct cursor cursor = { source, &source->resolver, SECTION_RESOLVER };
    bool ok = section_find(setting->section, &cursor.kind, error) &&
              (cursor.kind == SECTION_RESOLVER || cursor.kind == SECTION_UPSTREAM ||
               fail(error, "[%s] has no meaning here", section_name(cursor.kind)));

    if (ok && cursor.kind == SECTION_UPSTREAM) {
        cursor.section = &source->upstreams[0];
        source->upstream_count = 1;
    }
    return (ok && assign(&cursor, setting->key, setting->value, setting->origin, error)) ||
           fail_within(error, "%s", setting->origin);
}
