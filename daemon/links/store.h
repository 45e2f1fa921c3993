/* The announcements that programs have handed over. A file carries them over a restart. */
#ifndef DOCD_LINKS_STORE_H
#define DOCD_LINKS_STORE_H

#include "daemon/links/announcement.h"
#include "daemon/net/netif.h"

#define LINK_STORE_FILE "links.json"

enum { LINK_STORE_MAX = 64 };

/* Starts zeroed. */
struct link_store {
    struct announcement *items;
    size_t count;
    bool unsaved;
};

/* Takes over the announcement, even on failure, in place of that program's last. */
bool link_store_put(struct link_store *store, struct announcement *announcement,
                    struct error *error);
/* A NULL program stands for all. Returns whether there was any. */
bool link_store_remove(struct link_store *store, const char *interface, const char *program);
/* Drops what was said of an interface that has since gone, or been made anew. */
void link_store_follow(struct link_store *store, const struct netifs *netifs);

/* These log what goes wrong. */
void link_store_load(struct link_store *store, const char *folder);
void link_store_save(struct link_store *store, const char *folder);

void link_store_fini(struct link_store *store);

#endif
