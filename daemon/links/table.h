/* What each link contributes: its announcements, held to the rules of its [Link] section. */
#ifndef DOCD_LINKS_TABLE_H
#define DOCD_LINKS_TABLE_H

#include "daemon/links/announcement.h"
#include "daemon/net/netif.h"

enum { LINK_SERVERS_MAX = 4 };

enum link_state {
    LINK_USED,
    LINK_NO_SERVERS,
    LINK_DOWN,       /* or not there */
    LINK_UNNAMED,    /* by any [Link] */
    LINK_SUPERSEDED, /* NetworkManager's merged list, while its hook reports each interface */
};

struct link_server {
    struct address address; /* without a scope */
    bool is_local;          /* on this machine, and so not behind the interface */
};

struct link {
    char name[IF_NAMESIZE];
    enum link_state state;
    size_t section; /* its [Link], by index */
    unsigned metric;
    unsigned ifindex; /* 0 without an interface */
    bool has_ipv6;
    struct link_server servers[LINK_SERVERS_MAX];
    size_t server_count;
    struct names domains; /* what they may be asked */
    struct names search;
    struct names refused; /* announced in vain */
};

/* Starts zeroed. */
struct link_table {
    struct link *items; /* the preferred first */
    size_t count;
    bool has_split_links; /* some come from that hook */
};

/* The first [Link] that names the interface, or NULL. */
const struct link_config *link_section(const struct config *config, const char *interface);

/* False when out of memory. */
bool link_table_add(struct link_table *table, const struct announcement *announcement,
                    const struct config *config, const struct netifs *netifs);
/* Call it once, after the last of those. */
void link_table_finish(struct link_table *table);
void link_table_fini(struct link_table *table);

/* NULL if nothing is announced for it. */
const struct link *link_table_find(const struct link_table *table, const char *name);

#endif
