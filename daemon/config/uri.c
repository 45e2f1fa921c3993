#include "daemon/config/uri.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/spelling.h"
#include "src/dns/name.h"

enum {
    BOTH_ROLES = TRAIT_LISTENS | TRAIT_UPSTREAM,
    OVER_UDP = TRAIT_IP | TRAIT_UDP,
    OVER_TCP = TRAIT_IP | TRAIT_TCP,
    COAP_TRAITS = TRAIT_COAP | TRAIT_PATH | TRAIT_PADS,
    TLS_OR_PSK = TRAIT_TLS | TRAIT_PSK,
};

static const struct {
    const char *name;
    uint16_t port;
    unsigned traits;
} schemes[] = {
#define SCHEME(id, name, port, traits, upstream) { name, port, traits },
#include "daemon/config/schemes.h"
#undef SCHEME
};

const char *scheme_name(enum scheme scheme)
{
    return schemes[scheme].name;
}

uint16_t scheme_default_port(enum scheme scheme)
{
    return schemes[scheme].port;
}

unsigned scheme_traits(enum scheme scheme)
{
    unsigned traits = schemes[scheme].traits;

    return (traits & TRAIT_IP) && !(traits & TRAIT_TLS) ? traits | TRAIT_CLEAR : traits;
}

bool uri_same_socket(const struct uri *a, const struct uri *b)
{
    if (a->scheme != b->scheme)
        return false;
    if (a->scheme == SCHEME_VARLINK)
        return strcmp(a->path, b->path) == 0;
    return address_equal(&a->address, &b->address);
}

static bool parse_scheme(struct uri *out, const char *name, struct error *error)
{
    struct spelling spelling = { .typed = name };

    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (strcasecmp(name, schemes[i].name) == 0) {
            out->scheme = (enum scheme)i;
            out->port = schemes[i].port;
            return true;
        }
        if (schemes[i].traits & BOTH_ROLES)
            spelling_offer(&spelling, schemes[i].name);
    }
    if (spelling.best)
        return fail(error, "unknown scheme \"%s\"; did you mean %s?", name, spelling.best);
    return fail(error, "the URI must start with a scheme such as coap://, coaps:// or dns://");
}

static bool parse_port(struct uri *out, const char *text, struct error *error)
{
    unsigned long port = strtoul(text, NULL, 10);

    if (text[strspn(text, "0123456789")] != '\0' || port < 1 || port > UINT16_MAX)
        return fail(error, "the port must be a number from 1 to 65535");
    out->port = (uint16_t)port;
    return true;
}

static bool parse_ipv6_host(struct uri *out, struct error *error)
{
    char *zone = strchr(out->host, '%');

    /* RFC 6874 writes the % before a zone as %25; people mostly do not. */
    if (zone && strncmp(zone, "%25", 3) == 0 && zone[3])
        memmove(zone + 1, zone + 3, strlen(zone + 3) + 1);
    if (strchr(out->host, ':') && address_parse(&out->address, out->host, out->port))
        return true;
    return fail(error, "[%s] is not an IPv6 address%s", out->host,
                zone ? " with the name or number of an interface" : "");
}

static bool parse_plain_host(struct uri *out, struct error *error)
{
    const char *host = out->host;
    uint8_t name[DOC_DNS_NAME_MAX];

    if (*host == '\0')
        return fail(error, "the URI has no host");
    if (host[strspn(host, "0123456789.")] == '\0')
        return address_parse(&out->address, host, out->port) ||
               fail(error, "%s is not an IPv4 address", host);
    if (host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] != '\0' ||
        doc_dns_name_from_text(name, host) <= 1)
        return fail(error, "\"%s\" is neither an address nor a host name", host);
    return true;
}

static bool parse_authority(struct uri *out, char *text, struct error *error)
{
    bool bracketed = *text == '[';
    char *host = text + bracketed;
    char *end = bracketed ? strchr(host, ']') : host + strcspn(host, ":");

    if (strchr(text, '@'))
        return fail(error, "the URI must not hold a user name or password");
    if (!end || (bracketed && end[1] && end[1] != ':'))
        return fail(error, "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT");
    const char *port = end + bracketed;
    if (!bracketed && *port && strchr(port + 1, ':'))
        return fail(error, "an IPv6 address needs brackets, as in [2001:db8::1]");
    if (*port && !parse_port(out, port + 1, error))
        return false;
    if ((size_t)(end - host) >= sizeof out->host)
        return fail(error, "the host is too long");
    memcpy(out->host, host, (size_t)(end - host));
    for (char *p = out->host; *p && *p != '%'; p++) /* interface names keep their case */
        *p = (char)tolower((uint8_t)*p);
    return bracketed ? parse_ipv6_host(out, error) : parse_plain_host(out, error);
}

static bool check_path_characters(const char *path, struct error *error)
{
    for (const char *p = path; *p; p++) {
        if (*p == '%' && !(isxdigit((uint8_t)p[1]) && isxdigit((uint8_t)p[2])))
            return fail(error, "a %% in the path needs two hex digits");
        if (*p == '#')
            return fail(error, "the URI must not have a #fragment");
        if (!isalnum((uint8_t)*p) && !strchr("-._~!$&'()*+,;=:@/?%", *p))
            return fail(error, "write byte 0x%02X in the path as %%%02X", (uint8_t)*p, (uint8_t)*p);
    }
    return true;
}

static bool parse_path(struct uri *out, const char *text, struct error *error)
{
    size_t len = strcspn(text, "{");
    const char *template = memchr(text, '?', len) ? "{&dns}" : "{?dns}";

    out->has_template = text[len] != '\0';
    if (out->has_template && strcmp(text + len, template) != 0)
        return fail(error, "the only template that this URI can have is %s, at its end", template);
    text_format(out->path, sizeof out->path, "%s%.*s", *text == '/' ? "" : "/", (int)len, text);
    if (!(scheme_traits(out->scheme) & TRAIT_PATH) && (out->path[1] || out->has_template))
        return fail(error, "a %s:// URI has no path", scheme_name(out->scheme));
    return check_path_characters(out->path, error);
}

static bool parse_socket_path(struct uri *out, const char *text, struct error *error)
{
    if (strncmp(text, "///", 3) == 0)
        text += 2;
    text_format(out->path, sizeof out->path, "%s", text);
    return *text || fail(error, "varlink: needs the path of a socket");
}

bool uri_parse(struct uri *out, const char *text, struct error *error)
{
    char part[URI_MAX];
    size_t len = strcspn(text, ":");

    memset(out, 0, sizeof *out);
    if (strlen(text) >= URI_MAX)
        return fail(error, "the URI is longer than %d bytes", URI_MAX - 1);
    text_format(out->text, sizeof out->text, "%s", text);
    text_format(part, sizeof part, "%.*s", text[len] ? (int)len : 0, text);
    if (!parse_scheme(out, part, error))
        return false;
    text += len + 1;
    if (out->scheme == SCHEME_VARLINK)
        return parse_socket_path(out, text, error);
    if (strncmp(text, "//", 2) != 0)
        return fail(error, "the URI must start with %s://", scheme_name(out->scheme));
    text += 2;
    if (strpbrk(text, " \t") && strstr(text, "://"))
        return fail(error, "give one URI here, and start another section for the next");
    len = strcspn(text, "/?#{");
    text_format(part, sizeof part, "%.*s", (int)len, text);
    return parse_authority(out, part, error) && parse_path(out, text + len, error);
}
