#include "nss/system.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

uint64_t clock_ms(void)
{
    struct timespec now = { 0 };

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

const char *runtime_folder(void)
{
    const char *folder = secure_getenv("DOCD_RUNTIME_DIR");

    return folder && folder[0] ? folder : "/run/docd";
}

/* Without snprintf, which needs more stack than all the rest of the plugin. */
bool join_path(char *out, size_t cap, const char *folder, const char *name)
{
    if (strlen(folder) + strlen(name) + 2 > cap)
        return false;
    stpcpy(stpcpy(stpcpy(out, folder), "/"), name);
    return true;
}
