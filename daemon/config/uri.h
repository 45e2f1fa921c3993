/* The URIs of listeners, upstreams and proxies. */
#ifndef DOCD_URI_H
#define DOCD_URI_H

#include "daemon/base/address.h"

enum scheme {
#define SCHEME(id, name, port, traits, upstream) SCHEME_##id,
#include "daemon/config/schemes.h"
#undef SCHEME
};

/* What a scheme is, and where it may be used. */
enum trait {
    TRAIT_LISTENS = 1 << 0,
    TRAIT_UPSTREAM = 1 << 1,
    TRAIT_UDP = 1 << 2,
    TRAIT_TCP = 1 << 3,
    TRAIT_IP = 1 << 4,
    TRAIT_COAP = 1 << 5,
    TRAIT_TLS = 1 << 6,   /* or DTLS */
    TRAIT_CLEAR = 1 << 7, /* it lacks TRAIT_TLS, so the transport protects nothing */
    TRAIT_QUIC = 1 << 8,
    TRAIT_PSK = 1 << 9, /* its (D)TLS also takes a pre-shared key */
    TRAIT_PADS = 1 << 10,
    TRAIT_PATH = 1 << 11,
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
unsigned scheme_traits(enum scheme scheme);

/* Whether two listeners' URIs have the same scheme and the same address or socket path. */
bool uri_same_socket(const struct uri *a, const struct uri *b);

#endif
