#include "daemon/base/failure.h"

#include <assert.h>
#include <string.h>

static const struct failure_info failures[FAILURE_COUNT] = {
    { "none", EDE_OTHER, "no failure", "There is nothing to do." },
#define FAILURE(code, name, ede, summary, advice) { name, ede, summary, advice },
#include "daemon/base/failure_table.h"
};

const struct failure_info *failure_info(enum failure failure)
{
    assert(failure < FAILURE_COUNT);
    return &failures[failure];
}

enum failure failure_from_name(const char *name)
{
    for (enum failure failure = 0; name && failure < FAILURE_COUNT; failure++)
        if (strcmp(name, failures[failure].name) == 0)
            return failure;
    return FAILURE_NONE;
}
