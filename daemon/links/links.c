#include "daemon/links/links.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/links/derive.h"
#include "daemon/links/networkd.h"
#include "daemon/links/pref64.h"
#include "daemon/links/store.h"
#include "daemon/net/netlink.h"
#include "daemon/resolve/inspect.h"

enum { RETRY_MS = 1000 };

struct links {
    struct resolver *resolver;
    struct config *config; /* as it was loaded */
    struct link_store store;
    struct link_table table;

    struct netlink_watch netlink;
    struct networkd_watch networkd;
    struct pref64 *pref64; /* with DNS64=auto */
    struct timer update_due;

    char unprotected[IF_NAMESIZE]; /* empty for none */
    uint64_t unprotected_until_ms;
    struct timer unprotected_over;
};

static void update_soon(void *user)
{
    struct links *links = user;

    timer_after(&links->update_due, 0);
}

static bool build_table(struct link_table *table, const struct link_store *store,
                        const struct config *config, const struct netifs *netifs)
{
    bool ok = true;

    for (size_t i = 0; ok && i < store->count; i++)
        ok = link_table_add(table, &store->items[i], config, netifs);
    for (size_t i = 0; ok && i < netifs->count; i++) {
        struct announcement announcement;

        if (!link_section(config, netifs->items[i].name) ||
            !networkd_read(&announcement, &netifs->items[i]))
            continue;
        ok = link_table_add(table, &announcement, config, netifs);
        announcement_fini(&announcement);
    }
    link_table_finish(table);
    return ok;
}

/* It ends with the lease too: the user allowed it for this network only. */
static const struct link *find_unprotected(const struct links *links,
                                           const struct link_table *table)
{
    const struct link *link = link_table_find(table, links->unprotected);

    return link && link->state == LINK_USED && now_ms() < links->unprotected_until_ms ? link : NULL;
}

static void end_unprotected(struct links *links)
{
    log_line(LOG_NOTICE, "%s no longer gets all names", links->unprotected);
    links->unprotected[0] = '\0';
    timer_stop(&links->unprotected_over);
    resolver_flush(links->resolver);
}

static void log_changes(const struct links *links, const struct link_table *table,
                        const struct network *old_prefix, const struct network *prefix)
{
    char text[ADDRESS_TEXT_MAX];

    for (const struct link *link = table->items; link && link < table->items + table->count;
         link++) {
        const struct link *old = link_table_find(&links->table, link->name);

        if (link->state == LINK_USED && (!old || old->state != LINK_USED))
            log_limited(LOG_INFO, "%s: using its DNS servers; see docctl link", link->name);
    }
    if (memcmp(old_prefix, prefix, sizeof *prefix) != 0)
        log_limited(LOG_INFO, "NAT64 prefix: %s",
                    prefix->prefix_len > 0 ? network_format(prefix, text) : "none");
}

static bool steer_resolver(struct links *links, struct config *config, bool is_reload,
                           const struct link_table *table, struct error *error)
{
    struct surroundings around = { table, find_unprotected(links, table),
                                   pref64_get(links->pref64) };
    const struct config *present = resolver_get_config(links->resolver);
    struct network old_prefix = present->resolver.dns64_prefix;
    struct config *derived = derive_config(config, &around);

    if (!derived)
        return fail(error, "out of memory");

    bool ok = (!is_reload && derived_equal(derived, present)) ||
              resolver_reload(links->resolver, derived, error);

    if (ok)
        log_changes(links, table, &old_prefix, &derived->resolver.dns64_prefix);
    if (ok && links->unprotected[0] && !around.unprotected)
        end_unprotected(links);
    config_unref(derived);
    return ok;
}

/* Works everything out afresh, which takes less care than following each kind of change. */
static bool apply(struct links *links, struct config *config, bool is_reload, struct error *error)
{
    struct netifs netifs = { 0 };
    struct link_table table = { 0 };
    bool ok = true;

    if (config->link_count > 0 || config->resolver.dns64_auto || links->store.count > 0) {
        ok = netifs_read(&netifs, error);
        if (ok)
            link_store_follow(&links->store, &netifs);
    }
    ok =
        ok && (build_table(&table, &links->store, config, &netifs) || fail(error, "out of memory"));
    ok = ok && steer_resolver(links, config, is_reload, &table, error);
    if (ok) {
        struct link_table old = links->table;

        links->table = table;
        table = old;
    }
    if (ok && links->pref64)
        pref64_follow(links->pref64, &netifs);
    link_table_fini(&table);
    free(netifs.items);
    return ok;
}

