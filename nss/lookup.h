/* One lookup: localhost, then the shared table, then the daemon, and failing that the files. */
#ifndef NSS_LOOKUP_H
#define NSS_LOOKUP_H

#include "nss/output.h"

enum lookup_result {
    LOOKUP_FOUND = DOC_HOST_FOUND,
    LOOKUP_NO_NAME = DOC_HOST_NO_NAME,
    LOOKUP_NO_DATA = DOC_HOST_NO_DATA,
    LOOKUP_TRY_AGAIN = DOC_HOST_TRY_AGAIN,
    LOOKUP_UNAVAILABLE = DOC_HOST_UNAVAILABLE,
    LOOKUP_SHORT_BUFFER,
    LOOKUP_BAD_FAMILY,
};

/* Leaves errno as it was, and is not a cancellation point. */
enum lookup_result lookup(const struct doc_host_request *request, const struct output *output);

#endif
