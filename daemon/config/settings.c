#include "daemon/config/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/nat64.h"
#include "daemon/base/spelling.h"
#include "daemon/base/text_file.h"
#include "daemon/system/user.h"

#define DAY_MS UINT64_C(86400000)

static bool parse_cache_size(const struct value *value, struct error *error)
{
    uint64_t size;

    if (!value_size(value->text, &size, error))
        return false;
    *(size_t *)value->field = (size_t)size;
    return size <= 1 << 30 || fail(error, "the most is 1G");
}

static bool parse_timeout(const struct value *value, struct error *error)
{
    uint64_t *ms = value->field;

    return value_duration_ms(value->text, ms, error) &&
           ((*ms >= 10 && *ms <= 600000) || fail(error, "it must be from 10ms to 10min"));
}

static bool parse_serve_stale(const struct value *value, struct error *error)
{
    uint64_t *ms = value->field;

    return value_duration_ms(value->text, ms, error) &&
           (*ms <= 365 * DAY_MS || fail(error, "the most is 365d"));
}

static bool parse_ttl(const struct value *value, struct error *error)
{
    uint64_t ms;

    if (!value_duration_ms(value->text, &ms, error))
        return false;
    *(uint32_t *)value->field = (uint32_t)((ms + 999) / 1000);
    return ms <= 7 * DAY_MS || fail(error, "the most is 7d");
}

static bool parse_families(const struct value *value, struct error *error)
{
    static const struct choice choices[] = { { "ipv4", 1 }, { "ipv6", 2 }, { "both", 3 }, { 0 } };
    struct resolver_config *resolver = value->field;
    int families = 0, family;

    for (char *rest = value->text, *item; (item = value_next_item(&rest)); families |= family)
        if (!value_choice(item, choices, &family, error))
            return false;
    resolver->ipv4 = families & 1;
    resolver->ipv6 = families & 2;
    return families || fail(error, "expected ipv4, ipv6 or both");
}

static bool parse_search(const struct value *value, struct error *error)
{
    CONTAINER_OF(value->field, struct resolver_config, search)->has_search = true;
    return value_names(value, error);
}

static bool parse_ndots(const struct value *value, struct error *error)
{
    CONTAINER_OF(value->field, struct resolver_config, ndots)->has_ndots = true;
    return value_number(value->text, 0, 15, value->field, error);
}

static bool parse_dns64(const struct value *value, struct error *error)
{
    struct resolver_config *resolver = value->field;
    bool on;

    if (strchr(value->text, ':'))
        return (network_parse(&resolver->dns64_prefix, value->text) &&
                nat64_prefix_is_valid(&resolver->dns64_prefix)) ||
               fail(error,
                    "\"%s\" is not a NAT64 prefix such as 64:ff9b::/96: it has 32, 40, 48, 56, 64 "
                    "or 96 bits, and bits 64 to 71 are zero",
                    value->text);
    resolver->dns64_auto = strcasecmp(value->text, "auto") == 0;
    return resolver->dns64_auto ||
           (value_bool(&(struct value){ value->text, &on, NULL }, error) && !on) ||
           fail(error, "\"%s\" is not no, auto or a prefix such as 64:ff9b::/96", value->text);
}

static bool parse_bootstrap(const struct value *value, struct error *error)
{
    struct upstream_config *upstream = value->field;

    for (char *rest = value->text, *item; (item = value_next_item(&rest));) {
        if (strcasecmp(item, "link") == 0)
            upstream->bootstrap_links = true;
        else if (!value_addresses(&(struct value){ item, &upstream->bootstrap, NULL }, error))
            return false;
    }
    return true;
}

/* It need not exist yet. */
static bool parse_interface(const struct value *value, struct error *error)
{
    if (strlen(value->text) >= IF_NAMESIZE || strpbrk(value->text, "/ \t*?"))
        return fail(error, "\"%s\" is not one interface, such as wwan0", value->text);
    text_format(value->field, IF_NAMESIZE, "%s", value->text);
    return true;
}

static bool parse_firewall_mark(const struct value *value, struct error *error)
{
    bool is_hex = strncasecmp(value->text, "0x", 2) == 0;
    char *end;
    unsigned long long mark = strtoull(value->text, &end, is_hex ? 16 : 10);

    *(uint32_t *)value->field = (uint32_t)mark;
    return (isdigit((uint8_t)*value->text) && !*end && mark <= UINT32_MAX) ||
           fail(error, "\"%s\" is not a mark of 32 bits, such as 53 or 0x35", value->text);
}

