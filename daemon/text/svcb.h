/* The parameters of SVCB and HTTPS records (RFC 9460), with docpath (RFC 9953 section 3.2). */
#ifndef DOCD_TEXT_SVCB_H
#define DOCD_TEXT_SVCB_H

#include <stdio.h>

#include "src/wire/wire.h"

enum svcb_key {
    SVCB_MANDATORY,
    SVCB_ALPN,
    SVCB_NO_DEFAULT_ALPN,
    SVCB_PORT,
    SVCB_IPV4HINT,
    SVCB_ECH,
    SVCB_IPV6HINT,
    SVCB_DOHPATH,
    SVCB_DOCPATH = 10,
};

struct svcb_param {
    bool started; /* false in the zeroed one that begins a walk */
    uint16_t key;
    struct doc_reader value;
};

/* False at the end, and on keys out of order or a value of the wrong shape, which also fail r. */
bool svcb_next_param(struct doc_reader *r, struct svcb_param *param);
/* The next item of a checked list: a key, an address, an ALPN ID or a path segment. */
bool svcb_next_item(struct svcb_param *param, struct doc_reader *item);

/* Prints the rest of r, each parameter after a space. */
bool svcb_put_params(FILE *out, struct doc_reader *r);

#endif
