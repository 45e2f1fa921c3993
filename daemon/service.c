#include "daemon/service.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/counters.h"
#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/links/links.h"
#include "daemon/listen/accounts.h"
#include "daemon/listen/rate_limit.h"
#include "daemon/net/netlink.h"
#include "daemon/system/activation.h"
#include "daemon/system/privileges.h"
#include "src/host/table.h"

typedef struct listener *listener_new_fn(struct service *service,
                                         const struct listen_config *config, struct error *error);

static listener_new_fn *const constructors[] = {
    [SCHEME_DNS] = dns_listener_new,   [SCHEME_COAP] = doc_listener_new,
    [SCHEME_COAPS] = doc_listener_new, [SCHEME_DTLS] = dtls_listener_new,
    [SCHEME_QUIC] = quic_listener_new, [SCHEME_VARLINK] = varlink_listener_new,
    [SCHEME_HTTP] = http_listener_new,
};

/* A configuration, with the listener of each of its sections; NULL where the port was taken. */
struct generation {
    struct config *config;
    struct listener *listeners[CONFIG_LISTENERS_MAX];
};

struct daemon {
    struct service service;
    struct reloader reloader;
    struct generation current;
    struct listener *varlink, *nss;
    struct netlink_watch zones; /* while a listener's address names an interface */
};

static void close_listener(struct listener *listener)
{
    if (!listener)
        return;
    struct config *config = listener->config ? listener->config->owner : NULL;

    listener->ops->free(listener);
    config_unref(config);
}

static struct listener *open_listener(struct daemon *daemon, const struct listen_config *section,
                                      struct error *error)
{
    struct listener *listener = constructors[section->uri.scheme](&daemon->service, section, error);

    if (listener) {
        listener->config = section;
        config_ref(section->owner);
        log_line(LOG_DEBUG, "listening on %s", section->uri.text);
    }
    return listener;
}

static bool move_listener(struct listener *listener, const struct listen_config *section,
                          struct error *error)
{
    struct config *previous = listener->config->owner;

    if (listener->ops->reload && !listener->ops->reload(listener, section, error))
        return fail_within(error, "%s", section->uri.text);
    listener->config = section;
    config_ref(section->owner);
    config_unref(previous);
    return true;
}

/* The slot of the section with the same socket, or NULL. */
static struct listener *const *find_slot(const struct generation *generation, const struct uri *uri)
{
    for (size_t i = 0; generation->config && i < generation->config->listener_count; i++)
        if (uri_same_socket(&generation->config->listeners[i].uri, uri))
            return &generation->listeners[i];
    return NULL;
}

/*
 * Another resolver may hold port 53, and NSS and varlink are still worth having then. But a reload
 * must not trade a port that works for one that does not.
 */
static bool may_stay_closed(const struct generation *old, const struct uri *uri)
{
    return uri->scheme == SCHEME_DNS && (!old->config || find_slot(old, uri));
}