static bool parse_link_names(const struct value *value, struct error *error)
{
    struct patterns *list = value->field;

    for (char *rest = value->text, *item; (item = value_next_item(&rest));) {
        size_t len_max = strpbrk(item, "*?[") ? sizeof *list->items - 1 : IF_NAMESIZE - 1;

        if (strlen(item) > len_max || strchr(item, '/') || *item == '!')
            return fail(error, "\"%s\" is not an interface such as eth0, or a pattern such as wl*",
                        item);
        void *items = reallocarray(list->items, list->count + 1, sizeof *list->items);
        if (!items)
            return fail(error, "out of memory");
        list->items = items;
        text_format(list->items[list->count++], sizeof *list->items, "%s", item);
    }
    return true;
}

static bool parse_link_domains(const struct value *value, struct error *error)
{
    CONTAINER_OF(value->field, struct link_config, domains)->has_domains = true;
    return value_domains(value, error);
}

static bool parse_instance(const struct value *value, struct error *error)
{
    struct sequence_settings *state = value->field;
    char *count = value->text, *number = strsep(&count, "/");

    if (!count)
        return fail(error, "expected NUMBER/COUNT, such as 1/2");
    return value_number(text_trim(count), 1, SEQUENCE_INSTANCES_MAX, &state->instance_count,
                        error) &&
           value_number(text_trim(number), 1, state->instance_count, &state->instance, error);
}

static bool parse_rate_limit(const struct value *value, struct error *error)
{
    char *period = value->text, *count = strsep(&period, "/"), one_unit[32];
    unsigned lookups;
    uint64_t ms;

    if (!period || !*(period = text_trim(period)))
        return fail(error, "expected LOOKUPS/TIME, such as 100/1min");
    text_format(one_unit, sizeof one_unit, "1%s", period);
    if (!value_number(text_trim(count), 1, 1000000, &lookups, error) ||
        !(value_duration_ms(period, &ms, error) ||
          (isalpha((uint8_t)*period) && value_duration_ms(one_unit, &ms, &(struct error){ "" }))))
        return false;
    if (ms < 1000 || ms > 365 * DAY_MS)
        return fail(error, "the time must be from 1s to 365d");
    *(struct rate *)value->field = (struct rate){ lookups, ms * 1000 / lookups };
    return true;
}

static bool parse_name_list(const struct value *value, enum name_list_kind kind,
                            struct error *error)
{
    char *path = value_to_path(value->text, value->folder, error);
    bool ok = path && name_list_load(value->field, kind, path, error);

    free(path);
    return ok;
}

static bool parse_allow_names(const struct value *value, struct error *error)
{
    return parse_name_list(value, NAMES_ALLOWED, error);
}

static bool parse_block_names(const struct value *value, struct error *error)
{
    return parse_name_list(value, NAMES_BLOCKED, error);
}

static bool parse_user(const struct value *value, struct error *error)
{
    char **name = value->field;
    struct user user;

    if (!user_find(&user, value->text, error))
        return false;
    *name = strdup(value->text);
    return *name || fail(error, "out of memory");
}

static bool parse_uri_for(struct uri *uri, const char *text, unsigned role, struct error *error)
{
    if (!uri_parse(uri, text, error))
        return false;
    return (scheme_traits(uri->scheme) & role) ||
           fail(error, "docd cannot use %s %s", scheme_name(uri->scheme),
                role == TRAIT_LISTENS ? "to listen" : "for an upstream");
}

static bool parse_listen_uri(const struct value *value, struct error *error)
{
    struct uri *uri = value->field;

    if (!parse_uri_for(uri, value->text, TRAIT_LISTENS, error))
        return false;
    if (scheme_traits(uri->scheme) & TRAIT_IP)
        return uri->address.sa.sa_family != AF_UNSPEC ||
               fail(error, "a listener needs an IP address, or [::] for all, not a name");

    char *path = value_to_path(uri->path, value->folder, error);
    if (!path)
        return false;
    text_format(uri->path, sizeof uri->path, "%s", path);
    free(path);
    return strlen(uri->path) < sizeof((struct sockaddr_un){ 0 }).sun_path ||
           fail(error, "%s is too long for the path of a socket", uri->path);
}

static bool parse_upstream_uri(const struct value *value, struct error *error)
{
    return parse_uri_for(value->field, value->text, TRAIT_UPSTREAM, error);
}

