#include "daemon/config/check.h"

#include <ifaddrs.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/net/quic/load.h"

/* Fails at the line of `key` in the section, or at the section's own if it has no such line. */
#define BLAME(section, key, ...)                                                                   \
    (fail(error, __VA_ARGS__) || fail_within(error, "%s", section_origin(section, key)))

static bool check_credentials(const struct security *security, const struct section *section,
                              struct error *error)
{
    const char *key = security->credentials.private_key ? "PrivateKey" : "Certificate";

    return credentials_check(&security->credentials, error) ||
           fail_within(error, "%s", section_origin(section, key));
}

static bool check_transport(const struct uri *uri, const struct section *section,
                            struct error *error)
{
    unsigned traits = scheme_traits(uri->scheme);

    /* RFC 7858 section 3.1, RFC 8094 section 3.1 and RFC 9250 section 4.1.1. */
    if (scheme_default_port(uri->scheme) == scheme_default_port(SCHEME_TLS) &&
        uri->port == scheme_default_port(SCHEME_DNS))
        return BLAME(section, "URI", "port 53 is for plain DNS; %s:// uses 853",
                     scheme_name(uri->scheme));
    if ((traits & TRAIT_TLS) && !(traits & TRAIT_PSK) && section_entry(section, "PSK"))
        return BLAME(section, "PSK", "%s:// takes certificates, not PSK=; dtls:// takes both",
                     scheme_name(uri->scheme));
    return uri->scheme != SCHEME_QUIC || quic_load(error) ||
           fail_within(error, "%s", section_origin(section, "URI"));
}

static void warn_if_no_keys(const struct section *section, const char *key, size_t count)
{
    if (count == 0 && section_entry(section, key))
        log_line(LOG_WARNING, "%s: %s= holds no keys yet", section_origin(section, key), key);
}

/* Where OSCORE is asked for too, it keeps anonymous clients out. */
static bool is_psk_optional(const struct security *security, const struct section *section)
{
    return section_entry(section, "PSK") && security->credentials.chain &&
           !security->credentials.authorities &&
           (!security_has_oscore(security) || security->unprotected);
}

static bool check_listener(const struct listen_config *listener, const struct section *section,
                           struct error *error)
{
    const struct security *security = &listener->security;
    unsigned traits = scheme_traits(listener->uri.scheme);

    if (!check_transport(&listener->uri, section, error) ||
        !check_credentials(security, section, error))
        return false;
    if (security->credentials.authorities && !security->credentials.chain)
        return BLAME(section, "CA", "CA= needs Certificate= and PrivateKey= on a listener");
    if ((traits & TRAIT_TLS) && !section_entry(section, "PSK") && !security->credentials.chain)
        return BLAME(section, "URI", "%s needs %sCertificate= and PrivateKey=", listener->uri.text,
                     traits & TRAIT_QUIC ? "" : "PSK=, or ");
    if ((traits & TRAIT_COAP) && (traits & TRAIT_CLEAR) && !security_has_oscore(security) &&
        !security->unprotected && listener->proxy_to.count == 0)
        return BLAME(section, "URI",
                     "%s has no protection: give it OSCORE=, or say Unprotected=yes",
                     listener->uri.text);
    if (security->edhoc.count > 0 && !security->edhoc.has_secret)
        return BLAME(section, "EDHOC", "EDHOC=: none of its files has gateway_private_key");
    for (size_t i = 0; i < listener->proxy_to.count; i++) {
        const struct uri *origin = &listener->proxy_to.items[i];

        if (origin->scheme != SCHEME_COAP || origin->address.sa.sa_family == AF_UNSPEC)
            return BLAME(section, "ProxyTo", "ProxyTo=: %s is not a coap:// URI with an IP address",
                         origin->text);
    }
    if (is_psk_optional(security, section))
        log_line(LOG_WARNING,
                 "%s: with Certificate= and no CA=, clients within Allow= need no key, despite "
                 "PSK=; add CA=, or remove Certificate=",
                 section_origin(section, "PSK"));
    warn_if_no_keys(section, "OSCORE", security->oscore.count);
    warn_if_no_keys(section, "EDHOC", security->edhoc.count);
    warn_if_no_keys(section, "Group", security->group.count);
    warn_if_no_keys(section, "PSK", security->psk.count);
    return true;
}

