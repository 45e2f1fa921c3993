#include "daemon/resolve/host_search.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/resolve/special.h"
#include "src/host/text.h"

/* The domain is in lower case. "." adds nothing to the name as it is. */
static bool read_domain(uint8_t out[DOC_DNS_NAME_MAX], struct doc_text word)
{
    char text[DOC_DNS_NAME_MAX];

    word = doc_host_name_without_root(word);
    if (!doc_host_name_is_valid(word) || !doc_text_copy(text, sizeof text, word) ||
        doc_dns_name_from_text(out, text) == 0)
        return false;
    doc_dns_name_lower(out);
    return true;
}

/* Each search or domain line replaces the list, as in glibc. */
static bool read_domains(struct names *domains, struct doc_text words, const char *path,
                         size_t line_number)
{
    uint8_t domain[DOC_DNS_NAME_MAX];
    struct doc_text word;

    domains->count = 0;
    while (doc_text_next_word(&words, &word) && word.at[0] != ';') {
        if (doc_text_equal(word, doc_text_of(".")))
            continue;
        if (domains->count == SEARCH_DOMAINS_MAX || !read_domain(domain, word)) {
            char quote[80];

            text_escape(quote, sizeof quote, word.at, word.len);
            log_limited(LOG_WARNING, "%s:%zu: \"%s\" is %s; skipping it", path, line_number, quote,
                        domains->count == SEARCH_DOMAINS_MAX ? "one domain too many"
                                                             : "not a domain name");
            continue;
        }
        void *items = reallocarray(domains->items, domains->count + 1, sizeof *domains->items);
        if (!items)
            return false;
        domains->items = items;
        memcpy(domains->items[domains->count++], domain, doc_dns_name_len(domain));
    }
    return true;
}

static void read_options(struct search *search, struct doc_text words)
{
    static const char key[] = "ndots:";
    struct doc_text word;
    char text[16];

    while (doc_text_next_word(&words, &word) && word.at[0] != ';') {
        if (!doc_text_copy(text, sizeof text, word) || strncasecmp(text, key, strlen(key)) != 0)
            continue;
        unsigned long ndots = strtoul(text + strlen(key), NULL, 10);
        search->ndots = ndots < SEARCH_NDOTS_MAX ? (unsigned)ndots : SEARCH_NDOTS_MAX;
    }
}

bool search_parse(struct search *search, const char *path, char *text, size_t len)
{
    struct doc_text rest = doc_text_clean(text, len);
    struct doc_text line;
    struct doc_text keyword;

    *search = (struct search){ .ndots = 1 };
    for (size_t line_number = 1; doc_text_next_line(&rest, &line); line_number++) {
        if (!doc_text_next_word(&line, &keyword))
            continue;
        bool lists_domains = doc_text_equal(keyword, doc_text_of("search")) ||
                             doc_text_equal(keyword, doc_text_of("domain"));

        if (doc_text_equal(keyword, doc_text_of("options")))
            read_options(search, line);
        if (lists_domains && !read_domains(&search->domains, line, path, line_number)) {
            search_fini(search);
            return false;
        }
    }
    return true;
}

bool search_equal(const struct search *a, const struct search *b)
{
    if (a->ndots != b->ndots || a->domains.count != b->domains.count)
        return false;
    for (size_t i = 0; i < a->domains.count; i++)
        if (!doc_dns_name_equal(a->domains.items[i], b->domains.items[i]))
            return false;
    return true;
}

void search_fini(struct search *search)
{
    free(search->domains.items);
    search->domains = (struct names){ 0 };
}

static unsigned count_dots(const uint8_t *name)
{
    unsigned labels = 0;

    for (; *name; name += *name + 1)
        labels++;
    return labels - 1;
}

/* A name that would be too long is left out. */
static void add_candidate(struct names *candidates, const uint8_t *name, const uint8_t *domain)
{
    size_t name_len = doc_dns_name_len(name) - 1;
    size_t domain_len = doc_dns_name_len(domain);

    if (name_len + domain_len > DOC_DNS_NAME_MAX)
        return;
    uint8_t *candidate = candidates->items[candidates->count++];
    memcpy(candidate, name, name_len);
    memcpy(candidate + name_len, domain, domain_len);
}

bool search_expand(const struct search *search, const uint8_t *name, struct names *candidates)
{
    static const uint8_t root[] = { 0 };
    /* A suffix would carry a name such as x.onion to the link after all. */
    bool is_special = count_dots(name) > 0 && special_zone_len(name) > 0;
    size_t domain_count = is_special ? 0 : search->domains.count;
    bool as_is_first = count_dots(name) >= search->ndots;

    *candidates = (struct names){ .items = calloc(domain_count + 1, sizeof *candidates->items) };
    if (!candidates->items)
        return false;
    if (as_is_first)
        add_candidate(candidates, name, root);
    for (size_t i = 0; i < domain_count; i++)
        if (search->domains.items[i][0] != 0)
            add_candidate(candidates, name, search->domains.items[i]);
    if (!as_is_first)
        add_candidate(candidates, name, root);
    return true;
}
