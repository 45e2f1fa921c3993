#include "daemon/net/quic/load.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/net/quic/quic.h"

#define MODULE "docd/quic.so"
#define INSTALLED DOCD_LIBDIR "/" MODULE
#define SELF "/proc/self/exe"

/* Beside a program that was copied to /tmp, anybody could have put a file of that name. */
static bool belongs_with(const char *path, const struct stat *program)
{
    struct stat module;

    return stat(path, &module) == 0 && (module.st_uid == 0 || module.st_uid == program->st_uid);
}

/* It goes by where the program is, so that a build or a staged tree uses its own module. */
static bool find_module(char path[PATH_MAX])
{
    static const char *const folders[] = { DOCD_SBIN_TO_LIBDIR, DOCD_BIN_TO_LIBDIR, "../lib" };
    char self[PATH_MAX] = "";
    struct stat program;
    char *slash = readlink(SELF, self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;

    if (!slash || stat(SELF, &program) != 0) {
        text_format(path, PATH_MAX, INSTALLED);
        return access(path, F_OK) == 0;
    }
    *slash = '\0';
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        text_format(path, PATH_MAX, "%s/%s/" MODULE, self, folders[i]);
        if (belongs_with(path, &program))
            return true;
    }
    return false;
}

static const struct quic *open_module(const char *path, struct error *error)
{
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct quic *quic = module ? dlsym(module, "docd_quic") : NULL;

    if (quic && strcmp(quic->version, DOCD_VERSION) == 0)
        return quic;
    if (quic)
        fail(error, "%s is of version %s, not " DOCD_VERSION, path, quic->version);
    else
        fail(error, "%s", dlerror());
    fail_within(error, "quic:// needs the docd-quic package, which cannot be loaded");
    if (module)
        dlclose(module);
    return NULL;
}

const struct quic *quic_load(struct error *error)
{
    static const struct quic *quic;
    char path[PATH_MAX];

    if (quic)
        return quic;
    if (find_module(path))
        quic = open_module(path, error);
    else
        fail(error, "quic:// needs the docd-quic package (" INSTALLED "), or a build with "
                    "-DDOCD_QUIC=ON");
    return quic;
}
