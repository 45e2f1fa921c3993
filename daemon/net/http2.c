#include "daemon/net/http2.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libnghttp2.so.14"

struct http2 http2;

static bool find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);

    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

bool http2_load(struct error *error)
{
    static void *library;

    if (!library)
        library = dlopen(LIBRARY, RTLD_NOW);
#define FIND(name) &&find(library, "nghttp2_" #name, &http2.name)
    return (library HTTP2_FUNCTIONS(FIND)) ||
           fail(error, "https:// needs " LIBRARY ": %s", dlerror());
}
