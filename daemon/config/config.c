#include "daemon/config/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/config/audit.h"
#include "daemon/config/check.h"
#include "daemon/system/files.h"

#define DEFAULT_LISTENER "dns://127.0.0.55:53"
/* Loopback, link-local and private. */
#define DEFAULT_ALLOW                                                                              \
    "127.0.0.0/8 ::1 169.254.0.0/16 fe80::/10 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7"

/* One section on its way into its struct. */
struct reading {
    const struct section *section;
    void *target;
    const char *folder;
};

static bool read_entries(const struct reading *reading, unsigned early, struct error *error)
{
    const struct entry *entry;

    TAILQ_FOREACH(entry, &reading->section->entries, link) {
        const struct setting *setting = entry->setting;
        struct value value = { entry->value, (char *)reading->target + setting->offset,
                               reading->folder };

        if ((setting->flags & SETTING_EARLY) == early && !setting->parse(&value, error))
            return fail_within(error, "%s: %s=", entry->origin, setting->key);
    }
    return true;
}

static bool read_early(const struct reading *reading, enum section_kind kind, struct error *error)
{
    if (!section_entry(reading->section, "URI"))
        return fail(error, "%s: [%s] needs a URI=", section_origin(reading->section, "URI"),
                    section_name(kind));
    return read_entries(reading, SETTING_EARLY, error);
}

static bool read_rest(const struct reading *reading, unsigned traits, const struct uri *uri,
                      struct error *error)
{
    const struct entry *entry;

    TAILQ_FOREACH(entry, &reading->section->entries, link) {
        unsigned lacking = entry->setting->needs & ~traits;
        bool wants_tls = lacking == TRAIT_TLS && (traits & TRAIT_COAP);

        if (lacking)
            return fail(error, "%s: %s= does not apply to %s%s", entry->origin, entry->setting->key,
                        uri->text, wants_tls ? "; did you mean coaps://?" : "");
    }
    return read_entries(reading, 0, error);
}

static bool fill_default_allow(struct listen_config *listener, struct error *error)
{
    char text[] = DEFAULT_ALLOW;

    return listener->allow.count ||
           value_networks(&(struct value){ text, &listener->allow, NULL }, error);
}

static bool settle_edhoc(const struct reading *reading, struct error *error)
{
    struct listen_config *listener = reading->target;

    return edhoc_keys_settle(&listener->security.edhoc, error) ||
           fail_within(error, "%s: EDHOC=", section_origin(reading->section, "EDHOC"));
}

static bool read_listener(const struct reading *reading, struct error *error)
{
    struct listen_config *listener = reading->target;

    listener->datagrams = true;
    return read_early(reading, SECTION_LISTEN, error) &&
           read_rest(reading, scheme_traits(listener->uri.scheme), &listener->uri, error) &&
           settle_edhoc(reading, error) && fill_default_allow(listener, error);
}

/* With a proxy, the transport's settings are about the way there, and the proxy sees the rest. */
static unsigned upstream_traits(const struct upstream_config *upstream)
{
    unsigned traits = scheme_traits(upstream->uri.scheme);

    if (upstream->proxy && (traits & TRAIT_COAP))
        return scheme_traits(upstream->proxy->scheme) | TRAIT_CLEAR;
    return traits;
}

static bool fill_addresses(struct upstream_config *upstream, struct error *error)
{
    const struct uri *hop = upstream_config_next_hop(upstream);
    struct addresses *addresses = &upstream->addresses;

    if (addresses->count == 0 && hop->address.sa.sa_family != AF_UNSPEC) {
        if (!(addresses->items = malloc(sizeof *addresses->items)))
            return fail(error, "out of memory");
        addresses->items[addresses->count++] = hop->address;
    }
    for (size_t i = 0; i < addresses->count; i++)
        address_set_missing_port(&addresses->items[i], hop->port);
    for (size_t i = 0; i < upstream->bootstrap.count; i++)
        address_set_missing_port(&upstream->bootstrap.items[i], scheme_default_port(SCHEME_DNS));
    return true;
}

static bool read_upstream(const struct reading *reading, struct error *error)
{
    struct upstream_config *upstream = reading->target;

    upstream->method = DOC_COAP_FETCH;
    upstream->format = DOC_FORMAT_DNS;
    upstream->datagrams = true;
    upstream->security.oscore.for_upstream = upstream->security.psk.for_upstream = true;
    upstream->security.edhoc.for_upstream = upstream->security.group.for_upstream = true;
    if (!read_early(reading, SECTION_UPSTREAM, error))
        return false;
    bool is_coap = scheme_traits(upstream->uri.scheme) & TRAIT_COAP;
    const struct uri *uri = is_coap ? upstream_config_next_hop(upstream) : &upstream->uri;

    upstream->padding = !is_coap;
    return read_rest(reading, upstream_traits(upstream), uri, error) &&
           fill_addresses(upstream, error);
}