static bool is_wildcard(const struct address *address)
{
    if (address->sa.sa_family == AF_INET)
        return address->in.sin_addr.s_addr == INADDR_ANY;
    return IN6_IS_ADDR_UNSPECIFIED(&address->in6.sin6_addr);
}

/* Whether a socket bound to `bound` takes the port of `other`. [::] covers IPv4 too. */
static bool covers(const struct address *bound, const struct address *other)
{
    if (address_port(bound) != address_port(other))
        return false;
    if (!is_wildcard(bound))
        return address_equal(bound, other);
    return bound->sa.sa_family == AF_INET6 || other->sa.sa_family == AF_INET;
}

static bool share_transport(enum scheme a, enum scheme b)
{
    return scheme_traits(a) & scheme_traits(b) & (TRAIT_UDP | TRAIT_TCP);
}

static bool collide(const struct uri *a, const struct uri *b)
{
    if (!share_transport(a->scheme, b->scheme))
        return uri_same_socket(a, b);
    return covers(&a->address, &b->address) || covers(&b->address, &a->address);
}

static bool is_built_in(const struct config *config, const struct uri *uri)
{
    char path[URI_MAX];

    text_format(path, sizeof path, "%s/io.docd", config->resolver.runtime_directory);
    return uri->scheme == SCHEME_VARLINK && strcmp(uri->path, path) == 0;
}

static bool check_collisions(const struct config *config, const struct source *source, size_t index,
                             struct error *error)
{
    const struct uri *uri = &config->listeners[index].uri;
    const struct section *section = &source->listeners[index];

    if (is_built_in(config, uri))
        return BLAME(section, "URI", "docd always listens on %s; remove this section", uri->path);
    for (size_t i = 0; i < index; i++) {
        const struct uri *other = &config->listeners[i].uri;

        if (collide(uri, other))
            return BLAME(section, "URI", "%s needs the same socket as %s at %s%s", uri->text,
                         other->text, section_origin(&source->listeners[i], "URI"),
                         uri->address.sa.sa_family == other->address.sa.sa_family
                             ? ""
                             : "; [::] alone takes both IPv6 and IPv4");
    }
    return true;
}

static bool check_key_count(const struct section *section, const char *key, size_t count,
                            struct error *error)
{
    return count == 1 || !section_entry(section, key) ||
           BLAME(section, key, "%s= holds %zu keys, and an upstream needs exactly one", key, count);
}

static bool check_protection(const struct upstream_config *upstream, const struct section *section,
                             struct error *error)
{
    const struct security *security = &upstream->security;

    if (!check_key_count(section, "OSCORE", security->oscore.count, error) ||
        !check_key_count(section, "EDHOC", security->edhoc.count, error) ||
        !check_key_count(section, "Group", security->group.count, error) ||
        !check_key_count(section, "PSK", security->psk.count, error) ||
        !check_credentials(security, section, error))
        return false;
    if (security->oscore.count + security->edhoc.count + security->group.count > 1)
        return BLAME(section, security->group.count ? "Group" : "EDHOC",
                     "an upstream uses only one of OSCORE=, EDHOC= and Group=");
    if (security->psk.count && (security->credentials.chain || security->credentials.authorities))
        return BLAME(section, "PSK", "an upstream uses PSK= or certificates, not both");
    if (!(scheme_traits(upstream->uri.scheme) & TRAIT_COAP) ||
        upstream_config_is_protected(upstream) || security->unprotected)
        return true;
    return BLAME(section, "URI",
                 "%s has no protection%s: give it OSCORE=, %sor say Unprotected=yes",
                 upstream->uri.text, upstream->proxy ? " from its proxy" : "",
                 upstream->proxy ? "" : "use coaps://, ");
}

