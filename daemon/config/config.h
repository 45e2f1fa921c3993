/*
 * The configuration, checked and with every key file loaded, so that nothing which can be wrong
 * with it shows later. It never changes; whoever keeps a pointer into it holds a reference.
 */
#ifndef DOCD_CONFIG_H
#define DOCD_CONFIG_H

#include <net/if.h>

#include "daemon/base/rate.h"
#include "daemon/config/name_list.h"
#include "daemon/config/security.h"
#include "daemon/config/uri.h"
#include "daemon/keys/sequence.h"
#include "src/dns/name.h"

struct config;

#define CONFIG_DEFAULT_PATH "/etc/docd/docd.conf"

enum { CONFIG_UPSTREAMS_MAX = 32, CONFIG_LISTENERS_MAX = 32, CONFIG_LIST_MAX = 1024 };

enum { CONFIG_LINKS_MAX = 32 };

enum { CONFIG_ADDRESSES_MAX = 100 };

enum ttl_mode { TTL_SUBTRACT, TTL_DOH_LIKE };

/* Lower case, in wire form. */
struct names {
    uint8_t (*items)[DOC_DNS_NAME_MAX];
    size_t count;
};

struct addresses {
    struct address *items;
    size_t count;
};

struct networks {
    struct network *items;
    size_t count;
};

struct uris {
    struct uri *items;
    size_t count;
};

/* Names of interfaces, with the wildcards of fnmatch(3). */
struct patterns {
    char (*items)[2 * IF_NAMESIZE];
    size_t count;
};

struct resolver_config {
    size_t cache_size;
    uint64_t timeout_ms, serve_stale_ms;
    uint32_t min_ttl_s, max_negative_ttl_s;
    bool save_cache;
    bool ipv4, ipv6;
    bool private_is_local;      /* PrivateZones= */
    bool has_search, has_ndots; /* otherwise they come from resolv_conf */
    struct names search;
    /* In a derived config only: what links add to the search list, and what they are asked. */
    struct names link_search, link_domains;
    unsigned ndots;
    bool dns64_auto;
    struct network dns64_prefix; /* of length 0 for none; a derived config has the one found */
    char *resolv_conf;
    char *hosts_file; /* NULL for none */
    char *runtime_directory;
    char *state_directory; /* `state` points to it */
    char *user;            /* NULL to stay as started */
    bool shared_cache;
    struct sequence_settings state;
};

struct listen_config {
    struct config *owner;
    struct uri uri;
    struct security security;
    struct networks allow;          /* with the default filled in */
    struct networks handshake_from; /* empty means: those of `allow` */
    struct name_list allow_names, block_names;
    struct rate rate_limit; /* zeroed for none */
    struct uris proxy_to;
    bool flatten;
    unsigned max_addresses; /* 0 for no limit */
    uint16_t block_size;    /* 0 if not set */
    bool datagrams;
    enum ttl_mode ttl_mode;
};

struct upstream_config {
    struct config *owner;
    struct uri uri;
    struct security security;
    struct uri *proxy; /* or NULL */
    /* Of the next hop, which is the proxy if there is one, with ports. Empty means: bootstrap. */
    struct addresses addresses;
    struct addresses bootstrap;
    bool bootstrap_links;        /* a derived config has the links' servers in `bootstrap` too */
    char link[IF_NAMESIZE];      /* that announced it; empty for one with a section */
    char interface[IF_NAMESIZE]; /* the only one to leave by; empty for any */
    uint32_t firewall_mark;      /* 0 for none */
    struct names domains, observe;
    uint8_t method;      /* DOC_COAP_FETCH, DOC_COAP_POST or DOC_COAP_GET */
    uint16_t format;     /* DOC_FORMAT_DNS or DOC_FORMAT_DNS_CBOR */
    uint16_t block_size; /* 0 if not set */
    bool confirmable;
    bool datagrams, padding;
    enum ttl_mode ttl_mode;
};

struct link_config {
    struct patterns names;
    bool has_domains; /* otherwise those that the link announces */
    struct names domains;
};

struct config {
    unsigned references;
    unsigned upstream_references; /* those among them that need no listener; see identity.h */
    char *path;                   /* NULL for settings from a command line */
    struct resolver_config resolver;
    struct listen_config *listeners; /* with the default filled in */
    size_t listener_count;
    struct upstream_config *upstreams;
    size_t upstream_count;
    struct link_config links[CONFIG_LINKS_MAX];
    size_t link_count;
    struct config *base; /* what it was derived from, or NULL */
};

/*
 * Reads a file and its drop-ins. NULL, with "file:line: cause", on a mistake. A NULL path means
 * CONFIG_DEFAULT_PATH, which need not exist.
 */
struct config *config_load(const char *path, struct error *error);

/* One setting, from a command line. Errors start with `origin`, such as "--oscore". */
struct config_setting {
    const char *section, *key, *value, *origin;
};

/*
 * The same checks for settings of one [Resolver] and one [Upstream]; paths start at ".". The result
 * has no listeners, and its OSCORE state is short_lived.
 */
struct config *config_from_settings(const struct config_setting *settings, size_t count,
                                    struct error *error);

/*
 * A copy to be changed before anybody else sees it, with room for CONFIG_UPSTREAMS_MAX upstreams.
 * It owns the links' names and each upstream's addresses, bootstrap and domains, and shares all
 * else. NULL when out of memory.
 */
struct config *config_derive(struct config *base);
void config_drop_upstreams(struct config *derived);

struct config *config_ref(struct config *config);
void config_unref(struct config *config);

/* Its proxy if it has one, or else the server itself. */
const struct uri *upstream_config_next_hop(const struct upstream_config *upstream);
/* Whether answers from it are encrypted and authenticated, from end to end. */
bool upstream_config_is_protected(const struct upstream_config *upstream);

#endif