/* systemd passes a list, with colons between. */
static char *directory_from(const char *variable, const char *fallback)
{
    const char *list = variable ? getenv(variable) : NULL;

    return list && *list == '/' ? strndup(list, strcspn(list, ":")) : strdup(fallback);
}

static bool read_resolver(const struct reading *reading, bool is_daemon, struct error *error)
{
    struct resolver_config *resolver = reading->target;

    *resolver = (struct resolver_config){
        .cache_size = 1 << 20,
        .timeout_ms = 10000,
        .serve_stale_ms = 86400000,
        .max_negative_ttl_s = 3 * 3600, /* RFC 2308 section 5 */
        .ipv4 = true,
        .ipv6 = true,
        .ndots = 1,
        .resolv_conf = strdup("/etc/resolv.conf"),
        .hosts_file = strdup("/etc/hosts"),
        /* docctl may run inside another service, whose directories are not docd's. */
        .runtime_directory = directory_from(is_daemon ? "RUNTIME_DIRECTORY" : NULL, "/run/docd"),
        .state_directory = directory_from(is_daemon ? "STATE_DIRECTORY" : NULL, "/var/lib/docd"),
        .shared_cache = true,
        .state = { .instance = 1, .instance_count = 1, .short_lived = !is_daemon },
    };
    if (!resolver->resolv_conf || !resolver->hosts_file || !resolver->runtime_directory ||
        !resolver->state_directory)
        return fail(error, "out of memory");
    bool ok = read_entries(reading, 0, error);
    resolver->state.directory = resolver->state_directory;
    return ok;
}

static bool read_sections(struct config *config, const struct source *source, const char *folder,
                          struct error *error)
{
    bool ok = read_resolver(&(struct reading){ &source->resolver, &config->resolver, folder },
                            config->path != NULL, error);

    for (size_t i = 0; ok && i < source->listener_count; i++) {
        struct listen_config *listener = &config->listeners[config->listener_count++];

        listener->owner = config;
        ok = read_listener(&(struct reading){ &source->listeners[i], listener, folder }, error);
    }
    for (size_t i = 0; ok && i < source->upstream_count; i++) {
        struct upstream_config *upstream = &config->upstreams[config->upstream_count++];

        upstream->owner = config;
        ok = read_upstream(&(struct reading){ &source->upstreams[i], upstream, folder }, error);
    }
    for (size_t i = 0; ok && i < source->link_count; i++) {
        struct link_config *link = &config->links[config->link_count++];

        ok = read_entries(&(struct reading){ &source->links[i], link, folder }, 0, error);
    }
    return ok;
}

static bool fill_default_listener(struct config *config, struct error *error)
{
    if (config->listener_count || !config->path)
        return true;
    struct listen_config *listener = &config->listeners[config->listener_count++];

    listener->owner = config;
    return uri_parse(&listener->uri, DEFAULT_LISTENER, error) &&
           fill_default_allow(listener, error);
}

static char *absolute_folder(const char *file, struct error *error)
{
    char *start = *file == '/' ? strdup("/") : getcwd(NULL, 0), *folder = path_folder(file);
    char *result = start && folder ? path_join(start, folder) : NULL;

    if (!result)
        fail(error, "cannot tell where relative paths start: %s", strerror(errno));
    free(start);
    free(folder);
    return result;
}

/* path is NULL for settings from a command line. */
static struct config *build(const struct source *source, const char *path, struct error *error)
{
    struct config *config = calloc(1, sizeof *config);

    if (!config) {
        fail(error, "out of memory");
        return NULL;
    }
    config->references = 1;
    config->path = path ? strdup(path) : NULL;
    config->listeners = calloc(MAX(source->listener_count, 1), sizeof *config->listeners);
    config->upstreams = calloc(MAX(source->upstream_count, 1), sizeof *config->upstreams);

    char *folder = NULL;
    if (config->listeners && config->upstreams && (config->path || !path))
        folder = absolute_folder(path ? path : "", error);
    else
        fail(error, "out of memory");
    bool ok = folder && read_sections(config, source, folder, error) &&
              fill_default_listener(config, error) && config_check(config, source, error);
    free(folder);
    if (ok)
        return config;
    config_unref(config);
    return NULL;
}

