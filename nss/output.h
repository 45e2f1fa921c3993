/* Host records as the structures that glibc's callers get. */
#ifndef NSS_OUTPUT_H
#define NSS_OUTPUT_H

#include <netdb.h>
#include <nss.h>

#include "src/host/record.h"

/* The caller's memory. One of `host` and `tuples` is set. */
struct output {
    struct hostent *host;
    struct gaih_addrtuple **tuples;
    const void *address; /* of a reverse lookup, as the caller gave it */
    size_t address_len;  /* of the addresses in `host` */
    char *buffer;
    size_t buffer_len;
    int32_t *ttl; /* or NULL */
};

/* Rotates each family's addresses by `turn`. False, with no result, if the buffer is too small. */
bool output_write(const struct output *output, const struct doc_host_record *record, size_t turn);

#endif