static bool check_location(const struct upstream_config *upstream, const struct section *section,
                           struct error *error)
{
    const struct uri *hop = upstream_config_next_hop(upstream);
    bool has_address = section_entry(section, "Address"),
         has_bootstrap = upstream->bootstrap.count || upstream->bootstrap_links;
    const char *given = has_address ? "Address" : "Bootstrap";

    if (hop->address.sa.sa_family != AF_UNSPEC)
        return (!has_address && !has_bootstrap) ||
               BLAME(section, given, "%s= is for a host name, and %s has an address", given,
                     hop->text);
    if (has_address && has_bootstrap)
        return BLAME(section, "Bootstrap", "give Address= or Bootstrap=, not both");
    return upstream->addresses.count || has_bootstrap ||
           BLAME(section, upstream->proxy ? "Proxy" : "URI",
                 "docd cannot ask itself where %s is: add Address=, or Bootstrap= with a plain "
                 "DNS server",
                 hop->host);
}

static bool check_method(const struct upstream_config *upstream, const struct section *section,
                         struct error *error)
{
    if (upstream->method == DOC_COAP_GET && !upstream->uri.has_template)
        return BLAME(section, "Method",
                     "Method=get needs a URI that ends in a template, such as /dns{?dns}");
    if (upstream->method == DOC_COAP_POST && upstream->observe.count)
        return BLAME(section, "Observe", "Observe= needs Method=fetch or Method=get");
    if (upstream->method == DOC_COAP_POST && upstream->security.group.count)
        return BLAME(section, "Group", "Group= needs Method=fetch or Method=get");
    if (upstream->observe.count && upstream->security.group.count)
        return BLAME(section, "Observe", "Observe= does not work with Group=");
    return true;
}

static bool is_interface_address(const struct address *address)
{
    struct ifaddrs *list;
    bool found = false;

    if (getifaddrs(&list) != 0)
        return false;
    for (const struct ifaddrs *item = list; item && !found; item = item->ifa_next) {
        struct address own = *address;

        if (!item->ifa_addr || item->ifa_addr->sa_family != address->sa.sa_family)
            continue;
        memcpy(&own, item->ifa_addr, address_len(address));
        address_set_missing_port(&own, address_port(address));
        found = address_equal(&own, address);
    }
    freeifaddrs(list);
    return found;
}

static bool reaches(const struct address *address, enum scheme scheme, const struct uri *listener)
{
    if (!share_transport(scheme, listener->scheme) || !covers(&listener->address, address))
        return false;
    return !is_wildcard(&listener->address) || is_wildcard(address) ||
           address_is_loopback(address) || is_interface_address(address);
}

static bool any_reaches(const struct addresses *addresses, enum scheme scheme,
                        const struct uri *listener)
{
    for (size_t i = 0; i < addresses->count; i++)
        if (reaches(&addresses->items[i], scheme, listener))
            return true;
    return false;
}

bool config_is_own_listener(const struct config *config, const struct address *address)
{
    for (size_t i = 0; i < config->listener_count; i++)
        if (reaches(address, SCHEME_DNS, &config->listeners[i].uri))
            return true;
    return false;
}

static bool check_loop(const struct config *config, const struct upstream_config *upstream,
                       const struct section *section, struct error *error)
{
    const struct uri *hop = upstream_config_next_hop(upstream);

    for (size_t i = 0; i < config->listener_count; i++) {
        const struct listen_config *own = &config->listeners[i];
        bool forwards = upstream->proxy && own->proxy_to.count;

        if (!forwards && any_reaches(&upstream->addresses, hop->scheme, &own->uri))
            return BLAME(section, upstream->proxy ? "Proxy" : "URI",
                         "%s is docd's own listener %s: it would ask itself", hop->text,
                         own->uri.text);
        if (any_reaches(&upstream->bootstrap, SCHEME_DNS, &own->uri))
            return BLAME(section, "Bootstrap",
                         "Bootstrap= is docd's own listener %s: it would ask itself",
                         own->uri.text);
    }
    return true;
}

