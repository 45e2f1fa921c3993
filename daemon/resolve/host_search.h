/* The search list: which names a host lookup tries, and in what order. */
#ifndef DOCD_RESOLVE_HOST_SEARCH_H
#define DOCD_RESOLVE_HOST_SEARCH_H

#include "daemon/config/config.h"
#include "src/host/text.h"

enum { SEARCH_DOMAINS_MAX = 32, SEARCH_NDOTS_MAX = 15 };

/* What resolv.conf(5) says of names. */
struct search {
    struct names domains; /* the root among them stands for the name as it is */
    struct names dotless; /* those of them that serve only names without a dot */
    unsigned ndots;
    bool no_tld_query, no_aaaa;
};

#define SEARCH_DEFAULT ((struct search){ .ndots = 1 })

/*
 * Applies lines of resolv.conf, and logs bad domains unless `path` is NULL. This and the next are
 * false when out of memory, with the search finished.
 */
bool search_parse(struct search *search, const char *path, struct doc_text text);
/* Makes the search in force: the file's, under the settings, with the domains of the links. */
bool search_combine(struct search *search, const struct search *file,
                    const struct resolver_config *config, const char *own_name);
bool search_equal(const struct search *a, const struct search *b);
void search_fini(struct search *search);

struct candidates {
    struct names names;
    bool as_is_first, as_is_last; /* the name has a turn of its own before or after the list */
    bool as_is_never;             /* for no-tld-query */
};

/* Gives the names to try, for a name without a last dot. Free names.items, even on failure. */
bool search_expand(const struct search *search, const uint8_t *name, struct candidates *out);

#endif
