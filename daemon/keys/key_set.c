#include "daemon/keys/key_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/keys/key_file.h"
#include "daemon/system/files.h"

void *key_set_at(const struct key_set *set, size_t index)
{
    return (char *)set->items + index * set->kind->size;
}

static char **path_at(const struct key_set *set, size_t index)
{
    return (char **)((char *)key_set_at(set, index) + set->kind->path_offset);
}

const char *key_set_path(const struct key_set *set, size_t index)
{
    return *path_at(set, index);
}

struct key_flags *key_set_flags(const struct key_set *set, size_t index)
{
    return (struct key_flags *)((char *)key_set_at(set, index) + set->kind->flags_offset);
}

/* The capacity is the next power of two. Not realloc, which would leave secrets behind. */
static bool make_room(struct key_set *set, struct error *error)
{
    if (set->count & (set->count - 1))
        return true;
    if (set->count >= KEYS_MAX)
        return fail(error, "there are more than %d keys", KEYS_MAX);
    void *grown = calloc(set->count ? set->count * 2 : 1, set->kind->size);

    if (!grown)
        return fail(error, "out of memory");
    if (set->count)
        memcpy(grown, set->items, set->count * set->kind->size);
    key_array_free(set->items, set->count, set->kind->size);
    set->items = grown;
    return true;
}

void *key_set_add(struct key_set *set, struct error *error)
{
    if (!make_room(set, error))
        return NULL;
    key_set_flags(set, set->count)->is_skippable = set->skips_faults;
    return key_set_at(set, set->count++);
}

static void clear_key(struct key_set *set, size_t index)
{
    if (set->kind->fini)
        set->kind->fini(key_set_at(set, index));
    free(*path_at(set, index));
    explicit_bzero(key_set_at(set, index), set->kind->size);
}

void key_set_truncate(struct key_set *set, size_t count)
{
    while (set->count > count)
        clear_key(set, --set->count);
}

/* Closes the gaps that clear_key left. */
static void compact(struct key_set *set)
{
    size_t kept = 0;

    for (size_t i = 0; i < set->count; i++)
        if (key_set_path(set, i))
            memmove(key_set_at(set, kept++), key_set_at(set, i), set->kind->size);
    if (kept < set->count)
        explicit_bzero(key_set_at(set, kept), (set->count - kept) * set->kind->size);
    set->count = kept;
}

bool key_set_skip(struct key_set *set, struct error *why)
{
    if (set->is_rereading)
        return true;
    if (set->fault_count < KEY_FAULTS_KEPT) {
        if (!(set->faults[set->fault_count] = strdup(why->text)))
            return fail(why, "out of memory");
        log_line(LOG_WARNING, "skipped %s", why->text);
    } else if (set->fault_count == KEY_FAULTS_KEPT) {
        log_line(LOG_WARNING, "skipped more keys of %s=; \"docctl status\" counts them",
                 set->kind->name);
    }
    set->fault_count++;
    return true;
}

bool key_set_filter(struct key_set *set,
                    bool (*check)(const struct key_set *set, size_t index, struct error *error),
                    struct error *error)
{
    bool ok = true;

    for (size_t i = 0; ok && i < set->count; i++) {
        if (check(set, i, error))
            continue;
        ok = key_set_flags(set, i)->is_skippable && key_set_skip(set, error);
        clear_key(set, i);
    }
    compact(set);
    return ok;
}

bool errno_is_shortage(void)
{
    return errno == ENOMEM || errno == EMFILE || errno == ENFILE;
}

static bool load_file(struct key_set *set, const char *path, struct error *error)
{
    struct text_file file;
    size_t before = set->count;

    errno = 0;
    bool ok = text_file_open(&file, path, error);
    if (ok) {
        ok = set->kind->read(set, &file, error);
        text_file_close(&file);
    }
    if (ok)
        return true;
    key_set_truncate(set, before);
    return set->skips_faults && !errno_is_shortage() && key_set_skip(set, error);
}

struct folder_reading {
    struct key_set *set;
    bool knows_device;
    dev_t device; /* the file system that set->is_file_volatile is about */
};

static bool load_entry(void *user, const char *path, struct error *error)
{
    struct folder_reading *reading = user;
    struct key_set *set = reading->set;
    struct stat status = { 0 };

    if ((stat(path, &status) == 0 && !S_ISREG(status.st_mode)) ||
        !key_file_is_of(set->kind, set->for_upstream, path))
        return true;
    if (!reading->knows_device || status.st_dev != reading->device)
        set->is_file_volatile = key_file_is_volatile(path);
    reading->knows_device = true;
    reading->device = status.st_dev;
    return load_file(set, path, error);
}

static bool load_source(struct key_set *set, const char *path, struct error *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0, is_folder = exists && S_ISDIR(status.st_mode);

    set->skips_faults = set->is_rereading || (is_folder && !set->for_upstream);
    if (is_folder)
        return folder_each(path, load_entry, &(struct folder_reading){ .set = set }, error);
    if (set->is_rereading && exists && !S_ISREG(status.st_mode))
        return fail(error, "%s cannot be read twice", path);
    set->is_file_volatile = key_file_is_volatile(path);
    if (!load_file(set, path, error))
        return false;
    if (key_file_is_for_other_end(set->kind, set->for_upstream, path) && !set->is_rereading)
        log_line(LOG_WARNING, "%s: by its name, this key belongs on the other end", path);
    return true;
}

