#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "tests/unit/support/scratch.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/support/support.h"

static int enter(void **state, const char *template)
{
    char *folder = strdup(template);

    *state = folder;
    return folder && mkdtemp(folder) ? chdir(folder) : -1;
}

int scratch_enter(void **state)
{
    return enter(state, "/tmp/docd-test-XXXXXX");
}

int scratch_enter_memory(void **state)
{
    return enter(state, "/dev/shm/docd-test-XXXXXX");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

int scratch_leave(void **state)
{
    int result = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

    free(*state);
    return result;
}

void scratch_write_bytes(const char *path, const void *bytes, size_t len)
{
    const char *slash = strrchr(path, '/');

    if (slash) {
        char *folder = strndup(path, (size_t)(slash - path));

        (void)mkdir(folder, 0700);
        free(folder);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, len, file), len);
    assert_int_equal(fclose(file), 0);
}

void scratch_write(const char *path, const char *text)
{
    scratch_write_bytes(path, text, strlen(text));
}

const char *scratch_read(const char *path)
{
    static char text[8192];
    FILE *file = fopen(path, "r");

    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    assert_int_equal(fclose(file), 0);
    return text;
}