struct config *config_load(const char *path, struct error *error)
{
    const char *file = path ? path : CONFIG_DEFAULT_PATH;
    struct source source = { 0 };
    struct config *config = NULL;

    if (source_read(&source, file, path == NULL, error))
        config = build(&source, file, error);
    source_fini(&source);
    if (config)
        config_warn_of_keys(config);
    return config;
}

struct config *config_from_settings(const struct config_setting *settings, size_t count,
                                    struct error *error)
{
    struct source source = { 0 };
    bool ok = true;

    for (size_t i = 0; ok && i < count; i++)
        ok = source_add_setting(&source, &settings[i], error);
    struct config *config = ok ? build(&source, NULL, error) : NULL;
    source_fini(&source);
    return config;
}

static void *duplicate(const void *items, size_t count, size_t size, bool *ok)
{
    void *copy = count > 0 ? calloc(count, size) : NULL;

    *ok = *ok && (copy || count == 0);
    return copy ? memcpy(copy, items, count * size) : NULL;
}

#define DUPLICATE(list, ok)                                                                        \
    ((list).items = duplicate((list).items, (list).count, sizeof *(list).items, ok))

struct config *config_derive(struct config *base)
{
    struct config *config = malloc(sizeof *config);

    if (!config)
        return NULL;
    *config = *base;
    config->references = 1;
    config->base = config_ref(base);
    config->upstreams = calloc(CONFIG_UPSTREAMS_MAX, sizeof *config->upstreams);
    config->upstream_count = 0;

    bool ok = config->upstreams != NULL;

    for (size_t i = 0; ok && i < base->upstream_count; i++) {
        struct upstream_config *upstream = &config->upstreams[config->upstream_count++];

        *upstream = base->upstreams[i];
        upstream->owner = config;
        DUPLICATE(upstream->addresses, &ok);
        DUPLICATE(upstream->bootstrap, &ok);
        DUPLICATE(upstream->domains, &ok);
    }
    if (ok)
        return config;
    config_unref(config);
    return NULL;
}

struct config *config_ref(struct config *config)
{
    config->references++;
    return config;
}

static void listener_fini(struct listen_config *listener)
{
    security_fini(&listener->security);
    free(listener->allow.items);
    free(listener->handshake_from.items);
    free(listener->proxy_to.items);
    name_list_fini(&listener->allow_names);
    name_list_fini(&listener->block_names);
}

static void upstream_free_lists(struct upstream_config *upstream)
{
    free(upstream->addresses.items);
    free(upstream->bootstrap.items);
    free(upstream->domains.items);
}

static void upstream_fini(struct upstream_config *upstream)
{
    security_fini(&upstream->security);
    free(upstream->proxy);
    upstream_free_lists(upstream);
    free(upstream->observe.items);
}

static void resolver_fini(struct resolver_config *resolver)
{
    free(resolver->search.items);
    free(resolver->resolv_conf);
    free(resolver->hosts_file);
    free(resolver->runtime_directory);
    free(resolver->state_directory);
    free(resolver->user);
}

void config_drop_upstreams(struct config *derived)
{
    while (derived->upstream_count > 0)
        upstream_free_lists(&derived->upstreams[--derived->upstream_count]);
}

/* Returns its base, whose reference passes to the caller. */
static struct config *free_derived(struct config *config)
{
    struct config *base = config->base;

    config_drop_upstreams(config);
    free(config->upstreams);
    free(config->resolver.link_search.items);
    free(config->resolver.link_domains.items);
    free(config);
    return base;
}

void config_unref(struct config *config)
{
    if (config && config->base)
        config = --config->references ? NULL : free_derived(config);
    if (!config || --config->references > config->upstream_references)
        return;
    while (config->listener_count > 0)
        listener_fini(&config->listeners[--config->listener_count]);
    if (config->references > 0)
        return;
    for (size_t i = 0; i < config->link_count; i++) {
        free(config->links[i].names.items);
        free(config->links[i].domains.items);
    }
    for (size_t i = 0; i < config->upstream_count; i++)
        upstream_fini(&config->upstreams[i]);
    resolver_fini(&config->resolver);
    free(config->listeners);
    free(config->upstreams);
    free(config->path);
    free(config);
}

const struct uri *upstream_config_next_hop(const struct upstream_config *upstream)
{
    return upstream->proxy ? upstream->proxy : &upstream->uri;
}

bool upstream_config_is_protected(const struct upstream_config *upstream)
{
    return security_has_oscore(&upstream->security) || !(upstream_traits(upstream) & TRAIT_CLEAR);
}