static bool is_deleted(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static bool lacks_runtime_file(const struct daemon *daemon, const char *name)
{
    char path[PATH_MAX];

    text_format(path, sizeof path, "%s/%s", daemon->current.config->resolver.runtime_directory,
                name);
    return is_deleted(path);
}

/* At the start, and at a reload for those whose files somebody has deleted. */
static bool open_built_in(struct daemon *daemon, struct error *error)
{
    if (!daemon->varlink || lacks_runtime_file(daemon, "io.docd")) {
        close_listener(daemon->varlink);
        if (!(daemon->varlink = varlink_listener_new(&daemon->service, NULL, error)))
            return false;
    }
    if (!daemon->nss || lacks_runtime_file(daemon, DOC_HOST_SOCKET_NAME) ||
        lacks_runtime_file(daemon, DOC_HOST_TABLE_NAME)) {
        close_listener(daemon->nss);
        daemon->nss = nss_listener_new(&daemon->service, error);
    }
    return daemon->nss != NULL;
}

/* Gives `next` its listeners: new ones, and those of the present generation that it keeps. */
static bool open_listeners(struct daemon *daemon, struct generation *next, struct error *error)
{
    for (size_t i = 0; i < next->config->listener_count; i++) {
        const struct listen_config *section = &next->config->listeners[i];
        struct listener *const *kept = find_slot(&daemon->current, &section->uri);

        if (address_zone_is_absent(&section->uri.address)) {
            log_line(LOG_NOTICE, "%s waits for its interface", section->uri.text);
            continue;
        }
        if (section->uri.scheme == SCHEME_VARLINK && is_deleted(section->uri.path))
            kept = NULL;
        errno = 0;
        next->listeners[i] = kept && *kept ? *kept : open_listener(daemon, section, error);
        if (next->listeners[i])
            continue;
        /* A lack of memory passes, and a restart by the service manager gets the port. */
        if (errno == ENOMEM || !may_stay_closed(&daemon->current, &section->uri))
            return false;
        log_line(LOG_ERR, "%s; going on without plain DNS there until a reload", error->text);
    }
    return true;
}

/* A socket for fe80::1%wpan0 is tied to the index of the interface, which is new each time. */
static void reopen_in_new_zones(void *user)
{
    struct daemon *daemon = user;
    struct generation *current = &daemon->current;
    struct error error;

    for (size_t i = 0; i < current->config->listener_count; i++) {
        struct listen_config *section = &current->config->listeners[i];

        if (!address_follow_zone(&section->uri.address))
            continue;
        close_listener(current->listeners[i]);
        current->listeners[i] = NULL;
        if (!address_zone_is_absent(&section->uri.address) &&
            !(current->listeners[i] = open_listener(daemon, section, &error)))
            log_line(LOG_ERR, "%s", error.text);
    }
}

static void follow_zones(struct daemon *daemon)
{
    const struct config *config = daemon->current.config;
    bool has_zones = false;

    for (size_t i = 0; i < config->listener_count; i++)
        has_zones |= config->listeners[i].uri.address.zone[0] != '\0';
    (has_zones ? netlink_subscribe : netlink_unsubscribe)(&daemon->zones);
    reopen_in_new_zones(daemon);
}

static bool move_listeners(const struct generation *generation, struct error *error)
{
    for (size_t i = 0; i < generation->config->listener_count; i++) {
        struct listener *listener = generation->listeners[i];
        const struct listen_config *section = &generation->config->listeners[i];

        if (listener && listener->config != section && !move_listener(listener, section, error))
            return false;
    }
    return true;
}

/* Ends a generation, except for the listeners that it shares with the survivor. */
static void retire(struct generation *generation, const struct generation *survivor)
{
    for (size_t i = 0; generation->config && i < generation->config->listener_count; i++) {
        struct listener *const *kept = find_slot(survivor, &generation->config->listeners[i].uri);

        if (!kept || *kept != generation->listeners[i])
            close_listener(generation->listeners[i]);
    }
    config_unref(generation->config);
}

static bool text_differs(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) != 0 : a != b;
}

static bool check_reloadable(const struct resolver_config *old, const struct resolver_config *next,
                             struct error *error)
{
    const struct {
        const char *key;
        bool changed;
    } fixed[] = {
        { "RuntimeDirectory", text_differs(old->runtime_directory, next->runtime_directory) },
        { "StateDirectory", text_differs(old->state.directory, next->state.directory) },
        { "User", text_differs(old->user, next->user) },
        { "Instance", old->state.instance != next->state.instance ||
                          old->state.instance_count != next->state.instance_count },
    };

    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (fixed[i].changed)
            return fail(error, "a change of %s= needs a restart", fixed[i].key);
    return true;
}

/* Whatever can fail comes before anything is closed, so a failure leaves things as they were. */
static bool switch_to(struct daemon *daemon, struct config *config, struct error *error)
{
    struct generation old = daemon->current, next = { .config = config_ref(config) };
    struct error undo_error;

    if (check_reloadable(&old.config->resolver, &config->resolver, error) &&
        open_listeners(daemon, &next, error) && move_listeners(&next, error) &&
        links_reload(daemon->service.links, config, error)) {
        daemon->current = next;
        retire(&old, &next);
        follow_zones(daemon);
        return true;
    }
    if (!move_listeners(&old, &undo_error))
        log_line(LOG_ERR, "a listener keeps its new settings: %s", undo_error.text);
    retire(&next, &old);
    return false;
}