/* A newcomer must not put a device out of service, so the older file wins. */
static bool outranks(const struct key_set *set, size_t a, size_t b)
{
    struct stat left = { 0 }, right = { 0 };

    if (key_set_flags(set, a)->is_skippable != key_set_flags(set, b)->is_skippable)
        return key_set_flags(set, b)->is_skippable;
    (void)stat(key_set_path(set, a), &left);
    (void)stat(key_set_path(set, b), &right);
    if (left.st_mtim.tv_sec != right.st_mtim.tv_sec)
        return left.st_mtim.tv_sec < right.st_mtim.tv_sec;
    if (left.st_mtim.tv_nsec != right.st_mtim.tv_nsec)
        return left.st_mtim.tv_nsec < right.st_mtim.tv_nsec;
    return strcmp(key_set_path(set, a), key_set_path(set, b)) <= 0;
}

static void explain_twins(const struct key_set *set, size_t loser, size_t kept, struct error *error)
{
    const struct key_kind *kind = set->kind;
    char id[160];

    if (kind->name_id)
        kind->name_id(key_set_at(set, kept), id, sizeof id);
    else
        text_format(id, sizeof id, "same %s", kind->id_name);
    fail(error, "%s: it and %s both have the %s; make a new key for one", key_set_path(set, loser),
         key_set_path(set, kept), id);
}

static bool drop_twins(struct key_set *set, struct error *error)
{
    bool ok = true;

    if (set->count > 1)
        qsort(set->items, set->count, set->kind->size, set->kind->compare);
    for (size_t kept = 0, i = 1; ok && !set->keeps_twins && i < set->count; i++) {
        if (set->kind->compare(key_set_at(set, kept), key_set_at(set, i)) != 0) {
            kept = i;
            continue;
        }
        size_t loser = outranks(set, kept, i) ? i : kept;

        kept = loser == i ? kept : i;
        explain_twins(set, loser, kept, error);
        ok = key_set_flags(set, loser)->is_skippable && key_set_skip(set, error);
        clear_key(set, loser);
    }
    compact(set);
    return ok;
}

static bool note_source(struct key_set *set, const char *path, struct error *error)
{
    char **sources = reallocarray(set->sources, set->source_count + 1, sizeof *sources);

    if (sources)
        set->sources = sources;
    if (!sources || !(sources[set->source_count] = strdup(path)))
        return fail(error, "out of memory");
    set->source_count++;
    return true;
}

bool key_set_load(struct key_set *set, const struct key_kind *kind, const char *path,
                  struct error *error)
{
    set->kind = kind;
    set->configured = true;
    return note_source(set, path, error) && load_source(set, path, error) && drop_twins(set, error);
}

void key_set_fini(struct key_set *set)
{
    key_set_truncate(set, 0);
    free(set->items);
    for (size_t i = 0; i < set->source_count; i++)
        free(set->sources[i]);
    free(set->sources);
    for (size_t i = 0; i < KEY_FAULTS_KEPT; i++)
        free(set->faults[i]);
    *set = (struct key_set){ 0 };
}

const void *key_set_find(const struct key_set *set, const void *wanted)
{
    if (set->count == 0)
        return NULL;
    const char *key = bsearch(wanted, set->items, set->count, set->kind->size, set->kind->compare);

    return key && !((const struct key_flags *)(key + set->kind->flags_offset))->is_revoked ? key
                                                                                           : NULL;
}

enum file_state { READABLE, UNREADABLE, MISSING };

static enum file_state file_state(const char *path)
{
    if (access(path, R_OK) == 0)
        return READABLE;
    return errno == ENOENT || errno == ENOTDIR ? MISSING : UNREADABLE;
}

static bool has_same(const struct key_set *set, const void *key)
{
    const void *found = key_set_find(set, key);

    return found && set->kind->is_same(found, key);
}

size_t key_set_revoke_removed(const struct key_set *set, struct key_set *fresh)
{
    struct error error;
    bool is_whole = true;
    size_t revoked = 0;

    fresh->is_rereading = true;
    for (size_t i = 0; is_whole && i < set->source_count; i++)
        is_whole = key_set_load(fresh, set->kind, set->sources[i], &error);
    for (size_t i = 0; i < set->count; i++) {
        struct key_flags *flags = key_set_flags(set, i);

        if (!flags->is_revoked && !(is_whole && has_same(fresh, key_set_at(set, i)))) {
            enum file_state state = file_state(key_set_path(set, i));

            flags->is_revoked = state == MISSING || (state == READABLE && is_whole);
        }
        revoked += flags->is_revoked;
    }
    return revoked;
}

bool key_set_check_readable(const struct key_set *set, struct error *error)
{
    for (size_t i = 0; i < set->count; i++)
        if (!key_set_flags(set, i)->is_revoked && file_state(key_set_path(set, i)) == UNREADABLE)
            return fail(error, "%s: %m, and its key is in use; make it readable, or remove it",
                        key_set_path(set, i));
    return true;
}
