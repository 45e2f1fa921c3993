#include "daemon/links/store.h"

#include <errno.h>
#include <json_util.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/counters.h"
#include "daemon/base/log.h"

enum { STORE_VERSION = 1 };

static void remove_at(struct link_store *store, size_t index)
{
    announcement_fini(&store->items[index]);
    memmove(&store->items[index], &store->items[index + 1],
            (--store->count - index) * sizeof *store->items);
    store->unsaved = true;
}

static bool is_from(const struct announcement *announcement, const char *interface,
                    const char *program)
{
    return strcmp(announcement->interface, interface) == 0 &&
           (!program || strcmp(announcement->program, program) == 0);
}

bool link_store_remove(struct link_store *store, const char *interface, const char *program)
{
    size_t before = store->count;

    for (size_t i = store->count; i-- > 0;)
        if (is_from(&store->items[i], interface, program))
            remove_at(store, i);
    return store->count < before;
}

/* A renewed lease keeps its place, so that the order of the servers stays. */
static struct announcement *place_for(struct link_store *store,
                                      const struct announcement *announcement, struct error *error)
{
    for (size_t i = 0; i < store->count; i++) {
        if (is_from(&store->items[i], announcement->interface, announcement->program)) {
            announcement_fini(&store->items[i]);
            return &store->items[i];
        }
    }
    if (store->count == LINK_STORE_MAX) {
        counter_add(COUNT_DROPPED_ANNOUNCEMENTS, 1);
        fail(error, "docd holds %d announcements, which is the most", LINK_STORE_MAX);
        return NULL;
    }
    struct announcement *items = reallocarray(store->items, store->count + 1, sizeof *items);

    if (!items) {
        fail(error, "out of memory");
        return NULL;
    }
    store->items = items;
    return &items[store->count++];
}

bool link_store_put(struct link_store *store, struct announcement *announcement,
                    struct error *error)
{
    struct announcement *place = place_for(store, announcement, error);

    if (!place) {
        announcement_fini(announcement);
        return false;
    }
    *place = *announcement;
    store->unsaved = true;
    return true;
}

void link_store_follow(struct link_store *store, const struct netifs *netifs)
{
    for (size_t i = store->count; i-- > 0;) {
        struct announcement *announcement = &store->items[i];
        const struct netif *netif = netifs_find(netifs, announcement->interface);

        if (netif && announcement->ifindex == 0) {
            announcement->ifindex = netif->index;
            store->unsaved = true;
        } else if (announcement->ifindex != (netif ? netif->index : 0)) {
            remove_at(store, i);
        }
    }
}

static bool load_items(struct link_store *store, json_object *file, struct error *error)
{
    json_object *items = json_get(file, "announcements");

    if (json_get_int(file, "version") != STORE_VERSION)
        return fail(error, "it is unreadable, or from a later docd");
    for (size_t i = 0; i < json_count(items); i++) {
        struct announcement announcement;

        if (!announcement_from_json(&announcement, json_at(items, i), error)) {
            announcement_fini(&announcement);
            return false;
        }
        announcement.ifindex = (unsigned)json_get_int(json_at(items, i), "ifindex");
        if (!link_store_put(store, &announcement, error))
            return false;
    }
    return true;
}

void link_store_load(struct link_store *store, const char *folder)
{
    char path[PATH_MAX];
    struct error error;

    text_format(path, sizeof path, "%s/" LINK_STORE_FILE, folder);
    if (access(path, F_OK) != 0)
        return;
    json_object *file = json_object_from_file(path);

    if (!load_items(store, file, &error))
        log_line(LOG_WARNING, "%s: %s; links return with their next lease", path, error.text);
    json_object_put(file);
    store->unsaved = false;
}

static json_object *store_to_json(const struct link_store *store)
{
    json_object *file = json_object_new_object(), *items = json_object_new_array();

    for (size_t i = 0; i < store->count; i++) {
        json_object *item = announcement_to_json(&store->items[i]);

        json_add_int(item, "ifindex", store->items[i].ifindex);
        json_add(items, NULL, item);
    }
    json_add_int(file, "version", STORE_VERSION);
    json_add(file, "announcements", items);
    return file;
}

/* In place: the folder is in memory, and a torn file is refused whole. */
void link_store_save(struct link_store *store, const char *folder)
{
    char path[PATH_MAX];

    if (!store->unsaved)
        return;
    store->unsaved = false;
    text_format(path, sizeof path, "%s/" LINK_STORE_FILE, folder);
    (void)unlink(path);
    if (store->count == 0)
        return;
    json_object *file = store_to_json(store);

    if (!json_is_whole(file) || json_object_to_file(path, file) != 0)
        log_limited(LOG_WARNING, "cannot write %s: %s; a restart will lose the links", path,
                    strerror(errno));
    json_object_put(file);
}

void link_store_fini(struct link_store *store)
{
    for (size_t i = 0; i < store->count; i++)
        announcement_fini(&store->items[i]);
    free(store->items);
    *store = (struct link_store){ 0 };
}
