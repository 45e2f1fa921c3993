/* The URIs of listeners, upstreams and proxies. */
#ifndef DOCD_URI_H
#define DOCD_URI_H

#include "daemon/base/address.h"

enum scheme {
    SCHEME_DNS,
    SCHEME_COAP,
    SCHEME_COAPS,
    SCHEME_COAP_TCP,
    SCHEME_COAPS_TCP,
    SCHEME_DTLS,
    SCHEME_QUIC,
    SCHEME_VARLINK,
};

enum { URI_MAX = 512 };

struct uri {
    char text[URI_MAX]; /* as the user wrote it */
    enum scheme scheme;
    char host[256];         /* lower case, without brackets */
    uint16_t port;          /* the scheme's default if none was given */
    struct address address; /* with the port; AF_UNSPEC if the host is a name */
    char path[URI_MAX];     /* with its query, still percent-encoded, without the template */
    bool has_template;      /* it ended in {?dns} or {&dns} */
};

bool uri_parse(struct uri *out, const char *text, struct error *error);
const char *scheme_name(enum scheme scheme);
uint16_t scheme_default_port(enum scheme scheme);

#endif