static bool parse_proxy(const struct value *value, struct error *error)
{
    struct uri *proxy = *(struct uri **)value->field = malloc(sizeof *proxy);

    if (!proxy)
        return fail(error, "out of memory");
    if (!parse_uri_for(proxy, value->text, TRAIT_UPSTREAM, error))
        return false;
    if (!(scheme_traits(proxy->scheme) & TRAIT_COAP))
        return fail(error, "a proxy needs a CoAP URI");
    return (!proxy->path[1] && !proxy->has_template) || fail(error, "a proxy's URI has no path");
}

static bool looks_like_secret(const char *text)
{
    for (; *text; text++)
        if (strspn(text, "0123456789abcdefABCDEF") >= 16)
            return true;
    return false;
}

/* The path of a key file. What may be a key, pasted in by mistake, is kept out of the error. */
static char *key_path(const struct value *value, struct error *error)
{
    char *path = value_to_path(value->text, value->folder, error);

    if (!path || !looks_like_secret(value->text) || strpbrk(value->text, "/.") ||
        access(path, F_OK) == 0)
        return path;
    free(path);
    fail(error, "there is no such file; give the path of a key file, not the key");
    return NULL;
}

/* Defines a parser that hands the path in the value to a loader of its field. */
#define FILE_PARSER(name, load)                                                                    \
    static bool name(const struct value *value, struct error *error)                               \
    {                                                                                              \
        char *path = key_path(value, error);                                                       \
        bool ok = path && load(value->field, path, error);                                         \
        free(path);                                                                                \
        return ok;                                                                                 \
    }

FILE_PARSER(parse_oscore, oscore_keys_load)
FILE_PARSER(parse_edhoc, edhoc_keys_load)
FILE_PARSER(parse_group, group_keys_load)
FILE_PARSER(parse_psk, psk_keys_load)
FILE_PARSER(parse_chain, credentials_load_chain)
FILE_PARSER(parse_private_key, credentials_load_key)
FILE_PARSER(parse_authorities, credentials_load_authorities)

/* Defines a parser for a field that takes one of a few named values. */
#define CHOICE_PARSER(name, type, ...)                                                             \
    static bool name(const struct value *value, struct error *error)                               \
    {                                                                                              \
        static const struct choice choices[] = { __VA_ARGS__, { 0 } };                             \
        int number;                                                                                \
        if (!value_choice(value->text, choices, &number, error))                                   \
            return false;                                                                          \
        *(type *)value->field = (type)number;                                                      \
        return true;                                                                               \
    }

CHOICE_PARSER(parse_ttl_mode, enum ttl_mode, { "subtract", TTL_SUBTRACT },
              { "doh-like", TTL_DOH_LIKE })
CHOICE_PARSER(parse_private_zones, bool, { "local", true }, { "forward", false })
CHOICE_PARSER(parse_method, uint8_t, { "fetch", DOC_COAP_FETCH }, { "post", DOC_COAP_POST },
              { "get", DOC_COAP_GET })
CHOICE_PARSER(parse_format, uint16_t, { "dns", DOC_FORMAT_DNS }, { "cbor", DOC_FORMAT_DNS_CBOR })

static bool parse_block_size(const struct value *value, struct error *error)
{
    uint64_t size;

    if (!value_size(value->text, &size, error) || size < 16 || size > 1024 || (size & (size - 1)))
        return fail(error, "\"%s\" is not one of 16, 32, 64, 128, 256, 512, 1024", value->text);
    *(uint16_t *)value->field = (uint16_t)size;
    return true;
}

static bool parse_max_addresses(const struct value *value, struct error *error)
{
    return value_number(value->text, 1, CONFIG_ADDRESSES_MAX, value->field, error);
}

#define RESOLVER(key, parse, field)                                                                \
    SECTION_RESOLVER, key, parse, .offset = offsetof(struct resolver_config, field)
#define LISTEN(key, parse, field)                                                                  \
    SECTION_LISTEN, key, parse, .offset = offsetof(struct listen_config, field)
#define UPSTREAM(key, parse, field)                                                                \
    SECTION_UPSTREAM, key, parse, .offset = offsetof(struct upstream_config, field)
#define LINK(key, parse, field)                                                                    \
    SECTION_LINK, key, parse, .offset = offsetof(struct link_config, field)

