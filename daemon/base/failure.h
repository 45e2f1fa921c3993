/* Why a lookup got no answer: the code that goes with a failure's text. */
#ifndef DOCD_FAILURE_H
#define DOCD_FAILURE_H

#include <stdbool.h>
#include <stdint.h>

enum failure {
    FAILURE_NONE,
#define FAILURE(code, name, ede, summary, advice) FAILURE_##code,
#include "daemon/base/failure_table.h"
#undef FAILURE
    FAILURE_COUNT
};

/* The INFO-CODEs of RFC 8914 that docd gives. */
enum ede_code {
    EDE_OTHER = 0,
    EDE_STALE_ANSWER = 3,
    EDE_CACHED_ERROR = 13,
    EDE_NOT_READY = 14,
    EDE_BLOCKED = 15,
    EDE_PROHIBITED = 18,
    EDE_STALE_NXDOMAIN = 19,
    EDE_NOT_AUTHORITATIVE = 20,
    EDE_NOT_SUPPORTED = 21,
    EDE_NO_REACHABLE_AUTHORITY = 22,
    EDE_NETWORK_ERROR = 23,
};

struct failure_info {
    const char *name; /* for counters and JSON */
    enum ede_code ede;
    const char *summary; /* the EXTRA-TEXT: short, and with nothing private in it */
    const char *advice;  /* what the administrator can do, as a sentence */
};

const struct failure_info *failure_info(enum failure failure);
/* FAILURE_NONE if no code has that name, or for NULL. */
enum failure failure_from_name(const char *name);

/* Whether the failure says nothing about other names, nor about the path. */
static inline bool failure_is_of_question(enum failure failure)
{
    return failure >= FAILURE_SLOW_NAME;
}

/* Whether trying again within the same lookup is pointless. */
static inline bool failure_is_final(enum failure failure)
{
    return failure == FAILURE_NO_ROUTE || failure == FAILURE_CERTIFICATE ||
           failure == FAILURE_OVERLOAD;
}

#endif
