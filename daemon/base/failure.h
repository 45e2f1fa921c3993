/* Why a lookup got no answer: the code that goes with a failure's text. */
#ifndef DOCD_FAILURE_H
#define DOCD_FAILURE_H

#include <stdbool.h>
#include <stdint.h>

enum failure {
    FAILURE_NONE,

    /* Of this daemon. */
    FAILURE_NO_UPSTREAM, /* none is configured at all */
    FAILURE_NO_DOMAIN,   /* none is configured for this name */
    FAILURE_OVERLOAD,    /* too many lookups, or no memory */
    FAILURE_STORAGE,     /* the OSCORE state cannot be written */
    FAILURE_BLOCKED,     /* by a list of names */

    /* Of the path to a server, and so of every name. */
    FAILURE_UPSTREAM,    /* for a reason that has no code of its own */
    FAILURE_TIMEOUT,     /* the path is silent */
    FAILURE_SLOW_LINK,   /* the round trip exceeds Timeout= */
    FAILURE_NO_ROUTE,    /* the kernel has none */
    FAILURE_UNREACHABLE, /* an ICMP error, or a refused connection */
    FAILURE_BOOTSTRAP,   /* the server's name has no address */
    FAILURE_HANDSHAKE,
    FAILURE_CERTIFICATE,
    FAILURE_KEY_REFUSED,
    FAILURE_REFUSED, /* a CoAP or HTTP error */

    /* Of one question. */
    FAILURE_SLOW_NAME, /* the server is alive, but has no answer yet */
    FAILURE_SERVER,    /* it answered with an error, such as SERVFAIL */
    FAILURE_BAD_ANSWER,
    FAILURE_TOO_LARGE,
    FAILURE_CNAME_LOOP, /* or too long a chain */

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

static inline bool failure_is_timeout(enum failure failure)
{
    return failure == FAILURE_TIMEOUT || failure == FAILURE_SLOW_LINK ||
           failure == FAILURE_SLOW_NAME;
}

#endif
