/* The search list: which names a host lookup tries, and in what order. */
#ifndef DOCD_RESOLVE_HOST_SEARCH_H
#define DOCD_RESOLVE_HOST_SEARCH_H

#include "daemon/config/config.h"

enum { SEARCH_DOMAINS_MAX = 32, SEARCH_NDOTS_MAX = 15 };

struct search {
    struct names domains;
    unsigned ndots;
};

/* Reads the text of a resolv.conf, and logs bad domains. False when out of memory. */
bool search_parse(struct search *search, const char *path, char *text, size_t len);
bool search_equal(const struct search *a, const struct search *b);
void search_fini(struct search *search);

/* Gives the names to try, for a name without a last dot. Free `items`. False when out of memory. */
bool search_expand(const struct search *search, const uint8_t *name, struct names *candidates);

#endif