/* A domain that both serve, or NULL. No Domains= means the root. */
static const uint8_t *common_domain(const struct names *a, const struct names *b)
{
    static const uint8_t root[] = { 0 };

    for (size_t i = 0; i == 0 || i < a->count; i++) {
        const uint8_t *domain = a->count ? a->items[i] : root;

        for (size_t j = 0; j == 0 || j < b->count; j++)
            if (doc_dns_name_equal(domain, b->count ? b->items[j] : root))
                return domain;
    }
    return NULL;
}

static bool check_fallback(const struct config *config, const struct source *source, size_t index,
                           struct error *error)
{
    const struct upstream_config *upstream = &config->upstreams[index];
    bool protected = upstream_config_is_protected(upstream);
    char text[DOC_DNS_NAME_TEXT_MAX] = "all names";

    for (size_t i = 0; i < index; i++) {
        const struct upstream_config *other = &config->upstreams[i];
        const uint8_t *domain;

        if (upstream_config_is_protected(other) == protected ||
            !(domain = common_domain(&upstream->domains, &other->domains)))
            continue;
        if (*domain)
            doc_dns_name_to_text(text, domain);
        return BLAME(&source->upstreams[index], "URI",
                     "%s is %s and %s at %s is %s, but both serve %s; docd never falls back to "
                     "less protection, so remove one or give it other Domains=",
                     upstream->uri.text, protected ? "protected" : "unprotected", other->uri.text,
                     section_origin(&source->upstreams[i], "URI"),
                     protected ? "unprotected" : "protected", text);
    }
    return true;
}

static bool check_link(const struct config *config, const struct source *source, size_t index,
                       struct error *error)
{
    const struct link_config *link = &config->links[index];
    const struct section *section = &source->links[index];
    char text[DOC_DNS_NAME_TEXT_MAX] = "all names";

    if (link->names.count == 0)
        return BLAME(section, "Name", "[Link] needs a Name=, such as eth0, or * for any interface");
    for (size_t i = 0; link->domains.count > 0 && i < config->upstream_count; i++) {
        const struct upstream_config *upstream = &config->upstreams[i];
        const uint8_t *domain = common_domain(&link->domains, &upstream->domains);

        if (!domain || !upstream_config_is_protected(upstream))
            continue;
        if (*domain)
            doc_dns_name_to_text(text, domain);
        return BLAME(section, "Domains",
                     "a link's servers are unprotected and %s at %s is protected, but both would "
                     "serve %s; docd never falls back to less protection",
                     upstream->uri.text, section_origin(&source->upstreams[i], "URI"), text);
    }
    return true;
}

bool config_check(const struct config *config, const struct source *source, struct error *error)
{
    for (size_t i = 0; i < source->listener_count; i++)
        if (!check_listener(&config->listeners[i], &source->listeners[i], error) ||
            !check_collisions(config, source, i, error))
            return false;
    for (size_t i = 0; i < source->upstream_count; i++) {
        const struct upstream_config *upstream = &config->upstreams[i];
        const struct section *section = &source->upstreams[i];

        if (!check_transport(&upstream->uri, section, error) ||
            !check_protection(upstream, section, error) ||
            !check_location(upstream, section, error) || !check_method(upstream, section, error) ||
            !check_loop(config, upstream, section, error) ||
            !check_fallback(config, source, i, error))
            return false;
        if (upstream->bootstrap_links && config->link_count == 0)
            return BLAME(section, "Bootstrap",
                         "Bootstrap=link needs a [Link] section that names the interfaces");
    }
    for (size_t i = 0; i < source->link_count; i++)
        if (!check_link(config, source, i, error))
            return false;
    return true;
}