static const struct setting settings[] = {
    { RESOLVER("CacheSize", parse_cache_size, cache_size) },
    { RESOLVER("Timeout", parse_timeout, timeout_ms) },
    { RESOLVER("ServeStale", parse_serve_stale, serve_stale_ms) },
    { RESOLVER("MinTTL", parse_ttl, min_ttl_s) },
    { RESOLVER("MaxNegativeTTL", parse_ttl, max_negative_ttl_s) },
    { RESOLVER("SaveCache", value_bool, save_cache) },
    { SECTION_RESOLVER, "Families", parse_families, .offset = 0 },
    { RESOLVER("Search", parse_search, search), .flags = SETTING_LIST | SETTING_KEEPS_EMPTY },
    { RESOLVER("NDots", parse_ndots, ndots) },
    { SECTION_RESOLVER, "DNS64", parse_dns64, .offset = 0 },
    { RESOLVER("PrivateZones", parse_private_zones, private_is_local) },
    { RESOLVER("ResolvConf", value_path, resolv_conf) },
    { RESOLVER("HostsFile", value_path, hosts_file), .flags = SETTING_KEEPS_EMPTY },
    { RESOLVER("RuntimeDirectory", value_path, runtime_directory) },
    { RESOLVER("StateDirectory", value_path, state_directory) },
    { RESOLVER("Instance", parse_instance, state) },
    { RESOLVER("SharedCache", value_bool, shared_cache) },
    { RESOLVER("User", parse_user, user) },

    { LISTEN("URI", parse_listen_uri, uri), .flags = SETTING_EARLY | SETTING_ONCE },
    { LISTEN("OSCORE", parse_oscore, security.oscore), TRAIT_COAP, SETTING_LIST },
    { LISTEN("EDHOC", parse_edhoc, security.edhoc), TRAIT_COAP, SETTING_LIST },
    { LISTEN("Group", parse_group, security.group), TRAIT_COAP, SETTING_LIST },
    { LISTEN("PSK", parse_psk, security.psk), TRAIT_TLS, SETTING_LIST },
    { LISTEN("Certificate", parse_chain, security.credentials), TRAIT_TLS },
    { LISTEN("PrivateKey", parse_private_key, security.credentials), TRAIT_TLS },
    { LISTEN("CA", parse_authorities, security.credentials), TRAIT_TLS, SETTING_LIST },
    { LISTEN("Unprotected", value_bool, security.unprotected), TRAIT_COAP },
    { LISTEN("Allow", value_networks, allow), TRAIT_IP, SETTING_LIST },
    { LISTEN("HandshakeFrom", value_networks, handshake_from), TRAIT_COAP, SETTING_LIST },
    { LISTEN("AllowNames", parse_allow_names, allow_names), TRAIT_IP, SETTING_LIST },
    { LISTEN("BlockNames", parse_block_names, block_names), TRAIT_IP, SETTING_LIST },
    { LISTEN("RateLimit", parse_rate_limit, rate_limit), TRAIT_IP },
    { LISTEN("ProxyTo", value_uris, proxy_to), TRAIT_COAP, SETTING_LIST },
    { LISTEN("TTLMode", parse_ttl_mode, ttl_mode), TRAIT_COAP },
    { LISTEN("Flatten", value_bool, flatten), TRAIT_IP },
    { LISTEN("MaxAddresses", parse_max_addresses, max_addresses), TRAIT_IP },
    { LISTEN("BlockSize", parse_block_size, block_size), TRAIT_COAP },
    { LISTEN("Datagrams", value_bool, datagrams), TRAIT_QUIC },

    { UPSTREAM("URI", parse_upstream_uri, uri), .flags = SETTING_EARLY | SETTING_ONCE },
    { UPSTREAM("Proxy", parse_proxy, proxy), TRAIT_COAP, SETTING_EARLY },
    { UPSTREAM("OSCORE", parse_oscore, security.oscore), TRAIT_COAP, SETTING_ONCE },
    { UPSTREAM("EDHOC", parse_edhoc, security.edhoc), TRAIT_COAP, SETTING_ONCE },
    { UPSTREAM("Group", parse_group, security.group), TRAIT_COAP, SETTING_ONCE },
    { UPSTREAM("PSK", parse_psk, security.psk), TRAIT_TLS, SETTING_ONCE },
    { UPSTREAM("Certificate", parse_chain, security.credentials), TRAIT_TLS },
    { UPSTREAM("PrivateKey", parse_private_key, security.credentials), TRAIT_TLS },
    { UPSTREAM("CA", parse_authorities, security.credentials), TRAIT_TLS, SETTING_LIST },
    { UPSTREAM("Unprotected", value_bool, security.unprotected), TRAIT_COAP | TRAIT_CLEAR },
    { UPSTREAM("Address", value_addresses, addresses), .flags = SETTING_LIST },
    { SECTION_UPSTREAM, "Bootstrap", parse_bootstrap, .offset = 0, .flags = SETTING_LIST },
    { UPSTREAM("Domains", value_domains, domains), .flags = SETTING_LIST },
    { UPSTREAM("Method", parse_method, method), TRAIT_COAP },
    { UPSTREAM("Format", parse_format, format), TRAIT_COAP },
    { UPSTREAM("Confirmable", value_bool, confirmable), TRAIT_COAP | TRAIT_UDP },
    { UPSTREAM("BlockSize", parse_block_size, block_size), TRAIT_COAP },
    { UPSTREAM("Observe", value_names, observe), TRAIT_COAP, SETTING_LIST },
    { UPSTREAM("TTLMode", parse_ttl_mode, ttl_mode), TRAIT_COAP },
    { UPSTREAM("Datagrams", value_bool, datagrams), TRAIT_QUIC },
    { UPSTREAM("Padding", value_bool, padding), TRAIT_PADS },
    { UPSTREAM("Interface", parse_interface, interface), TRAIT_IP },
    { UPSTREAM("FirewallMark", parse_firewall_mark, firewall_mark), TRAIT_IP },

    { LINK("Name", parse_link_names, names), .flags = SETTING_LIST },
    { LINK("Domains", parse_link_domains, domains), .flags = SETTING_LIST | SETTING_KEEPS_EMPTY },
};