static const struct listener *get_listener(const struct service *service, size_t index)
{
    const struct generation *current = &((const struct daemon *)service)->current;

    for (size_t i = 0; i < current->config->listener_count; i++)
        if (current->listeners[i] && index-- == 0)
            return current->listeners[i];
    return NULL;
}

static void announce(const struct daemon *daemon, const char *event)
{
    const struct config *config = daemon->current.config;
    size_t open = 0;
    char status[128];

    while (get_listener(&daemon->service, open))
        open++;
    text_format(status, sizeof status, "%s: %zu of %zu listeners open, %zu upstream%s", event, open,
                config->listener_count, config->upstream_count,
                config->upstream_count == 1 ? "" : "s");
    log_line(LOG_INFO, "%s", status);
    activation_refuse_unused();
    (void)sd_notifyf(false, "READY=1\nSTATUS=%s", status);
}

static void announce_reloading(void *daemon)
{
    struct timespec now;

    (void)daemon;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    (void)sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
                     (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000);
}

static bool apply_reload(void *daemon, struct config *config, struct error *error)
{
    return open_built_in(daemon, error) && switch_to(daemon, config, error);
}

/* A listener drops the sessions of revoked keys when it reads its section again. */
static void drop_revoked(const struct generation *generation, size_t count)
{
    struct error error;

    log_line(LOG_NOTICE, "%zu removed key%s no longer served", count, count == 1 ? " is" : "s are");
    for (size_t i = 0; i < generation->config->listener_count; i++) {
        struct listener *listener = generation->listeners[i];

        if (listener && !move_listener(listener, listener->config, &error))
            log_line(LOG_ERR, "a listener keeps its removed keys: %s", error.text);
    }
}

static void end_reload(void *user, const struct error *failure, size_t revoked)
{
    struct daemon *daemon = user;

    if (failure)
        log_line(LOG_ERR, "%s", failure->text);
    if (revoked > 0)
        drop_revoked(&daemon->current, revoked);
    counter_add(failure ? COUNT_FAILED_RELOADS : COUNT_RELOADS, 1);
    announce(daemon, failure ? "reload failed, keeping the old configuration" : "reloaded");
}

static void reload(struct service *service, struct reload_waiter *waiter)
{
    reloader_request(&((struct daemon *)service)->reloader, waiter);
}

static bool start(struct daemon *daemon, struct config *config, struct error *error)
{
    struct service *service = &daemon->service;

    if (!(service->resolver = resolver_new(config, error)) ||
        !(service->links = links_new(service->resolver, config, error)))
        return false;
    struct generation first = { .config = config_ref(config) };
    bool ok = open_listeners(daemon, &first, error);

    daemon->current = first;
    return ok && privileges_drop(config, error) &&
           resolver_restore_cache(service->resolver, error) && open_built_in(daemon, error);
}

struct service *service_start(struct config *config, const char *path, struct error *error)
{
    struct daemon *daemon = calloc(1, sizeof *daemon);

    if (!daemon) {
        fail(error, "out of memory");
        return NULL;
    }
    daemon->service = (struct service){
        .started_ms = now_ms(),
        .reload = reload,
        .get_listener = get_listener,
    };
    daemon->reloader = (struct reloader){
        .path = path,
        .running = config_ref(config),
        .begin = announce_reloading,
        .apply = apply_reload,
        .end = end_reload,
        .user = daemon,
    };
    daemon->zones = (struct netlink_watch){ .changed = reopen_in_new_zones, .user = daemon };
    if (!start(daemon, config, error)) {
        service_stop(&daemon->service);
        return NULL;
    }
    if (config->upstream_count == 0)
        log_line(LOG_NOTICE, "%s has no [Upstream], so only local names resolve", config->path);
    follow_zones(daemon);
    announce(daemon, "ready");
    return &daemon->service;
}

void service_stop(struct service *service)
{
    struct daemon *daemon = (struct daemon *)service;

    reloader_fini(&daemon->reloader);
    netlink_unsubscribe(&daemon->zones);
    close_listener(daemon->nss);
    close_listener(daemon->varlink);
    retire(&daemon->current, &(struct generation){ 0 });
    links_free(service->links);
    if (service->resolver)
        resolver_free(service->resolver);
    rate_limits_free();
    accounts_free();
    free(daemon);
}
