#include "daemon/keys/rivals.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

#include "daemon/system/files.h"

/* Its value is the state's name, a space and the directory. */
#define MARK "user.docd.oscore-state"
#define UNIT_DIRECTORIES "/var/lib/docd*"

enum { MARK_MAX = STATE_NAME_LEN + 1 + PATH_MAX };

bool rivals_check_directory(const struct own_counter *own, const char *directory,
                            struct error *error)
{
    unsigned instance;
    uint64_t next;

    if (path_is_same(directory, own->directory))
        return true;
    if (state_peek(directory, own->name, &instance, &next))
        return instance != own->instance || next <= own->next ||
               fail(error,
                    "the key already has a counter, %s/" STATE_FOLDER "/%s, and a second would "
                    "repeat nonces; use that directory, or make a new key",
                    directory, own->name);
    if (errno == ENOENT || errno == ENOTDIR || own->next > 0 ||
        (errno == EACCES && !own->must_see_everything))
        return true;
    return fail(error,
                "cannot tell whether the key has a counter in %s (%m), and a second would "
                "repeat nonces",
                directory);
}

/* The directory that the key's file points to, or NULL. The file may have held another key. */
static const char *read_mark(const struct own_counter *own, char mark[MARK_MAX])
{
    ssize_t len = getxattr(own->key_path, MARK, mark, MARK_MAX - 1);

    if (len <= STATE_NAME_LEN + 1 || memcmp(mark, own->name, STATE_NAME_LEN) != 0)
        return NULL;
    mark[len] = '\0';
    return mark + STATE_NAME_LEN + 1;
}

static bool is_among(const char *directory, const char *const *list)
{
    for (; list && *list; list++)
        if (path_is_same(directory, *list))
            return true;
    return false;
}

bool rivals_check(const struct own_counter *own, const char *const *excused, struct error *error)
{
    struct own_counter strict = *own;
    char mark[MARK_MAX];
    const char *marked = read_mark(own, mark);
    glob_t found = { 0 };

    strict.must_see_everything = true;
    if (marked && !rivals_check_directory(&strict, marked, error))
        return false;
    bool ok = glob(UNIT_DIRECTORIES, GLOB_ONLYDIR, NULL, &found) != GLOB_NOSPACE ||
              fail(error, "out of memory");

    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        strict.must_see_everything =
            own->must_see_everything && !is_among(found.gl_pathv[i], excused);
        ok = rivals_check_directory(&strict, found.gl_pathv[i], error);
    }
    globfree(&found);
    return ok;
}

bool rivals_mark_key(const struct own_counter *own)
{
    char mark[MARK_MAX], directory[PATH_MAX];
    const char *marked = read_mark(own, mark);

    if (marked && path_is_same(marked, own->directory))
        return true;
    text_format(mark, sizeof mark, "%s %s", own->name,
                realpath(own->directory, directory) ? directory : own->directory);
    return setxattr(own->key_path, MARK, mark, strlen(mark), 0) == 0;
}