/* A failure leaves names going where they no longer should, so it is tried until it works. */
static bool update(struct links *links, struct error *error)
{
    timer_stop(&links->update_due);
    if (links->config->link_count > 0)
        networkd_watch_start(&links->networkd);

    bool ok = apply(links, links->config, false, error);

    link_store_save(&links->store, links->config->resolver.runtime_directory);
    if (!ok) {
        log_limited(LOG_ERR, "cannot follow the network: %s", error->text);
        timer_after(&links->update_due, RETRY_MS);
    }
    return ok;
}

static void on_update_due(void *links)
{
    struct error logged;

    update(links, &logged);
}

static bool prepare_pref64(struct links *links, const struct config *config, struct error *error)
{
    if (config->resolver.dns64_auto && !links->pref64)
        links->pref64 = pref64_new(links->resolver, update_soon, links);
    return !config->resolver.dns64_auto || links->pref64 || fail(error, "out of memory");
}

/* Watches what the configuration needs, and no more. */
static void set_watches(struct links *links)
{
    if (follows_network(links->config)) {
        netlink_subscribe(&links->netlink);
        update_soon(links); /* for what changed before that */
    } else {
        netlink_unsubscribe(&links->netlink);
    }
    if (links->config->link_count == 0)
        networkd_watch_stop(&links->networkd);
    if (!links->config->resolver.dns64_auto) {
        pref64_free(links->pref64);
        links->pref64 = NULL;
    }
}

bool links_reload(struct links *links, struct config *config, struct error *error)
{
    bool ok = prepare_pref64(links, config, error) && apply(links, config, true, error);

    if (ok) {
        config_ref(config);
        config_unref(links->config);
        links->config = config;
    }
    set_watches(links);
    return ok;
}

struct links *links_new(struct resolver *resolver, struct config *config, struct error *error)
{
    struct links *links = malloc(sizeof *links);

    if (!links) {
        fail(error, "out of memory");
        return NULL;
    }
    *links = (struct links){
        .resolver = resolver,
        .config = config_ref(config),
        .netlink = { .changed = update_soon, .user = links },
        .networkd = { .changed = update_soon, .user = links },
    };
    bool ok = (timer_init(&links->update_due, on_update_due, links) &&
               timer_init(&links->unprotected_over, on_update_due, links)) ||
              fail(error, "out of memory");

    if (ok)
        link_store_load(&links->store, config->resolver.runtime_directory);
    if (ok && prepare_pref64(links, config, error) && apply(links, config, false, error)) {
        set_watches(links);
        return links;
    }
    links_free(links);
    return NULL;
}

void links_free(struct links *links)
{
    if (!links)
        return;
    netlink_unsubscribe(&links->netlink);
    networkd_watch_stop(&links->networkd);
    pref64_free(links->pref64);
    timer_fini(&links->update_due);
    timer_fini(&links->unprotected_over);
    link_table_fini(&links->table);
    link_store_fini(&links->store);
    config_unref(links->config);
    free(links);
}

bool links_announce(struct links *links, struct announcement *announcement, struct error *error)
{
    return link_store_put(&links->store, announcement, error) && update(links, error);
}

bool links_withdraw(struct links *links, const char *interface, const char *program)
{
    bool found = link_store_remove(&links->store, interface, program);

    on_update_due(links);
    return found;
}

static bool check_usable(const struct links *links, const char *interface, struct error *error)
{
    const struct link *link = link_table_find(&links->table, interface);

    if (!link_section(links->config, interface))
        return fail(error, "no [Link] section names %s", interface);
    return (link && link->state == LINK_USED) ||
           fail(error, "%s is down, or has no DNS servers; see docctl link", interface);
}

bool links_unprotect(struct links *links, const char *interface, uint32_t seconds,
                     struct error *error)
{
    if (seconds > 0 && !check_usable(links, interface, error))
        return false;
    if (seconds == 0 && strcmp(interface, links->unprotected) != 0)
        return true;
    text_format(links->unprotected, sizeof links->unprotected, "%s", interface);
    links->unprotected_until_ms = now_ms() + (uint64_t)seconds * 1000;
    timer_at(&links->unprotected_over, links->unprotected_until_ms);
    if (seconds > 0)
        log_line(LOG_WARNING, "all names go to the servers of %s, unprotected, for %u s", interface,
                 seconds);
    if (update(links, error))
        return true;
    links->unprotected_until_ms = 0;
    return false;
}

const struct link_table *links_get_table(const struct links *links)
{
    return &links->table;
}

const char *links_get_unprotected(const struct links *links, uint64_t *seconds_left)
{
    uint64_t now = now_ms(), until = links->unprotected_until_ms;

    *seconds_left = until > now ? (until - now + 999) / 1000 : 0;
    return links->unprotected[0] ? links->unprotected : NULL;
}
