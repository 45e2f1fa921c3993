#include "daemon/resolve/host_walk.h"

#include <stdlib.h>

/* A search that finds nothing reports its last miss of the highest rank. */
enum { RANK_OTHER, RANK_SERVFAIL, RANK_NO_DATA, RANK_AS_IS_FIRST, RANK_NO_UPSTREAM, RANK_ALIAS };

bool host_walk_init(struct host_walk *walk, const struct search *search, const uint8_t *name)
{
    *walk = (struct host_walk){ .name_len = doc_dns_name_len(name) };
    if (!search_expand(search, name, &walk->candidates))
        return false;
    if (walk->candidates.as_is_never)
        text_format(walk->withheld, sizeof walk->withheld,
                    "the name was not tried as it is, for \"options no-tld-query\" in "
                    "ResolvConf=; end it with a dot");
    return true;
}

void host_walk_fini(struct host_walk *walk)
{
    free(walk->candidates.names.items);
}

const uint8_t *host_walk_name(const struct host_walk *walk)
{
    const struct names *names = &walk->candidates.names;

    return walk->at < names->count ? names->items[walk->at] : NULL;
}

/*
 * An error from the server is an answer about one name. Any other failure ends the search, since a
 * later candidate may be another host. A name outside every Domains= can never have an answer.
 */
bool host_walk_is_miss(const struct host_chain *chain, const struct provenance *from)
{
    return chain->outcome == HOST_NO_NAME || chain->outcome == HOST_NO_DATA ||
           from->failure == FAILURE_SERVER || from->failure == FAILURE_NO_DOMAIN;
}

static bool is_first_as_is(const struct host_walk *walk)
{
    return walk->at == 0 && walk->candidates.as_is_first;
}

static size_t list_end(const struct host_walk *walk)
{
    return walk->candidates.names.count - walk->candidates.as_is_last;
}

static int rank_of(const struct host_walk *walk, const struct host_chain *chain,
                   enum failure failure)
{
    if (chain->outcome == HOST_NO_DATA && chain->is_alias)
        return RANK_ALIAS;
    if (failure == FAILURE_NO_DOMAIN)
        return RANK_NO_UPSTREAM;
    if (is_first_as_is(walk))
        return RANK_AS_IS_FIRST;
    if (walk->at >= list_end(walk))
        return RANK_OTHER;
    if (chain->outcome == HOST_NO_DATA)
        return RANK_NO_DATA;
    return chain->is_servfail ? RANK_SERVFAIL : RANK_OTHER;
}

static void note_withheld(struct host_walk *walk, const char *rule)
{
    const uint8_t *domain = host_walk_name(walk) + walk->name_len - 1;
    char text[DOC_DNS_NAME_TEXT_MAX];

    if (walk->withheld_domain)
        return;
    walk->withheld_domain = *domain != 0;
    doc_dns_name_to_text(text, domain);
    if (walk->withheld_domain)
        text_format(walk->withheld, sizeof walk->withheld, "the search domain %s was not tried: %s",
                    text, rule);
    else
        text_format(walk->withheld, sizeof walk->withheld, "%s", rule);
}

bool host_walk_pass(struct host_walk *walk, const struct host_chain *chain,
                    const struct provenance *from)
{
    int rank = rank_of(walk, chain, from->failure);
    /* An error other than SERVFAIL ends the list, but the name as it is still gets its turn. */
    bool ends_list =
        from->failure == FAILURE_SERVER && !chain->is_servfail && !is_first_as_is(walk);

    if (from->withheld && from->source == SOURCE_LOCAL)
        note_withheld(walk, from->withheld);
    /* An alias is the host that was meant, even if it has no address of this family. */
    if (rank == RANK_ALIAS)
        walk->at = walk->candidates.names.count;
    else if (ends_list && walk->at < list_end(walk))
        walk->at = list_end(walk);
    else
        walk->at++;
    if (rank < walk->rank)
        return false;
    walk->rank = rank;
    return true;
}