/* What people who come from other resolvers and services write. */
static const struct {
    const char *word, *key;
} synonyms[] = {
    { "Server", "URI" },       { "DNS", "URI" },        { "URL", "URI" },  { "Address", "URI" },
    { "Nameserver", "URI" },   { "Listen", "URI" },     { "Port", "URI" }, { "Key", "PrivateKey" },
    { "Cert", "Certificate" }, { "Domains", "Search" },
};

const char *section_name(enum section_kind kind)
{
    static const char *const names[] = { "Resolver", "Listen", "Upstream", "Link" };

    return names[kind];
}

bool section_find(const char *name, enum section_kind *kind, struct error *error)
{
    struct spelling spelling = { .typed = name };

    for (*kind = 0; *kind < SECTION_KINDS; (*kind)++) {
        if (strcasecmp(name, section_name(*kind)) == 0)
            return true;
        spelling_offer(&spelling, section_name(*kind));
    }
    if (spelling.best)
        return fail(error, "unknown section [%s]; did you mean [%s]?", name, spelling.best);
    return fail(
        error, "unknown section [%s]; there are [Resolver], [Listen], [Upstream] and [Link]", name);
}

static const struct setting *lookup(enum section_kind section, const char *key)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (settings[i].section == section && strcasecmp(key, settings[i].key) == 0)
            return &settings[i];
    return NULL;
}

/* The closest key among those of one section, or of all if that is SECTION_KINDS. */
static const char *closest_key(enum section_kind section, const char *key)
{
    struct spelling spelling = { .typed = key };

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (section == SECTION_KINDS || settings[i].section == section)
            spelling_offer(&spelling, settings[i].key);
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (section == SECTION_KINDS || lookup(section, synonyms[i].key))
            spelling_offer(&spelling, synonyms[i].word);
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (spelling.best == synonyms[i].word && !lookup(section, spelling.best))
            return synonyms[i].key;
    return spelling.best;
}

static void suggest(char *out, size_t cap, enum section_kind section, const char *key)
{
    const char *near = closest_key(section, key), *far = closest_key(SECTION_KINDS, key);

    text_format(out, cap, "see docd.conf(5)");
    if (near)
        text_format(out, cap, "did you mean %s=?", near);
    for (enum section_kind other = 0; other < SECTION_KINDS; other++) {
        if (other == SECTION_LINK && lookup(SECTION_UPSTREAM, far ? far : key))
            continue; /* both have Domains=, and [Upstream] is the likelier place */
        if (lookup(other, key))
            text_format(out, cap, "it belongs in [%s]", section_name(other));
        else if (!near && far && lookup(other, far))
            text_format(out, cap, "did you mean %s= in [%s]?", far, section_name(other));
    }
}

const struct setting *setting_find(enum section_kind section, const char *key, struct error *error)
{
    const struct setting *setting = lookup(section, key);
    char advice[80];

    if (setting)
        return setting;
    suggest(advice, sizeof advice, section, key);
    fail(error, "unknown setting %s= in [%s]; %s", key, section_name(section), advice);
    return NULL;
}
